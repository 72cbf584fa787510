//! The hit rate and the prefill work of a run's requests under other set-ups.
//!
//! The requests keep the times that they had. `docs/forecast.md` says what follows from that.

mod baseline;
mod offload;
mod routing;
mod setup;
mod simulation;

use serde::Serialize;

pub use offload::OffloadKind;
pub use setup::{Choices, Setup};

use super::audit::{audit_explained, explain};
use super::granularity::Granularity;
use super::models::ModelKind;
use super::request::AuditedRequests;
use super::summary::Cache;
use crate::analysis::totals::share_of_sums;
use crate::plan::Route;
use crate::records::{Facts, Run};
use routing::RoundRobinOrder;
use simulation::{Simulated, Simulation, Totals};

/// Forecasts are meant to hold to this, so a model that misses the run itself by more is of no use.
const ACCURACY: f64 = 0.03;
/// Hit rates that are closer than this count as equal, and the cheaper set-up wins.
const NEGLIGIBLE: f64 = 0.005;

#[derive(Clone, Default)]
pub struct Question {
    pub choices: Choices,
    pub offload_kind: Option<OffloadKind>,
    /// This many percent of the earliest requests only fill the cache.
    pub warmup_percent: f64,
    /// The requests were never sent, so there is no model to go by, and none to check.
    pub is_offline: bool,
}

#[derive(Serialize)]
pub struct Forecast {
    pub simulated: bool,
    /// The number of requests that the figures are of, and their tokens.
    pub requests: usize,
    pub input_tokens: u64,
    pub ideal_hit_rate: Option<f64>,
    pub measured_hit_rate: Option<f64>,
    pub explained_share: Option<f64>,
    pub model: Option<ModelKind>,
    pub offload_kind: OffloadKind,
    /// The run's own set-up by the model. Without a run, it is one cache without a limit.
    pub baseline: Outcome,
    pub options: Vec<Outcome>,
    /// The position among the options of the cheapest that hits as much as any. With a run, it is
    /// None unless that hits more than the run did.
    pub best: Option<usize>,
}

#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub setup: Setup,
    pub hit_rate: f64,
    /// The hit rate under round robin if the requests kept the run's very order, where that is clearly
    /// another. Clients that keep in step may meet the same replica every time.
    pub hit_rate_in_step: Option<f64>,
    /// The input tokens that the servers would have to compute.
    pub prefill_tokens: u64,
    /// The time that those would add to TTFT in all, at the cost that the run measured.
    pub prefill_sec: Option<f64>,
    pub reloaded_tokens: u64,
    /// Whether the cache is too small for the requests that ran together, so that some would wait.
    pub is_overloaded: bool,
}

/// Why there is no forecast.
pub enum Refusal {
    /// The folder has no tokens, or no request that succeeded.
    NoPrompts,
    NoCounts,
    /// The audit says why no one model explains the run.
    Unexplained(Box<Cache>),
    UnknownTier,
    /// Such a cache's hits do not follow from a size in tokens.
    OtherKind(ModelKind),
    MissesRun {
        modelled: f64,
        measured: f64,
    },
}

pub fn forecast(run: &Run, question: &Question) -> Result<Forecast, Refusal> {
    let prefixes = run.whole_prefixes().ok_or(Refusal::NoPrompts)?;
    let granularity = Granularity::of(run);
    let explanation = explain(run, granularity);
    let (cache, _) = audit_explained(run, granularity, &explanation);
    let requests = simulated(&explanation.requests, question.warmup_percent);
    let counted: Vec<&Simulated> = requests.iter().filter(|own| own.is_counted).collect();
    let input_tokens: u64 = counted.iter().map(|own| u64::from(own.request.input())).sum();
    if input_tokens == 0 {
        return Err(Refusal::NoPrompts);
    }

    let offload = baseline::offload_of(run, &cache, &explanation.requests, question.offload_kind);
    let kind = cache.model.as_ref().map(|model| model.kind);
    let base = match (&explanation.model, kind) {
        _ if question.is_offline => Setup::WITHOUT_LIMIT,
        (_, Some(kind @ (ModelKind::Slots | ModelKind::Checkpoints))) => {
            return Err(Refusal::OtherKind(kind));
        }
        (Some(model), Some(_)) => {
            baseline::setup_of(&cache, model, &offload).ok_or(Refusal::UnknownTier)?
        }
        (Some(_), None) => return Err(Refusal::Unexplained(Box::new(cache))),
        (None, _) => return Err(Refusal::NoCounts),
    };
    let mut setups = vec![base];
    setups.extend(options_for(question, base, &cache));

    let simulation = Simulation::new(
        run,
        prefixes,
        &explanation.requests,
        &requests,
        granularity,
        offload,
        &base,
    );
    let mut options = Vec::new();
    for alike in setups.chunk_by(|a, b| (a.replicas, a.route) == (b.replicas, b.route)) {
        options.extend(outcomes(&simulation, alike, input_tokens, &cache));
    }
    let baseline = options.remove(0);

    let cached =
        counted.iter().filter_map(|own| Some((own.request.cached()?, own.request.input())));
    let measured_hit_rate = share_of_sums(cached);
    if let Some(measured) = measured_hit_rate
        && (measured - baseline.hit_rate).abs() > ACCURACY
    {
        return Err(Refusal::MissesRun { modelled: baseline.hit_rate, measured });
    }
    let to_beat = if question.is_offline { 0.0 } else { baseline.hit_rate };
    Ok(Forecast {
        simulated: run.info.server.simulated,
        requests: counted.len(),
        input_tokens,
        ideal_hit_rate: share_of_sums(
            counted.iter().map(|own| (own.ideal.tokens, own.request.input())),
        ),
        measured_hit_rate,
        explained_share: cache.explained_share,
        model: kind,
        offload_kind: offload.kind,
        best: best(&options, to_beat),
        baseline,
        options,
    })
}

