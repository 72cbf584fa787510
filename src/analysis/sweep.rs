//! A sweep's runs as one table.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::column::Sorted;
use super::figure::Figure;
use super::slo::SloVerdict;
use super::summary::Summary;
use super::value::INTERACTIVITY;
use super::warnings::NOT_SUSTAINED;
use crate::base::warning::{Warning, WarningCode};
use crate::records::{FORMAT_VERSION, NamedValue, SavedPoint, Status, SweepInfo};

/// The figures that a row takes from the most trimmed window of each run. A row also has the ideal
/// hit rate and the mean concurrency, which belong to no window.
const WINDOW_FIGURES: [&str; 22] = [
    "requests_per_sec",
    "output_tokens_per_sec",
    "weighted_tokens_per_sec",
    "goodput_per_sec",
    "success_rate",
    "hit_rate",
    "ttft_ms.p50",
    "ttft_ms.p90",
    "ttft_ms.p99",
    "ttft_from_due_ms.p90",
    "tpot_ms.p50",
    "tpot_ms.p90",
    "latency_ms.p50",
    "latency_ms.p90",
    "latency_ms.p99",
    "interactivity.p50",
    "interactivity.p90",
    "user_tokens_per_sec",
    "total_tokens_per_sec",
    "uncached_share",
    "tokens_per_sec_per_gpu",
    "cost_per_million_tokens",
];

#[derive(Serialize)]
pub struct SweepSummary {
    pub format_version: u32,
    pub status: Status,
    pub simulated: bool,
    /// The percentiles of `--percentiles`. Each point has them for TTFT, TPOT and latency.
    pub percentiles: Vec<f64>,
    pub points: Vec<Row>,
    /// The results of `--search`, one for each combination of the crossed settings.
    pub search: Vec<Found>,
    /// The first warning of each kind among all the runs.
    pub warnings: Vec<Warning>,
}

/// One point of the sweep, over all its repeats.
#[derive(Serialize)]
pub struct Row {
    /// The point's settings by name. A value is a number where it can be read as one.
    pub values: Map<String, Value>,
    /// The number of crossed settings, which come first among the `values`.
    #[serde(skip)]
    pub num_crossed: usize,
    pub runs: Vec<PathBuf>,
    pub status: Status,
    /// Whether every repeat finished and passed every check. It is None without checks.
    pub passed: Option<bool>,
    /// Each figure's median over the repeats.
    pub figures: BTreeMap<String, f64>,
    /// Each figure's least and greatest value over the repeats.
    pub ranges: BTreeMap<String, [f64; 2]>,
    /// Each SLO's verdict, taken from the repeat that did worst in it.
    pub slos: Vec<SloVerdict>,
    pub warnings: Vec<WarningCode>,
}

/// The result of a search, for one combination of the crossed settings.
#[derive(Serialize)]
pub struct Found {
    pub crossed: Map<String, Value>,
    /// The highest point that passed.
    pub best: Option<Map<String, Value>>,
    /// The lowest point that did not pass.
    pub first_failing: Option<Map<String, Value>>,
    /// The best point's warning that its load was not kept up, if it has one.
    pub doubt: Option<WarningCode>,
    /// Whether the opening of its run decided the verdict on either of those two points.
    pub decided_by_opening: bool,
    /// The lowest and the highest point whose verdict chance could have turned, if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within_noise: Option<[Map<String, Value>; 2]>,
}

impl SweepSummary {
    /// The indexes of the points' SLOs. The one that most points missed sets the limit, and is first.
    pub fn slos_by_misses(&self) -> Vec<usize> {
        let num_slos = self.points.first().map_or(0, |row| row.slos.len());
        let mut indexes: Vec<usize> = (0..num_slos).collect();
        let misses = |index| self.points.iter().filter(|row| row.has_missed(index)).count();
        indexes.sort_by_key(|&index| Reverse(misses(index)));
        indexes
    }

    /// The row of the point at which a search had these varied values.
    pub fn row(&self, search: &Found, varied: &Map<String, Value>) -> Option<&Row> {
        let values = || search.crossed.iter().chain(varied);
        self.points.iter().find(|row| row.values.iter().eq(values()))
    }
}

