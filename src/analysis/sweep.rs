//! A sweep's runs as one table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::shortfall::NOT_SUSTAINED;
use super::stats::quantile;
use super::{Figure, SloVerdict, Summary};
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Choice, FORMAT_VERSION, Point, Status, SweepInfo};

/// Of each run's most trimmed window, beside the ideal hit rate.
const FIGURES: [&str; 15] = [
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
];

#[derive(Serialize)]
pub struct SweepSummary {
    pub format_version: u32,
    pub status: Status,
    pub simulated: bool,
    /// Those of `--percentiles`, which each point then has for its times.
    pub percentiles: Vec<f64>,
    pub points: Vec<Row>,
    /// With `--search`, one for each crossing.
    pub search: Vec<Found>,
    /// The first of each kind.
    pub warnings: Vec<Warning>,
}

#[derive(Serialize)]
pub struct Row {
    /// Numbers where they can be.
    pub values: Map<String, Value>,
    /// How many of them, from the first, are crossed.
    #[serde(skip)]
    pub num_crossed: usize,
    pub runs: Vec<PathBuf>,
    pub status: Status,
    /// Whether every repeat finished and passed every check. None without checks.
    pub passed: Option<bool>,
    /// Medians over the repeats, and their least and greatest.
    pub figures: BTreeMap<String, f64>,
    pub ranges: BTreeMap<String, [f64; 2]>,
    /// Of a repeat that failed it, if any did.
    pub slos: Vec<SloVerdict>,
    pub warnings: Vec<WarningCode>,
}

#[derive(Serialize)]
pub struct Found {
    pub crossed: Map<String, Value>,
    /// The highest point that passed, and the lowest that did not.
    pub best: Option<Map<String, Value>>,
    pub first_failing: Option<Map<String, Value>>,
    /// The best point's warning that its load was not kept up, if it has one.
    pub doubt: Option<WarningCode>,
}

impl Row {
    pub fn crossed(&self) -> Map<String, Value> {
        self.values.clone().into_iter().take(self.num_crossed).collect()
    }
}

pub fn passes(summary: &Summary) -> bool {
    summary.status == Status::Complete && summary.passed_checks()
}

/// `summaries` has every run of every point.
pub fn summarize(info: &SweepInfo, summaries: &BTreeMap<PathBuf, Summary>) -> SweepSummary {
    let runs_of = |point: &Point| Vec::from_iter(point.runs.iter().map(|run| &summaries[run]));
    let points: Vec<Row> = info.points.iter().map(|point| row(point, &runs_of(point))).collect();
    let found = |points: &[Point]| {
        let has_passed = |point: &&Point| runs_of(point).into_iter().all(passes);
        let varied = |point: &Point| values(&point.varied);
        let best = points.iter().rfind(has_passed);
        let mut codes = best
            .into_iter()
            .flat_map(runs_of)
            .flat_map(|summary| &summary.warnings)
            .map(|warning| &warning.code);
        Found {
            crossed: values(&points[0].crossed),
            best: best.map(varied),
            doubt: codes.find(|code| NOT_SUSTAINED.contains(code)).copied(),
            first_failing: points.iter().find(|point| !has_passed(point)).map(varied),
        }
    };
    let all = || info.points.iter().flat_map(runs_of);
    let mut warnings: Vec<Warning> = Vec::new();
    for warning in all().flat_map(|summary| &summary.warnings) {
        warnings.extend(
            warnings.iter().all(|known| known.code != warning.code).then(|| warning.clone()),
        );
    }
    SweepSummary {
        format_version: FORMAT_VERSION,
        status: match points.iter().any(|row| row.status == Status::Failed) {
            _ if !info.is_finished => Status::Interrupted,
            // A search expects to overload the server.
            true if !info.is_search => Status::Failed,
            _ => Status::Complete,
        },
        simulated: all().any(|summary| summary.server.simulated),
        percentiles: all()
            .next()
            .map_or(Vec::new(), |summary| summary.settings.percentiles.clone()),
        search: info
            .points
            .chunk_by(|a, b| a.crossed == b.crossed)
            .filter(|_| info.is_search && info.is_finished)
            .map(found)
            .collect(),
        points,
        warnings,
    }
}

fn values<'a>(choices: impl IntoIterator<Item = &'a Choice>) -> Map<String, Value> {
    let typed = |text: &String| text.parse().map_or(json!(text), Value::Number);
    choices.into_iter().map(|(name, value)| (name.clone(), typed(value))).collect()
}

fn figure(summary: &Summary, name: &str) -> Option<f64> {
    let window = summary.windows.last()?;
    match (Figure::parse(name, None).ok()?, name.split_once('.')) {
        (Figure::WholeRun(_, read), _) => read(window),
        (_, parts) => window.metric(parts?.0)?.get(parts?.1),
    }
}

fn row(point: &Point, runs: &[&Summary]) -> Row {
    let of_each = |read: &dyn Fn(&Summary) -> Option<f64>| {
        Vec::from_iter(runs.iter().filter_map(|summary| read(summary)))
    };
    let percentiles = runs.iter().take(1).flat_map(|summary| &summary.settings.percentiles);
    let asked = Vec::from_iter(percentiles.flat_map(|percent| {
        ["ttft_ms", "tpot_ms", "latency_ms"].map(|time| format!("{time}.p{percent}"))
    }));
    let names = FIGURES.into_iter().chain(asked.iter().map(String::as_str));
    let samples = names.map(|name| (name, of_each(&|summary| figure(summary, name)))).chain([
        ("ideal_hit_rate", of_each(&|summary| summary.cache.ideal_hit_rate)),
        ("mean_concurrency", of_each(&|summary| summary.load.mean_concurrency)),
    ]);
    let (mut figures, mut ranges) = (BTreeMap::new(), BTreeMap::new());
    for (name, values) in samples {
        if let [Some(least), Some(median), Some(most)] =
            [0.0, 0.5, 1.0].map(|share| quantile(values.clone(), share))
        {
            figures.insert(name.to_owned(), median);
            ranges.insert(name.to_owned(), [least, most]);
        }
    }
    let has_checks =
        runs.iter().any(|summary| !summary.slos.is_empty() || summary.verification.is_some());
    let verdicts = |at: usize| runs.iter().filter_map(move |summary| summary.slos.get(at));
    let slos = (0..).map_while(|at| {
        verdicts(at).find(|verdict| !verdict.passed).or(verdicts(at).next()).cloned()
    });
    let mut warnings = Vec::from_iter(
        runs.iter().flat_map(|summary| &summary.warnings).map(|warning| warning.code),
    );
    warnings.sort();
    warnings.dedup();
    Row {
        values: values(point.crossed.iter().chain(&point.varied)),
        runs: point.runs.clone(),
        num_crossed: point.crossed.len(),
        status: runs
            .iter()
            .map(|summary| summary.status)
            .find(|&status| status != Status::Complete)
            .unwrap_or(Status::Complete),
        passed: has_checks.then(|| runs.iter().copied().all(passes)),
        figures,
        ranges,
        slos: slos.collect(),
        warnings,
    }
}