/// The set-ups all have the same replicas and route.
fn outcomes(
    simulation: &Simulation,
    setups: &[Setup],
    input_tokens: u64,
    cache: &Cache,
) -> Vec<Outcome> {
    let pairs = setups.iter().zip(simulation.totals(setups, RoundRobinOrder::Shuffled));
    let mut outcomes: Vec<Outcome> =
        pairs.map(|(&setup, totals)| Outcome::new(setup, totals, input_tokens, cache)).collect();
    if setups[0].route == Some(Route::RoundRobin) {
        for (outcome, totals) in
            outcomes.iter_mut().zip(simulation.totals(setups, RoundRobinOrder::AsInRun))
        {
            let rate = totals.hit / input_tokens as f64;
            if (rate - outcome.hit_rate).abs() > ACCURACY {
                outcome.hit_rate_in_step = Some(rate);
            }
        }
    }
    outcomes
}

fn simulated<'a>(requests: &'a AuditedRequests, warmup_percent: f64) -> Vec<Simulated<'a>> {
    let mut simulated = Vec::new();
    for request in requests.iter() {
        if let Some(ideal) = request.ideal_hit() {
            simulated.push(Simulated { request, ideal, is_counted: request.is_measured_success() });
        }
    }
    simulated
        .sort_by(|a, b| a.request.record().began_ms().total_cmp(&b.request.record().began_ms()));
    let num_counted = simulated.iter().filter(|own| own.is_counted).count();
    let num_left_out = (num_counted as f64 * warmup_percent / 100.0) as usize;
    for request in simulated.iter_mut().filter(|own| own.is_counted).take(num_left_out) {
        request.is_counted = false;
    }
    simulated
}

fn options_for(question: &Question, base: Setup, cache: &Cache) -> Vec<Setup> {
    if !question.choices.are_empty() {
        return question.choices.combinations(base);
    }
    if !question.is_offline {
        return base.usual_changes(cache.enough.map(|point| point.capacity_tokens));
    }
    let sizes = cache.curve.iter().map(|point| point.capacity_tokens);
    sizes.map(|cache_tokens| Setup { cache_tokens, ..base }).collect()
}

fn best(options: &[Outcome], to_beat: f64) -> Option<usize> {
    let highest = options.iter().map(|option| option.hit_rate).reduce(f64::max)?;
    let is_candidate = |&position: &usize| {
        let rate = options[position].hit_rate;
        rate >= highest - NEGLIGIBLE && rate > to_beat + NEGLIGIBLE
    };
    (0..options.len())
        .filter(is_candidate)
        .min_by_key(|&position| options[position].setup.expense())
}

impl Outcome {
    fn new(setup: Setup, totals: Totals, input_tokens: u64, cache: &Cache) -> Self {
        let prefill_tokens = (input_tokens as f64 - totals.hit).round();
        let ms_per_1k_tokens = cache.cost.uncached_ms_per_1k_tokens;
        Self {
            setup,
            hit_rate: totals.hit / input_tokens as f64,
            hit_rate_in_step: None,
            prefill_tokens: prefill_tokens as u64,
            prefill_sec: ms_per_1k_tokens.map(|ms| ms * prefill_tokens / 1e6),
            reloaded_tokens: totals.reloaded.round() as u64,
            is_overloaded: totals.decoding_room > setup.cache_tokens,
        }
    }
}
