//! Whether B is better than A, from the requests that both sides sent.

mod interval;
mod pairs;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::stats::bucket_statistic;
use super::{Figure, Statistic, Summary};
use crate::base::text::{counted, grouped};
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Run, Status};
use interval::between_runs;
use pairs::Pairs;

/// What is shown for every comparison. The first two are what a regression is judged by.
const USUAL: [&str; 8] = [
    "ttft_ms",
    "latency_ms",
    "tpot_ms",
    "ttft_ms.p90",
    "requests_per_sec",
    "output_tokens_per_sec",
    "hit_rate",
    "success_rate",
];

/// One run, or repeats of it.
pub struct Side {
    pub label: String,
    pub runs: Vec<(Run, Summary)>,
}

#[derive(Serialize)]
pub struct Comparison {
    pub a: SideInfo,
    pub b: SideInfo,
    /// Requests that succeeded in every run, and the conversations that they are of.
    pub pairs: usize,
    pub conversations: usize,
    pub metrics: Vec<Change>,
    pub regression: Option<Gate>,
    pub settings_that_differ: Vec<Difference>,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize)]
pub struct SideInfo {
    pub path: String,
    pub runs: usize,
    pub failed: u64,
    pub simulated: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub metric: String,
    /// The mean over each side's runs.
    pub a: Option<f64>,
    pub b: Option<f64>,
    /// B less A, as a share of A, with its 95% interval.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub verdict: Verdict,
}

/// Of B.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Better,
    Worse,
    NoClearDifference,
    /// There is no interval.
    Unknown,
}

#[derive(Serialize)]
pub struct Gate {
    pub limit: f64,
    pub passed: bool,
    pub regressed: Vec<String>,
    /// Without an interval a check could not fail, so these fail it.
    pub unknown: Vec<String>,
}

#[derive(Serialize)]
pub struct Difference {
    pub setting: String,
    pub a: Value,
    pub b: Value,
}

/// `asked` are further figures, which `limit` then applies to in place of the usual two.
pub fn compare(sides: &[Side; 2], asked: &[Figure], limit: Option<f64>) -> Comparison {
    let usual =
        USUAL.map(|name| Figure::parse(name, Some(Statistic::MEDIAN)).expect("these are figures"));
    let pairs = Pairs::of(sides);
    let mut named = BTreeSet::new();
    let figures = asked.iter().chain(&usual).filter(|figure| named.insert(figure.name()));
    let metrics: Vec<Change> = figures.map(|figure| change(figure, sides, &pairs)).collect();
    let info = |side: &Side| SideInfo {
        path: side.label.clone(),
        runs: side.runs.len(),
        failed: side.runs.iter().map(|(_, summary)| summary.requests.failed).sum(),
        simulated: side.runs.iter().any(|(_, summary)| summary.server.simulated),
    };
    Comparison {
        a: info(&sides[0]),
        b: info(&sides[1]),
        pairs: pairs.len(),
        conversations: pairs.num_conversations(),
        regression: limit.map(|limit| gate(limit, &metrics, asked, &usual[..2])),
        metrics,
        settings_that_differ: differences(&sides[0].runs[0].1, &sides[1].runs[0].1),
        warnings: doubts(sides, &pairs),
    }
}

fn change(figure: &Figure, sides: &[Side; 2], pairs: &Pairs) -> Change {
    let each_run = |read: &dyn Fn(&(Run, Summary)) -> Option<f64>| {
        sides.each_ref().map(|side| side.runs.iter().map(read).collect::<Option<Vec<f64>>>())
    };
    let ([a, b], by_conversation) = match *figure {
        Figure::WholeRun(_, read) => {
            (each_run(&|(_, summary)| read(summary.windows.last()?)), None)
        }
        Figure::Itl(statistic) => {
            (each_run(&|(run, _)| bucket_statistic(&run.histograms.itl_ns, statistic)), None)
        }
        Figure::PerRequest(_, field, statistic) => {
            let samples = pairs.samples(field);
            (samples.of_each_run(statistic), samples.half_width(statistic))
        }
    };
    let by_run = a.as_ref().zip(b.as_ref()).and_then(|(a, b)| between_runs(a, b));
    // Runs differ by the noise of their requests too, so the two are not added.
    let half_width = by_conversation.into_iter().chain(by_run).reduce(f64::max);
    let [a, b] = [a, b].map(|values| Statistic::Mean.of(values?));
    let difference = a.zip(b).map(|(a, b)| b - a);
    let relative = |difference: f64| Some(difference / a?.abs()).filter(|share| share.is_finite());
    let verdict = match difference.zip(half_width) {
        None => Verdict::Unknown,
        Some((difference, half_width)) if difference.abs() <= half_width => {
            Verdict::NoClearDifference
        }
        Some((difference, _)) if (difference > 0.0) == figure.is_better_higher() => Verdict::Better,
        Some(_) => Verdict::Worse,
    };
    let interval = difference
        .zip(half_width)
        .and_then(|(middle, half)| Some([relative(middle - half)?, relative(middle + half)?]));
    Change { metric: figure.name(), a, b, change: difference.and_then(relative), interval, verdict }
}

