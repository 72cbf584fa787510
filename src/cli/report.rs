//! `convbench report`

use std::path::PathBuf;

use clap::{ArgMatches, Args, Command};

use super::arguments::{own_flags, read_options, with_flags};
use super::flags::{Flag, cache, checks, output};
use super::print;
use crate::base::error::{Exit, Result};
use crate::run::{RebuildSpec, Rebuilt, rebuild};

#[derive(Args)]
struct ReportFlags {
    /// The folder that a run, its shards or a sweep wrote; or each shard's own
    #[arg(value_name = "RUN_DIR", required = true)]
    folders: Vec<PathBuf>,

    /// Merge the shards that there are, though some are missing or unfinished
    #[arg(long)]
    allow_incomplete: bool,
}

fn shared_flags() -> Vec<Flag> {
    let mut flags =
        vec![output::warmup_percentages().with(|arg| arg.default_value(None)).help(
            "A table for each share of the earliest requests to leave out [default: the run's]",
        )];
    flags.extend(cache::audit_flags());
    flags.extend(output::result_flags());
    flags.push(
        output::verbose().help("Show the whole summary on a terminal, with the time between turns"),
    );
    flags.extend(checks::flags().into_iter().map(|flag| flag.heading("Checks")));
    flags
}

pub fn command() -> Command {
    let command = ReportFlags::augment_args(Command::new("report"));
    with_flags(command, &shared_flags()).about("Finish or redo a run's results from its folder")
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let own: ReportFlags = own_flags(matches);
    let options = read_options(&shared_flags(), matches)?;
    let mut warmup_percentages = None;
    if options.is_given("warmup-percentages") {
        warmup_percentages = Some(options.spec.output.warmup_percentages.clone());
    }
    let style = print::Style::of(&options);
    let given = options.spec;
    let spec = RebuildSpec {
        folders: own.folders,
        allow_incomplete: own.allow_incomplete,
        warmup_percentages,
        audit: given.cache.audit,
        checks: given.checks,
        output: given.output,
        verbose: given.display.verbose,
    };
    // A run that failed is no failure of the report, so its status does not count.
    match rebuild(&spec)? {
        Rebuilt::Run { summary, folder, mut published } => {
            print::run(&summary, &folder, &mut published, style);
            Ok(published.exit(&summary))
        }
        Rebuilt::Sweep(mut sweep) => Ok(print::sweep(&mut sweep, style)),
    }
}
