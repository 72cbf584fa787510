//! `convbench report`

use std::path::{Path, PathBuf};

use super::flags::{AuditFlags, CheckFlags, ResultFlags};
use super::outputs::Outputs;
use super::sweep;
use super::values::{self, Percentages};
use crate::analysis::summarize;
use crate::base::error::{Error, Exit, Result};
use crate::records::{Run, SweepInfo};

#[derive(clap::Args)]
pub struct ReportFlags {
    /// The folder that a run or a sweep wrote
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

    #[command(flatten)]
    checks: CheckFlags,
}

impl ReportFlags {
    fn read(&self, folder: &Path) -> Result<Run> {
        let mut run = Run::read(folder)?;
        let settings = &mut run.info.settings;
        settings.verbose |= self.verbose;
        self.audit.apply_to(settings);
        self.checks.apply_to(settings);
        self.results.apply_to(settings);
        if let Some(Percentages(percentages)) = &self.warmup_percentages {
            settings.warmup_percentages.clone_from(percentages);
        }
        Ok(run)
    }
}

pub fn execute(flags: ReportFlags) -> Result<Exit> {
    if let Some(info) = SweepInfo::read(&flags.folder)? {
        if !flags.results.export.is_empty()
            || flags.results.excel_output
            || flags.results.stats_json_output.is_some()
        {
            return Err(Error::usage(format!(
                "{} is a sweep, which has no records of its own to export",
                flags.folder.display()
            ))
            .hint("name the folder of one of its runs"));
        }
        let summarized =
            |run: &PathBuf| Ok((run.clone(), summarize(&mut flags.read(&flags.folder.join(run))?)));
        let summaries = info
            .points
            .iter()
            .flat_map(|point| &point.runs)
            .map(summarized)
            .collect::<Result<_>>()?;
        let exit = sweep::publish(&info, &summaries, &flags.folder, flags.results.json)?;
        // As with a run that broke, the report of it has not.
        return Ok(if exit == Exit::Broken { Exit::Success } else { exit });
    }
    let mut run = flags.read(&flags.folder)?;
    let outputs = Outputs::new(&flags.results, run.info.settings.num_clients, false);
    outputs.check(None, None, Some(&flags.folder))?;
    let summary = summarize(&mut run);
    Ok(outputs.publish(&run, &summary, &flags.folder))
}