impl Row {
    pub fn figure(&self, name: &str) -> Option<f64> {
        self.figures.get(name).copied()
    }

    pub fn has_missed(&self, slo_index: usize) -> bool {
        self.slos.get(slo_index).is_some_and(|verdict| !verdict.passed)
    }

    /// The value that the SLO at this index was judged on.
    pub fn slo_value(&self, index: usize) -> Option<f64> {
        self.slos.get(index)?.value
    }

    /// The name and the value of the first varied setting. The crossed settings come before it.
    pub fn first_varied(&self) -> (&str, &Value) {
        match self.values.iter().nth(self.num_crossed) {
            Some((name, value)) => (name, value),
            None => ("", &Value::Null),
        }
    }

    pub fn crossed(&self) -> Map<String, Value> {
        self.values.clone().into_iter().take(self.num_crossed).collect()
    }
}

pub fn passes(summary: &Summary) -> bool {
    summary.status == Status::Complete && summary.passed_checks()
}

/// Summarizes a sweep. `summaries` must have every run of every point.
pub fn summarize(info: &SweepInfo, summaries: &BTreeMap<PathBuf, Summary>) -> SweepSummary {
    let mut rows = Vec::new();
    let mut all_runs = Vec::new();
    for point in &info.points {
        let runs = runs_of(point, summaries);
        rows.push(row(point, &runs));
        all_runs.extend(runs);
    }

    let mut search = Vec::new();
    if info.is_search && info.is_finished {
        for points in info.points.chunk_by(|a, b| a.crossed == b.crossed) {
            search.push(search_result(points, summaries));
        }
    }

    SweepSummary {
        format_version: FORMAT_VERSION,
        status: sweep_status(info, &rows),
        simulated: all_runs.iter().any(|summary| summary.server.simulated),
        percentiles: asked_percentiles(&all_runs).to_vec(),
        points: rows,
        search,
        warnings: first_warning_of_each_kind(&all_runs),
    }
}

fn runs_of<'a>(point: &SavedPoint, summaries: &'a BTreeMap<PathBuf, Summary>) -> Vec<&'a Summary> {
    point.runs.iter().map(|run| &summaries[run]).collect()
}

fn sweep_status(info: &SweepInfo, rows: &[Row]) -> Status {
    if !info.is_finished {
        return Status::Interrupted;
    }
    // A search expects to overload the server, so a failed point does not fail it.
    let has_failed = !info.is_search && rows.iter().any(|row| row.status == Status::Failed);
    if has_failed { Status::Failed } else { Status::Complete }
}

fn asked_percentiles<'a>(runs: &[&'a Summary]) -> &'a [f64] {
    match runs.first() {
        Some(summary) => &summary.settings.percentiles,
        None => &[],
    }
}

fn first_warning_of_each_kind(runs: &[&Summary]) -> Vec<Warning> {
    let mut warnings: Vec<Warning> = Vec::new();
    for warning in runs.iter().flat_map(|summary| &summary.warnings) {
        if warnings.iter().all(|known| known.code != warning.code) {
            warnings.push(warning.clone());
        }
    }
    warnings
}

/// `points` share their crossed settings, and are in ascending order.
fn search_result(points: &[SavedPoint], summaries: &BTreeMap<PathBuf, Summary>) -> Found {
    let has_passed = |point: &SavedPoint| runs_of(point, summaries).into_iter().all(passes);
    let best = points.iter().rfind(|point| has_passed(point));
    let first_failing = points.iter().find(|point| !has_passed(point));
    let mut deciding_runs =
        best.into_iter().chain(first_failing).flat_map(|point| runs_of(point, summaries));
    let has_burst = |summary: &Summary| {
        summary.warnings.iter().any(|warning| warning.code == WarningCode::OpeningBurst)
    };
    let mut close_calls = points
        .iter()
        .filter(|point| runs_of(point, summaries).into_iter().any(Summary::is_close_call));
    let within_noise = match (close_calls.next(), close_calls.next_back()) {
        (Some(lowest), Some(highest)) => {
            Some([lowest, highest].map(|end| typed_values(&end.varied)))
        }
        _ => None,
    };
    Found {
        within_noise,
        decided_by_opening: deciding_runs.any(has_burst),
        crossed: typed_values(&points[0].crossed),
        best: best.map(|point| typed_values(&point.varied)),
        first_failing: first_failing.map(|point| typed_values(&point.varied)),
        doubt: best.and_then(|point| first_not_sustained(&runs_of(point, summaries))),
    }
}

