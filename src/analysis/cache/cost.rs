//! What a token adds to TTFT, by where it comes from.
//!
//! TTFT is fitted to a constant, a cost for each uncached token, a cost for each cached token, and
//! an extra cost for each cached token that was reloaded from the second or the third tier.

use serde::Serialize;

use super::capacity::Capacity;
use super::regression::{self, Fit, Observation};
use super::request::{AuditedRequest, AuditedRequests};
use crate::analysis::statistic::median;
use crate::records::Fields;

const FEWEST_SAMPLES: usize = 12;
const MOST_SAMPLES: usize = 1500;
/// A cost is given only if its standard error is below this share of an uncached token's cost.
const PRECISION: f64 = 0.1;
/// A cost is given only if the fit leaves less than this share of TTFT's spread. Behind a queue,
/// the wait swamps the cost of the tokens.
const MOST_ERROR_LEFT: f64 = 0.6;
/// A step in TTFT must leave less than this share of the error of a fit without one. Many sizes
/// are tried, and a queue can mimic a step, so a step has to be clear.
const STEP_ERROR_LEFT: f64 = 0.7;
/// A step in TTFT must also be this many standard errors high.
const STEP_STANDARD_ERRORS: f64 = 8.0;
/// A likelihood-ratio statistic above this rules a size out, at about three standard deviations.
const RULED_OUT: f64 = 9.0;
/// The search for a step tries this many quantiles of the reuse distances.
const COARSE_SIZES: usize = 16;
/// The search then cuts the range around the best of those sizes into this many parts.
const FINE_SIZES: u64 = 32;

// These are the positions of the fit's terms. The constant comes first.
const UNCACHED: usize = 1;
const CACHED: usize = 2;
const FROM_SECOND_TIER: usize = 3;
const FROM_THIRD_TIER: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Cost {
    pub uncached_ms_per_1k_tokens: Option<f64>,
    /// The cost of tokens that the first tier holds.
    pub cached_ms_per_1k_tokens: Option<f64>,
    /// The costs of tokens from the second tier and from the third.
    #[serde(skip)]
    pub reload_ms_per_1k_tokens: [Option<f64>; 2],
}

/// An even sample of the requests that have a TTFT and a count of cached tokens.
pub struct TtftSamples<'a> {
    samples: Vec<TtftSample<'a>>,
}

struct TtftSample<'a> {
    request: AuditedRequest<'a>,
    cached: u32,
    ttft_ms: f64,
}

/// The fit of TTFT if the first tier has this size.
struct StepFit {
    size: u64,
    fit: Fit,
}

impl<'a> TtftSamples<'a> {
    /// Samples the measured successes, or returns None if too few of them qualify.
    pub fn of(requests: &'a AuditedRequests) -> Option<Self> {
        let qualified = requests.measured_successes().filter_map(|request| {
            let ttft_ms = request.record().ttft_ms()?;
            Some(TtftSample { request, cached: request.cached()?, ttft_ms })
        });
        let count = qualified.clone().count();
        if count < FEWEST_SAMPLES {
            return None;
        }
        Some(Self { samples: qualified.step_by(count.div_ceil(MOST_SAMPLES)).collect() })
    }

    /// `reloaded` gives a request's cached tokens from the second tier and from the third.
    pub fn cost(&self, reloaded: impl Fn(AuditedRequest) -> [u32; 2]) -> Cost {
        let fit = self.fit(reloaded);
        let explains_ttft = fit.mean_error < MOST_ERROR_LEFT * self.ttft_spread();
        if !explains_ttft {
            return Cost::default();
        }
        let reload_cost = |term| {
            let extra = precise_coefficient(&fit, term)?;
            Some((fit.coefficients[CACHED] + extra).max(0.0))
        };
        Cost {
            uncached_ms_per_1k_tokens: precise_coefficient(&fit, UNCACHED),
            cached_ms_per_1k_tokens: precise_coefficient(&fit, CACHED).map(|cost| cost.max(0.0)),
            reload_ms_per_1k_tokens: [reload_cost(FROM_SECOND_TIER), reload_cost(FROM_THIRD_TIER)],
        }
    }

