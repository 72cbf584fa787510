//! `convbench compare`

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args, Command};

use super::arguments::own_flags;
use super::{print, values};
use crate::analysis::compare::{Comparisons, Side, give_names};
use crate::analysis::{Figure, Statistic, summarize};
use crate::base::error::{Error, Exit, Result};
use crate::base::files;
use crate::base::text::as_percent;
use crate::records::{REPORT_FILE, Run, RunFolder, SUMMARY_FILE, SweepInfo, runs_in};
use crate::report::{Naming, Overview, comparison_page, comparison_tables, write_markdown};
use crate::run::{Published, check_markdown_path};

#[derive(Args)]
struct CompareFlags {
    /// The baseline: a run folder, or a folder of repeated runs
    #[arg(value_name = "BASELINE")]
    baseline: PathBuf,

    /// The runs that are each judged against the baseline
    #[arg(value_name = "RUN", required = true)]
    others: Vec<PathBuf>,

    /// A further figure, such as tpot_ms or ttft_ms.p99; repeatable. A bare metric means its median
    #[arg(long, value_name = "FIGURE", value_delimiter = ',', value_parser = |text: &str| Figure::parse(text, Some(Statistic::MEDIAN)))]
    metric: Vec<Figure>,

    /// Exit code 3 if median TTFT or latency, or else a --metric, is clearly worse and by more than this, such as 10%
    #[arg(long, value_name = "SHARE", value_parser = values::ratio)]
    fail_on_regression: Option<f64>,

    /// The folder for report.html and summary.json [default: convbench-runs/<time>-compare]
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,

    /// Write the verdict and the tables as Markdown, for a pull request or a CI summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,

    /// Print the result as JSON in place of the tables
    #[arg(long)]
    json: bool,
}

impl CompareFlags {
    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.baseline].into_iter().chain(&self.others)
    }

    /// The arguments that would repeat the comparison, for its report to show.
    fn repeating_arguments(&self) -> Vec<String> {
        let mut arguments = vec!["compare".to_owned()];
        arguments.extend(self.folders().map(|folder| folder.display().to_string()));
        for figure in &self.metric {
            arguments.push(format!("--metric={}", figure.name()));
        }
        if let Some(limit) = self.fail_on_regression {
            arguments.push(format!("--fail-on-regression={}%", as_percent(limit)));
        }
        arguments
    }
}

pub fn command() -> Command {
    CompareFlags::augment_args(Command::new("compare"))
        .about("Say whether runs are really better than a baseline")
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let flags: CompareFlags = own_flags(matches);
    if let Some(chosen) = &flags.out_dir {
        RunFolder::check(Some(chosen))?;
    }
    let mut sides = flags.folders().map(|folder| read_side(folder)).collect::<Result<Vec<_>>>()?;
    for folder in flags.folders().chain(&flags.out_dir) {
        check_markdown_path(flags.markdown.as_deref(), None, Some(folder))?;
    }
    give_names(&mut sides);
    let comparisons = Comparisons::of(&sides, &flags.metric, flags.fail_on_regression);
    if let Some(unpaired) = comparisons.iter().find(|comparison| comparison.pairs == 0) {
        return Err(Error::usage(format!(
            "no request succeeded in both {} and {} under the same conversation id and turn",
            unpaired.a.path, unpaired.b.path
        ))
        .hint("compare runs of the same input"));
    }

    let overview = Overview::of_comparisons(&comparisons, &sides);
    let tables = |naming| comparison_tables(&comparisons, naming);
    let mut published = Published::default();
    match RunFolder::make(flags.out_dir.as_deref(), Some("compare")) {
        Ok(folder) => {
            published.track(files::replace_with_json(&folder.join(SUMMARY_FILE), &comparisons));
            let page =
                comparison_page(&overview, &comparisons, &sides, &flags.repeating_arguments());
            let report = folder.join(REPORT_FILE);
            published.track_named(page.write(&report), &report);
        }
        Err(error) => published.errors.push(error),
    }
    if let Some(path) = &flags.markdown {
        published.track_named(write_markdown(path, &overview, &tables(Naming::Words)), path);
    }
    let style = print::Style { json: flags.json, ..print::Style::default() };
    print::tabulated(&comparisons, &overview, tables, &mut published, style);

    if let Some(error) = published.errors.first() {
        return Ok(error.exit());
    }
    let mut gates = comparisons.iter().filter_map(|comparison| comparison.regression.as_ref());
    Ok(if gates.all(|gate| gate.passed) { Exit::Success } else { Exit::CheckFailed })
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
    Ok(Side { path: folder.to_owned(), name: String::new(), runs })
}
