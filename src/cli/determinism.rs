//! `convbench determinism`

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args};

use super::flags::RunFlags;
use super::prepare::{self, Prepared};
use super::run::Session;
use super::values;
use crate::base::error::{Error, Exit, Result};
use crate::base::files;
use crate::base::warning::WarningCode;

use crate::determinism::{self, Conclusion, Eviction, Subject};
use crate::model::Vocabulary;
use crate::records::{DETERMINISM_FILE, RunFolder};
use crate::report::{WorkBar, console, determinism_text, print_json};
use crate::server::{PageClient, Reset};
use crate::transport::Secrets;
use crate::workload::History;

const DEFAULT_PROMPTS: usize = 32;

#[derive(Args)]
#[command(mut_args = adapt)]
pub struct DeterminismFlags {
    /// Send the prompts once more, after pushing them out of the first tier with this many other
    /// tokens [default: a fifth more than the server says that it holds]
    #[arg(long, value_name = "TOKENS", value_parser = values::tokens)]
    evict: Option<Option<usize>>,

    #[command(flatten)]
    run: RunFlags,
}

/// The rest of a run's flags are taken too, so that its command line can be used as it is.
fn applies(flag: &Arg) -> bool {
    let id = flag.get_id().as_str();
    match flag.get_help_heading() {
        Some("Load" | "Cache" | "Checks" | "Output" | "Machines") => {
            ["max_num_requests", "out_dir", "name", "json", "quiet", "config"].contains(&id)
        }
        _ => !["repeat", "history", "max_retries", "max_error_rate", "image_patch_size"]
            .contains(&id),
    }
}

fn adapt(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "max_num_requests" => flag
            .help(format!("How many of the input's requests to try [default: {DEFAULT_PROMPTS}]")),
        _ if applies(&flag) => flag,
        _ => flag.hide(true),
    }
}

pub fn execute(
    DeterminismFlags { evict, run }: DeterminismFlags,
    matches: &ArgMatches,
) -> Result<Exit> {
    let known = RunFlags::augment_args(clap::Command::new(""));
    let is_idle = |flag: &&Arg| {
        !applies(flag)
            && matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    let idle: Vec<String> = known
        .get_arguments()
        .filter(is_idle)
        .filter_map(|flag| Some(format!("--{}", flag.get_long()?)))
        .collect();
    if !idle.is_empty() {
        console::warning(
            WarningCode::FlagsIgnored,
            &format!("These have no effect on this command: {}", idle.join(", ")),
        );
    }
    let flags = one_at_a_time(run);
    if flags.output.dry_run {
        return Err(Error::usage("--dry-run: determinism has no plan to print"));
    }
    let mut session = Session::start()?;
    RunFolder::check(flags.output.out_dir.as_deref())?;
    let result = study(&flags, evict, &mut session);
    session.exit(result)
}

fn one_at_a_time(run: RunFlags) -> RunFlags {
    let mut flags = RunFlags {
        input: run.input,
        server: run.server,
        request: run.request,
        output: run.output,
        ..RunFlags::parse([])
    };
    flags.load.max_num_requests = run.load.max_num_requests.or(Some(DEFAULT_PROMPTS));
    flags.request.history = History::Dataset;
    flags.output.verify_output = false;
    flags
}

fn study(flags: &RunFlags, evict: Option<Option<usize>>, session: &mut Session) -> Result<Exit> {
    let Prepared { job, info, model, folder, .. } =
        prepare::prepare(flags, None, None, &session.signals, &mut session.server)?;
    let mut subject = Subject {
        admin: prepare::admin(flags, &job.access, job.codec.options()),
        reset: Reset::new(PageClient::new(&job.access, &job.codec)?, &info.server),
        server: &info.server,
        scraper: &job.scraper,
        words: Vocabulary::of_any(model.tokenizer.as_ref().ok())?,
        like: prepare::length_rule(flags)?.typical(),
    };
    let prompts = determinism::prompts(
        &job.workload,
        &job.codec,
        flags.load.max_num_requests.unwrap_or(DEFAULT_PROMPTS),
    );
    let eviction = evict
        .map(|tokens| tokens.map_or(Eviction::Automatic, |tokens| Eviction::Tokens(tokens as u64)));
    let mut bar = WorkBar::new("comparing answers", flags.output.quiet);
    let finding = determinism::study(
        &mut subject,
        &prompts,
        eviction,
        &Secrets::of(&job.access),
        |done, total| bar.show(done, total),
    );
    drop(bar);
    // Nothing has been put in it, unless a server's log has.
    let finding = finding.inspect_err(|_| drop(std::fs::remove_dir(&folder)))?;

    match flags.output.results.json {
        true => print_json(&finding)?,
        false => console::result(&determinism_text(&finding, info.server.simulated))?,
    }
    let path = folder.join(DETERMINISM_FILE);
    files::replace_with_json(&path, &finding)?;
    if !flags.output.quiet {
        console::note(&format!("Wrote {}", path.display()));
    }
    Ok(if finding.conclusion == Conclusion::CacheChangesAnswers {
        Exit::CheckFailed
    } else {
        Exit::Success
    })
}