/// The first of the runs' warnings that says that the load was not kept up.
fn first_not_sustained(runs: &[&Summary]) -> Option<WarningCode> {
    runs.iter()
        .flat_map(|summary| &summary.warnings)
        .map(|warning| warning.code)
        .find(|code| NOT_SUSTAINED.contains(code))
}

/// The settings by name, each as a JSON number if it can be read as one.
fn typed_values<'a>(choices: impl IntoIterator<Item = &'a NamedValue>) -> Map<String, Value> {
    let mut values = Map::new();
    for (name, text) in choices {
        let value = match text.parse() {
            Ok(number) => Value::Number(number),
            Err(_) => json!(text),
        };
        values.insert(name.clone(), value);
    }
    values
}

fn row(point: &SavedPoint, runs: &[&Summary]) -> Row {
    let mut figures = BTreeMap::new();
    let mut ranges = BTreeMap::new();
    for name in figure_names(runs) {
        let values: Vec<f64> = runs.iter().filter_map(|summary| figure(summary, &name)).collect();
        let sorted = Sorted::of_values(values);
        let quantiles = [0.0, 0.5, 1.0].map(|share| sorted.quantile(share));
        if let [Some(least), Some(median), Some(greatest)] = quantiles {
            figures.insert(name.clone(), median);
            ranges.insert(name, [least, greatest]);
        }
    }

    let incomplete = runs.iter().find(|summary| summary.status != Status::Complete);
    let has_checks =
        runs.iter().any(|summary| !summary.slos.is_empty() || summary.verification.is_some());
    let mut warnings: Vec<WarningCode> =
        runs.iter().flat_map(|summary| &summary.warnings).map(|warning| warning.code).collect();
    warnings.sort();
    warnings.dedup();

    Row {
        values: typed_values(point.crossed.iter().chain(&point.varied)),
        num_crossed: point.crossed.len(),
        runs: point.runs.clone(),
        status: incomplete.map_or(Status::Complete, |summary| summary.status),
        passed: if has_checks { Some(runs.iter().copied().all(passes)) } else { None },
        figures,
        ranges,
        slos: worst_slo_verdicts(runs),
        warnings,
    }
}

fn figure_names(runs: &[&Summary]) -> Vec<String> {
    let mut names = WINDOW_FIGURES.map(String::from).to_vec();
    for percent in asked_percentiles(runs) {
        for metric in ["ttft_ms", "tpot_ms", "latency_ms"] {
            names.push(format!("{metric}.p{percent}"));
        }
    }
    names.push("ideal_hit_rate".into());
    names.push("mean_concurrency".into());
    names
}

fn figure(summary: &Summary, name: &str) -> Option<f64> {
    match name {
        "ideal_hit_rate" => summary.cache.ideal_hit_rate,
        "mean_concurrency" => summary.load.mean_concurrency,
        _ => window_figure(summary, name),
    }
}

fn window_figure(summary: &Summary, name: &str) -> Option<f64> {
    let window = summary.windows.last()?;
    if let Figure::WholeRun(metric) = Figure::parse(name, None).ok()? {
        return metric.of(window);
    }
    let (metric, statistic) = name.split_once('.')?;
    if metric == INTERACTIVITY {
        return window.value.interactivity.get(statistic).copied();
    }
    window.metric(metric)?.get(statistic)
}

fn worst_slo_verdicts(runs: &[&Summary]) -> Vec<SloVerdict> {
    let mut worst: Vec<SloVerdict> = Vec::new();
    for summary in runs {
        for (index, verdict) in summary.slos.iter().enumerate() {
            if index == worst.len() {
                worst.push(verdict.clone());
            } else if verdict.is_worse_than(&worst[index]) {
                worst[index] = verdict.clone();
            }
        }
    }
    worst
}