fn gate(limit: f64, metrics: &[Change], asked: &[Figure], usual: &[Figure]) -> Gate {
    let names =
        Vec::from_iter(if asked.is_empty() { usual } else { asked }.iter().map(Figure::name));
    let those = |is_so: &dyn Fn(&Change) -> bool| {
        Vec::from_iter(
            metrics
                .iter()
                .filter(|change| names.contains(&change.metric) && is_so(change))
                .map(|change| change.metric.clone()),
        )
    };
    let mut regressed = those(&|change| {
        change.verdict == Verdict::Worse && change.change.is_none_or(|share| share.abs() > limit)
    });
    // Failed requests are in no pair, so a side could otherwise pass by losing its slowest.
    let lost = metrics.iter().find(|change| {
        change.metric == "success_rate" && change.change.is_some_and(|share| share < -limit)
    });
    regressed
        .extend(lost.map(|change| change.metric.clone()).filter(|name| !regressed.contains(name)));
    let mut unknown = those(&|change| change.verdict == Verdict::Unknown);
    // Runs without streaming have no TTFT, and are judged by their latency.
    if asked.is_empty() && unknown.len() < names.len() {
        unknown.clear();
    }
    Gate { limit, passed: regressed.is_empty() && unknown.is_empty(), regressed, unknown }
}

fn differences(a: &Summary, b: &Summary) -> Vec<Difference> {
    let described = |summary: &Summary| {
        let mut settings: BTreeMap<String, Value> =
            serde_json::from_value(json!(summary.settings)).unwrap_or_default();
        settings.retain(|name, value| {
            name != "name" && ![json!(null), json!(false), json!([])].contains(value)
        });
        let more = [
            ("server", json!(summary.server.describe())),
            ("tool_version", json!(summary.tool_version)),
            ("generator", json!(summary.input.generator)),
        ];
        settings.extend(more.map(|(name, value)| (name.to_owned(), value)));
        settings
    };
    let (a, b) = (described(a), described(b));
    let difference = |name: &String| {
        let [a, b] = [&a, &b].map(|settings| settings.get(name).cloned().unwrap_or_default());
        (a != b).then(|| Difference { setting: name.clone(), a, b })
    };
    BTreeSet::from_iter(a.keys().chain(b.keys())).into_iter().filter_map(difference).collect()
}

fn doubts(sides: &[Side; 2], pairs: &Pairs) -> Vec<Warning> {
    /// Of a run's requests. The ends of two runs seldom match exactly.
    const NOTABLE: f64 = 0.1;
    let mut warnings = Vec::new();
    if sides.iter().all(|side| side.runs.len() == 1) {
        let message = "One pair of runs can't show how much the server varies from run to run: \
                       the intervals cover only the choice of conversations, and whole-run \
                       figures have none. For that, give each side a folder of three or more \
                       runs, as `sweep --repeats` makes.";
        warnings.push(Warning::new(WarningCode::SingleRuns, message));
    }
    for (name, side) in ["A", "B"].into_iter().zip(sides) {
        let summaries = || side.runs.iter().map(|(_, summary)| summary);
        let (failed, most) = (
            summaries().map(|summary| summary.requests.failed).sum::<u64>(),
            summaries()
                .filter_map(|summary| Some(summary.windows.last()?.num_requests))
                .max()
                .unwrap_or(0),
        );
        if failed > 0 || (pairs.len() as f64) < (1.0 - NOTABLE) * most as f64 {
            let message = format!(
                "{name} had {} and up to {} in a run, and {} are in every run of both sides. The \
                 rest are left out, which may flatter a side that lost its slowest.",
                counted(failed, "failure"),
                counted(most, "successful request"),
                grouped(pairs.len() as u64)
            );
            warnings.push(Warning::new(WarningCode::Unpaired, message));
        }
        let mut codes = BTreeSet::from_iter(
            summaries()
                .flat_map(|summary| &summary.warnings)
                .map(|warning| <&str>::from(warning.code)),
        );
        codes.extend(
            summaries().any(|summary| summary.status != Status::Complete).then_some("not complete"),
        );
        if !codes.is_empty() {
            let message = format!(
                "{name} has warnings of its own: {}. `convbench report` gives them in full.",
                Vec::from_iter(codes).join(", ")
            );
            warnings.push(Warning::new(WarningCode::DoubtfulRun, message));
        }
        let unlike = summaries()
            .flat_map(|summary| differences(&side.runs[0].1, summary))
            .map(|difference| difference.setting);
        let unlike = BTreeSet::from_iter(unlike);
        if !unlike.is_empty() {
            let message = format!(
                "{name}'s runs are taken for repeats, and differ in {}.",
                Vec::from_iter(unlike).join(", ")
            );
            warnings.push(Warning::new(WarningCode::UnlikeRepeats, message));
        }
    }
    let unlike = pairs.count_unlike_prompts();
    if unlike as f64 > NOTABLE * pairs.len() as f64 {
        let message = format!(
            "In {} of {} the prompts' lengths differ by over 5%, so the work was not the same. \
             Use one input, and --history dataset.",
            grouped(unlike as u64),
            counted(pairs.len(), "pair")
        );
        warnings.push(Warning::new(WarningCode::PromptsDiffer, message));
    }
    warnings
}

#[cfg(test)]
mod tests;
