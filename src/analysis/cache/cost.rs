//! What a token adds to TTFT, by where it comes from.

use serde::Serialize;

use super::capacity::Capacity;
use super::case::Case;
use super::median;
use super::regression::{Fit, Terms, fit};

const FEWEST_SAMPLES: usize = 12;
const MOST_SAMPLES: usize = 1500;
/// A cost is given if its standard error is below this share of an uncached token's cost.
const PRECISION: f64 = 0.1;
/// Queues swamp the cost of tokens. The fit must leave less than this of TTFT's spread.
const MOST_ERROR_LEFT: f64 = 0.6;
/// Many sizes are tried for a step, and queues mimic one, so it has to be plain.
const STEP_ERROR_LEFT: f64 = 0.7;
const STEP_STANDARD_ERRORS: f64 = 8.0;
const SIZES_PER_ROUND: usize = 16;

const UNCACHED: usize = 1;
const CACHED: usize = 2;
const RELOADED: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Cost {
    pub uncached_ms_per_1k_tokens: Option<f64>,
    /// From the first tier.
    pub cached_ms_per_1k_tokens: Option<f64>,
    #[serde(skip)]
    pub reload_ms_per_1k_tokens: [Option<f64>; 2],
}

/// An even sample of the requests with a TTFT and a count of cached tokens.
pub struct Timed<'a>(Vec<(&'a Case<'a>, u32, f64)>);

impl<'a> Timed<'a> {
    pub fn of(cases: &[&'a Case<'a>]) -> Option<Self> {
        let timed: Vec<_> = cases
            .iter()
            .filter_map(|&case| Some((case, case.cached?, case.record.ttft_ms?)))
            .collect();
        let stride = timed.len().div_ceil(MOST_SAMPLES);
        (timed.len() >= FEWEST_SAMPLES).then(|| Self(timed.into_iter().step_by(stride).collect()))
    }

    /// `reloaded` gives the cached tokens that came from each lower tier.
    fn fit(&self, reloaded: impl Fn(&Case) -> [u32; 2]) -> Fit {
        let sample = |&(case, cached, ttft): &(&Case, u32, f64)| -> (Terms, f64) {
            let [second, third] = reloaded(case);
            (
                [1000, case.input - cached, cached, second, third]
                    .map(|tokens| f64::from(tokens) / 1e3),
                ttft,
            )
        };
        fit(&self.0.iter().map(sample).collect::<Vec<_>>())
    }

    pub fn cost(&self, reloaded: impl Fn(&Case) -> [u32; 2]) -> Cost {
        let Fit { weights, standard_errors, mean_error } = self.fit(reloaded);
        let ttfts = || self.0.iter().map(|(_, _, ttft)| *ttft);
        let middle = median(ttfts().collect()).unwrap_or(0.0);
        let spread = ttfts().map(|ttft| (ttft - middle).abs()).sum::<f64>() / self.0.len() as f64;
        let known = |term: usize| {
            let is_precise = standard_errors[term].max(standard_errors[UNCACHED])
                < PRECISION * weights[UNCACHED];
            (is_precise && mean_error < MOST_ERROR_LEFT * spread).then_some(weights[term])
        };
        let reload = |term| Some((weights[CACHED] + known(term)?).max(0.0));
        Cost {
            uncached_ms_per_1k_tokens: known(UNCACHED),
            cached_ms_per_1k_tokens: known(CACHED).map(|cost| cost.max(0.0)),
            reload_ms_per_1k_tokens: [RELOADED, RELOADED + 1].map(reload),
        }
    }

    /// The size of a first tier beyond which hits are plainly slower, and the size that fits best.
    pub fn find_step(&self) -> Option<(Capacity, u64)> {
        let deepest_hit = |&(case, cached, _): &(&Case, u32, f64)| {
            let chance = case.chance.as_ref()?;
            Some(chance.locate(cached.min(chance.on_replica))?.0)
        };
        let mut distances: Vec<u64> = self.0.iter().filter_map(deepest_hit).collect();
        distances.sort_unstable();
        let (&least, &most) = (distances.first()?, distances.last()?);
        let try_size = |size: u64| (size, self.fit(|case| [reloaded_beyond(size, case), 0]));
        let quantiles =
            (0..SIZES_PER_ROUND).map(|at| distances[at * distances.len() / SIZES_PER_ROUND]);
        let mut tried: Vec<(u64, Fit)> =
            [least / 2].into_iter().chain(quantiles).chain([most]).map(try_size).collect();
        let best_of = |tried: &[(u64, Fit)]| {
            (0..tried.len())
                .min_by(|&a, &b| tried[a].1.mean_error.total_cmp(&tried[b].1.mean_error))
        };

        let flat = self.fit(|_| [0, 0]).mean_error;
        let coarse = best_of(&tried)
            .filter(|&best| tried[best].1.mean_error < flat * STEP_ERROR_LEFT.sqrt())?;
        let (from, to) =
            (tried[coarse.saturating_sub(1)].0, tried[(coarse + 1).min(tried.len() - 1)].0);
        tried.extend(
            (1..2 * SIZES_PER_ROUND as u64)
                .map(|at| try_size(from + (to - from) * at / (2 * SIZES_PER_ROUND as u64))),
        );
        tried.sort_by_key(|(size, _)| *size);

        let best = best_of(&tried)?;
        let (size, Fit { weights, standard_errors, mean_error }) = &tried[best];
        let is_plain = *mean_error < STEP_ERROR_LEFT * flat
            && weights[RELOADED] > STEP_STANDARD_ERRORS * standard_errors[RELOADED];
        // The nearest sizes that the likelihood ratio rules out, at about three deviations.
        let is_ruled_out = |(_, other): &&(u64, Fit)| {
            2.0 * self.0.len() as f64 * (other.mean_error / mean_error).ln() > 9.0
        };
        let min = tried[..best].iter().rev().find(is_ruled_out).map(|(size, _)| *size);
        let max = tried[best..].iter().find(is_ruled_out).map(|(size, _)| *size);
        is_plain.then(|| (Capacity::between(min, Some(*size), max), *size))
    }
}

/// The cached tokens that a first tier of this size would not have held.
pub fn reloaded_beyond(capacity: u64, case: &Case) -> u32 {
    case.judged().map_or(0, |(cached, chance)| {
        cached.min(chance.on_replica).saturating_sub(chance.held_within(capacity))
    })
}
