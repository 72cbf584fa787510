//! `convbench compare`

use std::path::{Path, PathBuf};

use super::values;
use crate::analysis::compare::{Side, compare};
use crate::analysis::{Figure, Statistic, summarize};
use crate::base::error::{Error, Exit, Result};
use crate::base::files;
use crate::records::{REPORT_FILE, Run, RunFolder, SUMMARY_FILE, SweepInfo, runs_in};
use crate::report::{comparison_page, comparison_text, console, print_json};

#[derive(clap::Args)]
pub struct CompareFlags {
    /// The baseline: a run folder, or a folder of repeated runs
    #[arg(value_name = "RUN_A")]
    a: PathBuf,

    /// What is judged against it
    #[arg(value_name = "RUN_B")]
    b: PathBuf,

    /// A further figure, such as tpot_ms or ttft_ms.p99; repeatable. A bare metric means its median
    #[arg(long, value_name = "FIGURE", value_delimiter = ',', value_parser = |text: &str| Figure::parse(text, Some(Statistic::MEDIAN)))]
    metric: Vec<Figure>,

    /// Exit code 3 if median TTFT or latency, or else a --metric, is clearly worse and by more than this, such as 10%
    #[arg(long, value_name = "SHARE", value_parser = values::ratio)]
    fail_on_regression: Option<f64>,

    /// The folder for report.html and summary.json [default: convbench-runs/<time>-compare]
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,

    /// Print the result as JSON in place of the tables
    #[arg(long)]
    json: bool,
}

impl CompareFlags {
    /// The arguments that repeat the comparison.
    fn command(&self) -> Vec<String> {
        let sides = [&self.a, &self.b].map(|side| side.display().to_string());
        let metrics = self.metric.iter().map(|figure| format!("--metric={}", figure.name()));
        let limit = self
            .fail_on_regression
            .map(|limit| format!("--fail-on-regression={}%", (limit * 1e8).round() / 1e6));
        ["compare".to_owned()].into_iter().chain(sides).chain(metrics).chain(limit).collect()
    }
}

pub fn execute(flags: CompareFlags) -> Result<Exit> {
    if let Some(chosen) = &flags.out_dir {
        RunFolder::check(Some(chosen))?;
    }
    let sides = [side(&flags.a)?, side(&flags.b)?];
    let comparison = compare(&sides, &flags.metric, flags.fail_on_regression);
    if comparison.pairs == 0 {
        return Err(Error::usage(
            "no request succeeded on both sides under the same conversation id and turn",
        )
        .hint("compare runs of the same input"));
    }
    match flags.json {
        true => print_json(&comparison)?,
        false => console::result(&comparison_text(&comparison))?,
    }
    comparison.warnings.iter().for_each(|warning| console::warning(warning.code, &warning.message));
    let folder = RunFolder::make(flags.out_dir.as_deref(), Some("compare"))?;
    files::replace_with_json(&folder.join(SUMMARY_FILE), &comparison)?;
    comparison_page(&comparison, &sides, &flags.command()).write(&folder.join(REPORT_FILE))?;
    console::note(&format!("Wrote {}", folder.join(REPORT_FILE).display()));
    Ok(if comparison.regression.is_none_or(|gate| gate.passed) {
        Exit::Success
    } else {
        Exit::CheckFailed
    })
}

fn side(folder: &Path) -> Result<Side> {
    if let Some(sweep) = SweepInfo::read(folder)? {
        let point = sweep
            .points
            .iter()
            .flat_map(|point| &point.runs)
            .find_map(|run| run.iter().next())
            .unwrap_or_default();
        return Err(Error::usage(format!(
            "{} is a sweep, whose points are not repeats of one run",
            folder.display()
        ))
        .hint(format!("name one of its points, such as {}", folder.join(point).display())));
    }
    let summarized = |path: PathBuf| {
        let mut run = Run::read_whole(&[path], false)?;
        let summary = summarize(&mut run);
        Ok((run, summary))
    };
    Ok(Side {
        label: folder.display().to_string(),
        runs: runs_in(folder).into_iter().map(summarized).collect::<Result<_>>()?,
    })
}
