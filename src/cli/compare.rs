//! `convbench compare`

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args, Command};

use super::arguments::own_flags;
use super::{print, values};
use crate::analysis::compare::{Side, compare};
use crate::analysis::{Figure, Statistic, summarize};
use crate::base::error::{Error, Exit, Result};
use crate::base::files;
use crate::records::{REPORT_FILE, Run, RunFolder, SUMMARY_FILE, SweepInfo, runs_in};
use crate::report::{comparison_page, comparison_text, console, print_json};

#[derive(Args)]
struct CompareFlags {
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
    /// The arguments that would repeat the comparison, for its report to show.
    fn repeating_arguments(&self) -> Vec<String> {
        let mut arguments =
            vec!["compare".to_owned(), self.a.display().to_string(), self.b.display().to_string()];
        for figure in &self.metric {
            arguments.push(format!("--metric={}", figure.name()));
        }
        if let Some(limit) = self.fail_on_regression {
            // Rounding keeps 0.07 from being shown as 7.000000000000001%.
            arguments.push(format!("--fail-on-regression={}%", (limit * 1e8).round() / 1e6));
        }
        arguments
    }
}

pub fn command() -> Command {
    CompareFlags::augment_args(Command::new("compare"))
        .about("Say whether one run is really better than another")
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let flags: CompareFlags = own_flags(matches);
    if let Some(chosen) = &flags.out_dir {
        RunFolder::check(Some(chosen))?;
    }
    let sides = [read_side(&flags.a)?, read_side(&flags.b)?];
    let comparison = compare(&sides, &flags.metric, flags.fail_on_regression);
    if comparison.pairs == 0 {
        return Err(Error::usage(
            "no request succeeded on both sides under the same conversation id and turn",
        )
        .hint("compare runs of the same input"));
    }
    if flags.json {
        print_json(&comparison)?;
    } else {
        console::result(&comparison_text(&comparison))?;
    }
    print::warnings(&comparison.warnings);

    let folder = RunFolder::make(flags.out_dir.as_deref(), Some("compare"))?;
    files::replace_with_json(&folder.join(SUMMARY_FILE), &comparison)?;
    let report = folder.join(REPORT_FILE);
    comparison_page(&comparison, &sides, &flags.repeating_arguments()).write(&report)?;
    console::note(&format!("Wrote {}", report.display()));
    if comparison.regression.is_some_and(|gate| !gate.passed) {
        return Ok(Exit::CheckFailed);
    }
    Ok(Exit::Success)
}

fn read_side(folder: &Path) -> Result<Side> {
    if let Some(sweep) = SweepInfo::read(folder)? {
        let mut runs = sweep.points.iter().flat_map(|point| &point.runs);
        let first_point = runs.find_map(|run| run.iter().next()).unwrap_or_default();
        return Err(Error::usage(format!(
            "{} is a sweep, whose points are not repeats of one run",
            folder.display()
        ))
        .hint(format!("name one of its points, such as {}", folder.join(first_point).display())));
    }
    let mut runs = Vec::new();
    for path in runs_in(folder) {
        let mut run = Run::read_whole(&[path], false)?;
        let summary = summarize(&mut run);
        runs.push((run, summary));
    }
    Ok(Side { label: folder.display().to_string(), runs })
}
