//! What the server's Prometheus pages counted during the run, checked against its usage.

use std::collections::BTreeMap;

use serde::Serialize;

use super::case::Case;
use crate::records::Scrape;
use crate::server::{Metric, Readings};

/// As a share of the input. Preempted requests and the like are counted a little differently.
const TOLERANCE: f64 = 0.02;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Counters {
    /// Over all pages and both phases.
    pub increase: Readings,
    /// The highest reading of any page.
    pub peak: Readings,
    /// None if they are partial.
    pub hit_rate: Option<f64>,
    /// None if they can't be compared, as when requests failed or the last reading did.
    pub agrees_with_usage: Option<bool>,
    /// The readings missed more than a few of the requests.
    #[serde(skip)]
    pub is_partial: bool,
    /// The first counter that does not agree, and what usage adds up to.
    #[serde(skip)]
    pub disagreement: Option<(Metric, f64)>,
}

impl Counters {
    pub fn of(scrapes: &[Scrape], cases: &[Case]) -> Option<Self> {
        let (mut increase, mut peak) = (Readings::new(), Readings::new());
        let mut read_from = 0f64;
        let mut latest = BTreeMap::<usize, (f64, Readings)>::new();
        for (scrape, readings) in
            scrapes.iter().filter_map(|scrape| Some((scrape, scrape.readings.as_ref()?)))
        {
            let is_first = !latest.contains_key(&scrape.source);
            if is_first {
                read_from = read_from.max(scrape.time_ms);
            }
            let (time, before) = latest.entry(scrape.source).or_default();
            *time = scrape.time_ms;
            for (&metric, &value) in readings {
                // A counter appears with its first count, and starts over when its server does.
                let before =
                    before.insert(metric, value).filter(|&before| before <= value).unwrap_or(0.0);
                match metric.is_counter() {
                    true if is_first => {}
                    true => *increase.entry(metric).or_default() += value - before,
                    false => drop(
                        peak.insert(metric, value.max(peak.get(&metric).copied().unwrap_or(0.0))),
                    ),
                }
            }
        }
        let read_until = latest.values().map(|(time, _)| *time).reduce(f64::min)?;
        let missed = cases
            .iter()
            .filter(|case| !(read_from..=read_until).contains(&case.record.end_time_ms))
            .count();
        let is_partial = missed as f64 > TOLERANCE * cases.len() as f64;
        let is_whole = missed == 0
            && scrapes.iter().all(|scrape| scrape.time_ms > 0.0 || scrape.readings.is_some());
        let differences = if is_whole { compare(&increase, cases) } else { Vec::new() };
        let disagreement = differences
            .iter()
            .find(|(_, _, differs)| *differs)
            .map(|&(metric, usage, _)| (metric, usage));
        Some(Self {
            hit_rate: ratio(&increase, Metric::HitTokens, Metric::PromptTokens)
                .filter(|_| !is_partial),
            is_partial,
            agrees_with_usage: (!differences.is_empty()).then_some(disagreement.is_none()),
            disagreement,
            increase,
            peak,
        })
    }

    /// The share of the hits that came from below the GPU, if the counters are this run's alone.
    pub fn offload_share(&self) -> Option<f64> {
        ratio(&self.increase, Metric::OffloadHitTokens, Metric::HitTokens)
            .filter(|_| !self.is_partial && self.agrees_with_usage != Some(false))
    }
}

fn ratio(readings: &Readings, part: Metric, whole: Metric) -> Option<f64> {
    Some(readings.get(&part)? / readings.get(&whole).filter(|&&whole| whole > 0.0)?)
}

/// Each counter that usage has a total for, with that total and whether the two differ.
fn compare(increase: &Readings, cases: &[Case]) -> Vec<(Metric, f64, bool)> {
    let total = |tokens: fn(&Case) -> Option<u32>| {
        let known: Vec<f64> = cases.iter().filter_map(tokens).map(f64::from).collect();
        (known.len() as f64 > (1.0 - TOLERANCE / 2.0) * cases.len() as f64)
            .then(|| known.iter().sum::<f64>())
    };
    let Some(input) = total(|case| super::case::server_input(case.record)) else {
        return Vec::new();
    };
    let cached = total(|case| case.cached);
    let totals = [
        (Metric::PromptTokens, Some(input)),
        (Metric::HitTokens, cached),
        (Metric::ComputedTokens, cached.map(|cached| input - cached)),
    ];
    let compared = |(metric, usage): (Metric, Option<f64>)| {
        Some((metric, usage?, (increase.get(&metric)? - usage?).abs() > TOLERANCE * input))
    };
    totals.into_iter().filter_map(compared).collect()
}
