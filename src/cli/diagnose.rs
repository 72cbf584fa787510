//! `convbench diagnose`

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args, Command};
use serde::Serialize;

use super::arguments::{own_flags, read_options, with_flags};
use super::flags::{Flag, cache, input};
use crate::analysis::{Bound, SloVerdict};
use crate::base::conversation::Conversation;
use crate::base::error::{Error, Exit, Result};
use crate::base::files;
use crate::diagnosis::{Diagnoser, Diagnosis};
use crate::input::{LoggedSession, write_request_log};
use crate::plan::recorded_times;
use crate::report::{WorkBar, console, diagnosis_text, print_json};
use crate::run::{Offline, with_offline};

#[derive(Args)]
struct DiagnoseFlags {
    /// A request log, or any other input that has text
    #[arg(short, long, value_name = "FILE")]
    input_file: PathBuf,

    /// A folder, tokenizer.json or Hugging Face id, for the tokens and the chat template
    #[arg(short, long, alias = "tokenizer")]
    model: Option<String>,

    /// Write the requests with the fixes made, as a log to replay
    #[arg(long, value_name = "FILE")]
    write_fixed: Option<PathBuf>,

    /// Exit with code 3 unless the requests meet this, such as 'ideal_hit_rate>=80%'
    #[arg(long, value_name = "TARGET", value_parser = target)]
    slo: Vec<(String, Bound)>,

    /// Print the result as JSON in place of the text
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct DiagnosisJson<'a> {
    #[serde(flatten)]
    diagnosis: &'a Diagnosis,
    slos: &'a [SloVerdict],
    notes: &'a [String],
}

fn target(text: &str) -> std::result::Result<(String, Bound), String> {
    match Bound::parse(text)? {
        (name, bound) if name.eq_ignore_ascii_case("ideal_hit_rate") => {
            Ok((text.to_owned(), bound))
        }
        _ => Err("without a server, the only figure is ideal_hit_rate".into()),
    }
}

fn shared_flags() -> Vec<Flag> {
    let mut flags =
        vec![cache::block_size().help("The step in which the server's cache hits [default: 1]")];
    // A trace has no text to diagnose, so there is none to scale.
    flags.extend(input::reading_flags().into_iter().filter(|flag| flag.name() != "trace-scale"));
    flags
}

pub fn command() -> Command {
    let command = DiagnoseFlags::augment_args(Command::new("diagnose"));
    with_flags(command, &shared_flags())
        .about("Say what breaks a log's prefixes, and how to fix it")
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let flags: DiagnoseFlags = own_flags(matches);
    let spec = read_options(&shared_flags(), matches)?.spec;
    if let Some(output) = &flags.write_fixed {
        check_output(output, &flags.input_file)?;
    }
    let block_size = spec.cache.audit.cache_block_size.unwrap_or(1);
    let work = |offline: &Offline| diagnose(offline, &flags, block_size);
    with_offline(&flags.input_file, flags.model.as_deref(), &spec, work)
}

fn check_output(output: &Path, input: &Path) -> Result<()> {
    if files::is_standard_stream(output) {
        return Err(
            Error::usage("--write-fixed would write into the diagnosis").hint("name a file")
        );
    }
    if files::resolve(output) == files::resolve(input) {
        return Err(
            Error::usage("--write-fixed would overwrite the input").hint("name another file")
        );
    }
    files::check_writable(output)
}

fn diagnose(offline: &Offline, flags: &DiagnoseFlags, block_size: u32) -> Result<Exit> {
    let conversations = &offline.dataset.conversations;
    if conversations.iter().any(Conversation::is_traced) {
        return Err(Error::input("a trace has no text to compare")
            .at(flags.input_file.display())
            .hint("give the log that it was made from; `convbench inspect` shows what a trace can hit"));
    }
    let diagnoser = Diagnoser::new(conversations, &offline.renderer, block_size);
    let mut bar = WorkBar::new("trying the fixes", false);
    let diagnosis = diagnoser.diagnose(&mut |done, total| bar.show(done, total));
    drop(bar);
    if diagnosis.requests_skipped == diagnosis.requests {
        return Err(Error::model("the chat template refuses every request")
            .hint("pass -m for the model that the application uses"));
    }

    let mut notes = reading_notes(offline);
    if let Some(path) = &flags.write_fixed {
        let sessions = conversations.iter().flat_map(sessions_of);
        write_request_log(path, diagnoser.fixed_streams(&diagnosis).zip(sessions))?;
        if conversations.iter().any(|tree| tree.start().is_none() && tree.num_streams() > 1) {
            notes.push(
                "The input has no times, so the fixed log has each sub-agent as a conversation."
                    .into(),
            );
        }
        notes.push(format!("Wrote {}.", path.display()));
    } else if diagnosis.causes.iter().any(|finding| finding.is_fixed_in_log) {
        notes.push(
            "To prove the gain, add --write-fixed FILE, replay both logs, and compare the runs."
                .into(),
        );
    }

    let value = diagnosis.ideal_hit_rate;
    let judge = |(slo, bound): &(String, Bound)| SloVerdict {
        slo: slo.clone(),
        passed: bound.holds(value),
        value: Some(value),
        reason: None,
        margin: None,
    };
    let slos: Vec<SloVerdict> = flags.slo.iter().map(judge).collect();
    if flags.json {
        print_json(&DiagnosisJson { diagnosis: &diagnosis, slos: &slos, notes: &notes })?;
    } else {
        console::result(&diagnosis_text(&diagnosis, &notes, &slos))?;
    }
    Ok(if slos.iter().all(|verdict| verdict.passed) { Exit::Success } else { Exit::CheckFailed })
}

fn reading_notes(offline: &Offline) -> Vec<String> {
    let lines = offline.dataset.notes.lines().into_iter();
    let mut notes =
        Vec::from_iter(lines.map(|line| format!("In reading the input, convbench {line}.")));
    if let Some(problem) = &offline.template_problem {
        notes.push(format!(
            "The prompts are laid out as ChatML, for want of a chat template: {problem}."
        ));
    } else if !offline.has_tokenizer {
        notes.push(
            "The figures are rough. For the model's own tokens and chat template, pass -m.".into(),
        );
    }
    notes
}

/// Gives each of the conversation's streams its session. Only their times tell a log's sub-agents from
/// their parent, so without times each is a session of its own.
fn sessions_of(tree: &Conversation) -> Vec<LoggedSession> {
    let session =
        |stream: &Conversation| LoggedSession { id: stream.id.clone(), starts: Vec::new() };
    let Some(start) = tree.start() else { return tree.streams().map(session).collect() };
    let mut sessions: Vec<LoggedSession> = tree.streams().map(|_| session(tree)).collect();
    for (turn, time) in recorded_times(tree) {
        sessions[turn.stream].starts.push(start.saturating_add(time));
    }
    sessions
}
