//! What the server's Prometheus pages counted during the run, checked against its replies' usage.

use serde::Serialize;

use super::request::{AuditedRequest, AuditedRequests};
use super::series::SeriesTotals;
use crate::records::{Facts, Fields, Run, ScrapeSeries};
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
    /// The figures of each page and data-parallel rank, if there are several.
    pub replicas: Vec<ReplicaCounters>,
    /// Whether a page's counters fell again and again, as when it shows several servers in turn.
    #[serde(skip)]
    pub is_jumbled: bool,
    /// Whether the readings missed more than a few of the requests.
    #[serde(skip)]
    pub is_partial: bool,
    /// The first counter that does not agree with the usage.
    #[serde(skip)]
    pub disagreement: Option<CounterCheck>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReplicaCounters {
    pub name: String,
    pub prompt_tokens: Option<f64>,
    pub hit_rate: Option<f64>,
    pub preemptions: Option<f64>,
    pub peak_kv_usage: Option<f64>,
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
    pub fn of(run: &Run, requests: &AuditedRequests) -> Option<Self> {
        let scrapes = &run.scrapes;
        let all_series = ScrapeSeries::all(scrapes);
        let read_from_ms = all_series.iter().map(ScrapeSeries::start_ms).reduce(f64::max)?;
        let read_until_ms = all_series.iter().map(ScrapeSeries::end_ms).reduce(f64::min)?;
        let mut totals = SeriesTotals::default();
        for series in &all_series {
            totals.add(SeriesTotals::of(series, |scrape| scrape.readings.as_ref()));
        }
        let SeriesTotals { increase, peak, is_jumbled } = totals;

        let covered = read_from_ms..=read_until_ms;
        let missed = requests
            .iter()
            .filter(|request| !covered.contains(&request.record().end_time_ms()))
            .count();
        let is_partial = missed as f64 > TOLERANCE * requests.iter().count() as f64;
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
            replicas: replicas(run, &all_series),
            is_jumbled,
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

fn replicas(run: &Run, all_series: &[ScrapeSeries]) -> Vec<ReplicaCounters> {
    let mut replicas = Vec::new();
    for series in all_series {
        let name = match run.info.cache.metrics_urls.get(series.source) {
            Some(url) => series.name(url),
            None => series.name(&format!("page {}", series.source + 1)),
        };
        let ranks = series.ranks();
        if ranks.is_empty() {
            let totals = SeriesTotals::of(series, |scrape| scrape.readings.as_ref());
            replicas.extend(ReplicaCounters::of(name.clone(), &totals));
        }
        for rank in ranks {
            let totals = SeriesTotals::of(series, |scrape| scrape.ranks.get(rank));
            replicas.extend(ReplicaCounters::of(format!("{name}, rank {rank}"), &totals));
        }
    }
    if replicas.len() > 1 { replicas } else { Vec::new() }
}

impl ReplicaCounters {
    /// Returns None for a page that counts no prompts, such as LMCache's own.
    fn of(name: String, totals: &SeriesTotals) -> Option<Self> {
        let SeriesTotals { increase, peak, .. } = totals;
        let prompts = [Metric::PromptTokens, Metric::ComputedTokens, Metric::TransferredTokens];
        if !prompts.iter().any(|metric| increase.contains_key(metric)) {
            return None;
        }
        Some(Self {
            name,
            prompt_tokens: increase.get(&Metric::PromptTokens).copied(),
            hit_rate: ratio(increase, Metric::HitTokens, Metric::PromptTokens),
            preemptions: increase.get(&Metric::Preemptions).copied(),
            peak_kv_usage: peak.get(&Metric::KvUsage).copied(),
        })
    }
}

fn ratio(readings: &Readings, part: Metric, whole: Metric) -> Option<f64> {
    let part = *readings.get(&part)?;
    let whole = *readings.get(&whole)?;
    if whole > 0.0 { Some(part / whole) } else { None }
}

/// Checks each counter for which the replies' usage gives a total.
fn check_against_usage(increases: &Readings, requests: &AuditedRequests) -> Vec<CounterCheck> {
    let Some(input) = usage_total(requests, |request| request.record().server_input()) else {
        return Vec::new();
    };
    let mut usage_totals = vec![(Metric::PromptTokens, input)];
    if let Some(cached) = usage_total(requests, |request| request.cached()) {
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
    requests: &AuditedRequests,
    count: fn(AuditedRequest) -> Option<u32>,
) -> Option<f64> {
    let known: Vec<f64> = requests.iter().filter_map(count).map(f64::from).collect();
    if known.len() as f64 <= (1.0 - TOLERANCE / 2.0) * requests.iter().count() as f64 {
        return None;
    }
    Some(known.iter().sum())
}