    /// Looks for a reuse distance beyond which hits are clearly slower, which is the first tier's
    /// capacity. Returns that capacity with its bounds, and the single size that fits best.
    pub fn find_step(&self) -> Option<(Capacity, u64)> {
        let mut tried: Vec<StepFit> =
            self.coarse_sizes()?.into_iter().map(|size| self.fit_step(size)).collect();
        let error_without_step = self.fit(|_| [0, 0]).mean_error;

        // A coarse size need only come part of the way, as a finer one may do better.
        let coarse = index_of_best(&tried)?;
        let is_promising =
            tried[coarse].fit.mean_error < error_without_step * STEP_ERROR_LEFT.sqrt();
        if !is_promising {
            return None;
        }
        let from = tried[coarse.saturating_sub(1)].size;
        let to = tried[(coarse + 1).min(tried.len() - 1)].size;
        for part in 1..FINE_SIZES {
            tried.push(self.fit_step(from + (to - from) * part / FINE_SIZES));
        }
        tried.sort_by_key(|step| step.size);

        let best = index_of_best(&tried)?;
        let StepFit { size, fit } = &tried[best];
        let is_clear = fit.mean_error < STEP_ERROR_LEFT * error_without_step
            && fit.coefficients[FROM_SECOND_TIER]
                > STEP_STANDARD_ERRORS * fit.standard_errors[FROM_SECOND_TIER];
        if !is_clear {
            return None;
        }

        // The bounds are the nearest sizes on each side that the best one rules out.
        let is_ruled_out = |other: &&StepFit| self.likelihood_ratio(fit, &other.fit) > RULED_OUT;
        let min = tried[..best].iter().rev().find(is_ruled_out).map(|step| step.size);
        let max = tried[best..].iter().find(is_ruled_out).map(|step| step.size);
        Some((Capacity::roughly(min, Some(*size), max), *size))
    }

    /// Ascending sizes that span the reuse distances of the hits, or None if nothing hit.
    fn coarse_sizes(&self) -> Option<Vec<u64>> {
        let mut distances: Vec<u64> =
            self.samples.iter().filter_map(TtftSample::distance_of_deepest_hit).collect();
        distances.sort_unstable();
        let mut sizes = vec![distances.first()? / 2];
        for quantile in 0..COARSE_SIZES {
            sizes.push(distances[quantile * distances.len() / COARSE_SIZES]);
        }
        sizes.push(*distances.last()?);
        Some(sizes)
    }

    fn fit_step(&self, size: u64) -> StepFit {
        StepFit { size, fit: self.fit(|request| [reloaded_beyond(size, request), 0]) }
    }

    /// `reloaded` gives a request's cached tokens from the second tier and from the third.
    fn fit(&self, reloaded: impl Fn(AuditedRequest) -> [u32; 2]) -> Fit {
        let observations: Vec<Observation> = self
            .samples
            .iter()
            .map(|sample| sample.observation(reloaded(sample.request)))
            .collect();
        regression::fit(&observations)
    }

    /// Twice the logarithm of how much likelier the samples are under `best` than under `other`,
    /// if the errors follow Laplace's distribution.
    fn likelihood_ratio(&self, best: &Fit, other: &Fit) -> f64 {
        2.0 * self.samples.len() as f64 * (other.mean_error / best.mean_error).ln()
    }

    /// The mean absolute deviation of the TTFTs from their median.
    fn ttft_spread(&self) -> f64 {
        let ttfts = self.samples.iter().map(|sample| sample.ttft_ms);
        let middle = median(ttfts.clone().collect()).unwrap_or(0.0);
        ttfts.map(|ttft| (ttft - middle).abs()).sum::<f64>() / self.samples.len() as f64
    }
}

impl TtftSample<'_> {
    fn observation(&self, [from_second_tier, from_third_tier]: [u32; 2]) -> Observation {
        let thousands = |tokens: u32| f64::from(tokens) / 1e3;
        let terms = [
            1.0,
            thousands(self.request.input() - self.cached),
            thousands(self.cached),
            thousands(from_second_tier),
            thousands(from_third_tier),
        ];
        Observation { terms, value: self.ttft_ms }
    }

    fn distance_of_deepest_hit(&self) -> Option<u64> {
        let ideal_hit = self.request.ideal_hit()?;
        let (distance, _) = ideal_hit.locate(self.cached.min(ideal_hit.on_replica))?;
        Some(distance)
    }
}

/// A term's coefficient, if both it and the cost of an uncached token are precise enough.
fn precise_coefficient(fit: &Fit, term: usize) -> Option<f64> {
    let standard_error = fit.standard_errors[term].max(fit.standard_errors[UNCACHED]);
    if standard_error < PRECISION * fit.coefficients[UNCACHED] {
        Some(fit.coefficients[term])
    } else {
        None
    }
}

fn index_of_best(tried: &[StepFit]) -> Option<usize> {
    (0..tried.len()).min_by(|&a, &b| tried[a].fit.mean_error.total_cmp(&tried[b].fit.mean_error))
}

/// The number of a request's cached tokens that a first tier of this size would not have held.
pub fn reloaded_beyond(capacity: u64, request: AuditedRequest) -> u32 {
    let Some((cached, ideal_hit)) = request.cached_and_ideal() else {
        return 0;
    };
    cached.min(ideal_hit.on_replica).saturating_sub(ideal_hit.held_within(capacity))
}
