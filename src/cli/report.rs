//! `convbench report`

use std::path::PathBuf;

use super::flags::{AuditFlags, ResultFlags};
use super::outputs::Outputs;
use super::values::{self, Percentages};
use crate::analysis::summarize;
use crate::base::error::{Exit, Result};
use crate::records::Run;

#[derive(clap::Args)]
pub struct ReportFlags {
    /// The folder that the run wrote
    #[arg(value_name = "RUN_DIR")]
    folder: PathBuf,

    /// A table for each share of the earliest requests to leave out [default: the run's]
    #[arg(long, value_name = "LIST", value_parser = values::percentages)]
    warmup_percentages: Option<Percentages>,

    #[command(flatten)]
    audit: AuditFlags,

    #[command(flatten)]
    results: ResultFlags,

    /// Add the time between turns to the table
    #[arg(short, long)]
    verbose: bool,
}

pub fn execute(flags: ReportFlags) -> Result<Exit> {
    let mut run = Run::read(&flags.folder)?;
    let settings = &mut run.info.settings;
    settings.verbose |= flags.verbose;
    flags.audit.apply_to(settings);
    if let Some(Percentages(percentages)) = flags.warmup_percentages {
        settings.warmup_percentages = percentages;
    }
    let outputs = Outputs::new(&flags.results, settings.num_clients, false);
    outputs.check(None, None, Some(&flags.folder))?;
    let summary = summarize(&mut run);
    Ok(outputs.publish(&run, &summary, &flags.folder))
}
