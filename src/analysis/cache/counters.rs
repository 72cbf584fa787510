//! What the server's Prometheus pages counted during the run, checked against its replies' usage.

use std::collections::BTreeMap;

use serde::Serialize;

use super::request::{AuditedRequest, server_input};
use crate::records::Scrape;
use crate::server::{Metric, Readings};

/// A counter may differ from the usage by this share of the input tokens, because preempted
/// requests and the like are counted a little differently. The readings may also miss this share
/// of the requests.
const TOLERANCE: f64 = 0.02;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ServerCounters {
    /// How much each counter rose, over all pages and both phases.
    pub increase: Readings,
    /// Each gauge's highest reading on any page.
    pub peak: Readings,
    /// The hit rate by the counters. It is None if the readings are partial.
    pub hit_rate: Option<f64>,
    /// Whether the counters agree with the replies' usage. It is None if the two can't be
    /// compared, as when requests failed or the last reading did.
    pub agrees_with_usage: Option<bool>,
    /// Whether the readings missed more than a few of the requests.
    #[serde(skip)]
    pub is_partial: bool,
    /// The first counter that does not agree with the usage.
    #[serde(skip)]
    pub disagreement: Option<CounterCheck>,
}

/// A counter beside the total that the replies' usage gives for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CounterCheck {
    pub metric: Metric,
    pub increase: f64,
    pub usage_total: f64,
    differs: bool,
}

impl ServerCounters {
    /// Sums up the scrapes, or returns None if no page was ever read.
    pub fn of(scrapes: &[Scrape], requests: &[AuditedRequest]) -> Option<Self> {
        let mut totals = ScrapeTotals::default();
        for scrape in scrapes {
            totals.add(scrape);
        }
        let read_until_ms = totals.pages.values().map(|page| page.time_ms).reduce(f64::min)?;
        let ScrapeTotals { increase, peak, read_from_ms, .. } = totals;

        let covered = read_from_ms..=read_until_ms;
        let missed = requests
            .iter()
            .filter(|request| !covered.contains(&request.record.end_time_ms))
            .count();
        let is_partial = missed as f64 > TOLERANCE * requests.len() as f64;
        let hit_rate = ratio(&increase, Metric::HitTokens, Metric::PromptTokens);

        let was_read_before_run =
            scrapes.iter().all(|scrape| scrape.time_ms > 0.0 || scrape.readings.is_some());
        let checks = if missed == 0 && was_read_before_run {
            check_against_usage(&increase, requests)
        } else {
            Vec::new()
        };
        let disagreement = checks.iter().copied().find(|check| check.differs);
        Some(Self {
            increase,
            peak,
            hit_rate: if is_partial { None } else { hit_rate },
            agrees_with_usage: if checks.is_empty() { None } else { Some(disagreement.is_none()) },
            is_partial,
            disagreement,
        })
    }

    /// The share of the hits that came from below the GPU, if the counters are this run's alone.
    pub fn offload_share(&self) -> Option<f64> {
        if self.is_partial || self.agrees_with_usage == Some(false) {
            return None;
        }
        ratio(&self.increase, Metric::OffloadHitTokens, Metric::HitTokens)
    }
}

/// What the scrapes so far add up to.
#[derive(Default)]
struct ScrapeTotals {
    increase: Readings,
    peak: Readings,
    /// The time by which every page had been read once.
    read_from_ms: f64,
    /// The latest readings of each page, by the page's number.
    pages: BTreeMap<usize, LatestReadings>,
}

#[derive(Default)]
struct LatestReadings {
    time_ms: f64,
    readings: Readings,
}

impl ScrapeTotals {
    fn add(&mut self, scrape: &Scrape) {
        let Some(readings) = &scrape.readings else { return };
        let is_first_reading = !self.pages.contains_key(&scrape.source);
        if is_first_reading {
            self.read_from_ms = self.read_from_ms.max(scrape.time_ms);
        }
        let page = self.pages.entry(scrape.source).or_default();
        page.time_ms = scrape.time_ms;
        for (&metric, &value) in readings {
            let previous = page.readings.insert(metric, value);
            if !metric.is_counter() {
                let peak = self.peak.entry(metric).or_default();
                *peak = value.max(*peak);
            } else if !is_first_reading {
                *self.increase.entry(metric).or_default() += counter_increase(previous, value);
            }
        }
    }
}

fn counter_increase(previous: Option<f64>, value: f64) -> f64 {
    match previous {
        Some(previous) if previous <= value => value - previous,
        // A counter appears with its first count, and starts over when its server does.
        _ => value,
    }
}

fn ratio(readings: &Readings, part: Metric, whole: Metric) -> Option<f64> {
    let part = *readings.get(&part)?;
    let whole = *readings.get(&whole)?;
    if whole > 0.0 { Some(part / whole) } else { None }
}

/// Checks each counter for which the replies' usage gives a total.
fn check_against_usage(increases: &Readings, requests: &[AuditedRequest]) -> Vec<CounterCheck> {
    let Some(input) = usage_total(requests, |request| server_input(request.record)) else {
        return Vec::new();
    };
    let mut usage_totals = vec![(Metric::PromptTokens, input)];
    if let Some(cached) = usage_total(requests, |request| request.cached) {
        usage_totals.push((Metric::HitTokens, cached));
        usage_totals.push((Metric::ComputedTokens, input - cached));
    }
    let mut checks = Vec::new();
    for (metric, usage_total) in usage_totals {
        if let Some(&increase) = increases.get(&metric) {
            let differs = (increase - usage_total).abs() > TOLERANCE * input;
            checks.push(CounterCheck { metric, increase, usage_total, differs });
        }
    }
    checks
}

/// The sum of a count over the requests, or None unless nearly all of them have it.
fn usage_total(
    requests: &[AuditedRequest],
    count: fn(&AuditedRequest) -> Option<u32>,
) -> Option<f64> {
    let known: Vec<f64> = requests.iter().filter_map(count).map(f64::from).collect();
    if known.len() as f64 <= (1.0 - TOLERANCE / 2.0) * requests.len() as f64 {
        return None;
    }
    Some(known.iter().sum())
}
