//! `convbench report`

use std::path::{Path, PathBuf};

use serde_json::json;

use super::flags::{AuditFlags, CheckFlags, ResultFlags};
use super::outputs::Outputs;
use super::sweep;
use super::values::{self, Percentages};
use crate::analysis::{Slo, summarize};
use crate::base::error::{Error, Exit, Result};
use crate::base::files;
use crate::records::{self, Run, RunFolder, SweepInfo};
use crate::report::plain;

#[derive(clap::Args)]
pub struct ReportFlags {
    /// The folder that a run, its shards or a sweep wrote; or each shard's own
    #[arg(value_name = "RUN_DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Merge the shards that there are, though some are missing or unfinished
    #[arg(long)]
    allow_incomplete: bool,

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
    fn read(&self, folders: &[PathBuf]) -> Result<Run> {
        let mut run = Run::read_whole(folders, self.allow_incomplete)?;
        let settings = &mut run.info.settings;
        settings.verbose |= self.verbose;
        self.audit.apply_to(settings);
        self.checks.apply_to(settings);
        self.results.apply_to(settings);
        if let Some(Percentages(percentages)) = &self.warmup_percentages {
            settings.warmup_percentages.clone_from(percentages);
        }
        Slo::check_measurable(
            &settings.slo,
            settings.goodput.is_some(),
            settings.token_weights.is_some(),
        )?;
        self.amend(&mut run.info.command);
        Ok(run)
    }

    /// Makes the command that repeats the run judge it as this report does.
    fn amend(&self, command: &mut Vec<String>) {
        let CheckFlags { slo, goodput, token_weights } = &self.checks;
        let windows = self.warmup_percentages.as_ref().map(|list| plain(&json!(list)));
        let given = [
            ("--slo", &slo[..]),
            ("--goodput", goodput.as_slice()),
            ("--token-weights", token_weights.as_slice()),
            ("--warmup-percentages", windows.as_slice()),
        ];
        for (flag, values) in given {
            if values.is_empty() || command.is_empty() {
                continue;
            }
            while let Some(at) = command.iter().position(|word| word == flag) {
                command.drain(at..command.len().min(at + 2));
            }
            command.extend(values.iter().flat_map(|value| [flag.to_owned(), value.clone()]));
        }
    }
}

pub fn execute(flags: ReportFlags) -> Result<Exit> {
    if let [folder] = &flags.folders[..]
        && let Some(mut info) = SweepInfo::read(folder)?
    {
        flags.amend(&mut info.command);
        return report_sweep(&flags, &info, folder);
    }
    let mut run = flags.read(&flags.folders)?;
    let folder = results_folder(&flags.folders)?;
    let mut outputs = Outputs::new(&flags.results, run.info.settings.num_clients, false);
    outputs.check(None, None, Some(&folder))?;
    run.folders.iter().try_for_each(|source| outputs.check(None, None, Some(source)))?;
    let summary = summarize(&mut run);
    if !run.folders.contains(&folder) {
        outputs.track(records::write_records(&folder, &run.records), None);
    }
    Ok(outputs.publish(&run, &summary, &folder))
}

/// For several shards, the folder that the first is in.
fn results_folder(given: &[PathBuf]) -> Result<PathBuf> {
    if let [only] = given {
        return Ok(only.clone());
    }
    let parent = files::folder_of(&files::resolve(&given[0])).to_owned();
    match RunFolder::has_own_results(&parent) {
        true => Err(Error::usage(format!(
            "the merged results would overwrite those in {}",
            parent.display()
        ))
        .hint("move the shards into a folder of their own")),
        false => Ok(parent),
    }
}

fn report_sweep(flags: &ReportFlags, info: &SweepInfo, folder: &Path) -> Result<Exit> {
    let results = &flags.results;
    if !results.export.is_empty() || results.excel_output || results.stats_json_output.is_some() {
        return Err(Error::usage(format!(
            "{} is a sweep, which has no records of its own to export",
            folder.display()
        ))
        .hint("name the folder of one of its runs"));
    }
    let summarized =
        |run: &PathBuf| Ok((run.clone(), summarize(&mut flags.read(&[folder.join(run)])?)));
    let summaries =
        info.points.iter().flat_map(|point| &point.runs).map(summarized).collect::<Result<_>>()?;
    let exit = sweep::publish(info, &summaries, folder, results.json)?;
    // As with a run that broke, the report of it has not.
    Ok(if exit == Exit::Failure { Exit::Success } else { exit })
}
