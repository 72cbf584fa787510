//! The size at which a model reproduces the most requests, and whether to believe it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::model::{Prediction, Predictions, UNLIMITED};

/// A model that reproduces a smaller share of the requests says nothing of the cache.
const LEAST_EXPLAINED: f64 = 0.8;
/// Fewer requests than this can go against a model by the order of events alone.
const FEWEST_STRAYS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Fit {
    /// The size that suits the most requests.
    pub size: u64,
    /// The least and the most that the size can be, given the noise.
    pub min: u64,
    pub max: u64,
    /// How far apart the sizes are that the run cannot tell from `size`. Those are all between the
    /// bounds, unless the model gives every single hit, so that no request is in doubt.
    pub spread: u64,
    pub requests: usize,
    /// The number of requests whose hit the model does not give at that size.
    pub unexplained: usize,
    pub is_trusted: bool,
}

/// A range of sizes that all suit the same number of requests.
struct Plateau {
    sizes: RangeInclusive<u64>,
    suited: usize,
}

impl Fit {
    pub fn of(predictions: &Predictions) -> Self {
        let ranges = predictions.iter().filter_map(possible_sizes);
        let plateaus = plateaus(ranges.clone());
        let most = plateaus.iter().map(|plateau| plateau.suited).max().unwrap_or(0);
        let best: Vec<&Plateau> =
            plateaus.iter().filter(|plateau| plateau.suited == most).collect();
        let (smallest, largest) = best[best.len() / 2].sizes.clone().into_inner();
        let size = if largest == UNLIMITED { UNLIMITED } else { smallest.midpoint(largest) };

        // The requests that disagree at the best size show the noise. A size is plausible within two
        // standard deviations of their count, and no bound rests on a single request.
        let margin = 1.0 + 2.0 * ((ranges.count() - most) as f64).sqrt();
        let is_plausible = |plateau: &&Plateau| (most - plateau.suited) as f64 <= margin;
        let unexplained =
            predictions.iter().filter(|prediction| !prediction.holds_at(size)).count();
        let min = plateaus.iter().find(is_plausible).map_or(0, |plateau| *plateau.sizes.start());
        let max =
            plateaus.iter().rfind(is_plausible).map_or(UNLIMITED, |plateau| *plateau.sizes.end());
        let requests = predictions.iter().count();
        let spread = if most == requests { largest - smallest } else { max - min };
        let mut fit = Self { size, min, max, spread, requests, unexplained, is_trusted: false };
        fit.is_trusted =
            fit.explained_share() >= LEAST_EXPLAINED && explains_both_outcomes(predictions, size);
        fit
    }

    pub fn explained_share(&self) -> f64 {
        1.0 - self.unexplained as f64 / self.requests.max(1) as f64
    }

    /// Whether this fit leaves fewer requests unexplained than the other, by two standard deviations.
    pub fn is_clearly_better_than(&self, other: &Self) -> bool {
        let gain = other.unexplained as f64 - self.unexplained as f64;
        gain > 2.0 * ((other.unexplained + self.unexplained) as f64).sqrt()
    }
}

/// The sizes that give the request's hit, and that have room for the requests that ran with it.
fn possible_sizes(prediction: Prediction) -> Option<RangeInclusive<u64>> {
    let sizes = prediction.sizes?;
    let possible = prediction.least_size.max(*sizes.start())..=*sizes.end();
    if possible.is_empty() { None } else { Some(possible) }
}

/// Cuts all sizes into plateaus, in ascending order.
fn plateaus(ranges: impl Iterator<Item = RangeInclusive<u64>>) -> Vec<Plateau> {
    // This is by how much the number of ranges that hold a size changes at each size.
    let mut changes: BTreeMap<u64, isize> = BTreeMap::new();
    for range in ranges {
        *changes.entry(*range.start()).or_default() += 1;
        if let Some(after) = range.end().checked_add(1) {
            *changes.entry(after).or_default() -= 1;
        }
    }

    let mut plateaus = Vec::new();
    let mut start = 0;
    let mut suited = 0;
    for (size, change) in changes {
        if size > start {
            plateaus.push(Plateau { sizes: start..=size - 1, suited });
            start = size;
        }
        suited = suited.strict_add_signed(change);
    }
    plateaus.push(Plateau { sizes: start..=UNLIMITED, suited });
    plateaus
}

/// Where misses are rare, a cache without a limit reproduces nearly every request, and where hits
/// are rare a tiny one does. So a model must explain most of the misses, and most of the hits that
/// reach back beyond the running requests.
fn explains_both_outcomes(predictions: &Predictions, size: u64) -> bool {
    let is_far_hit = |prediction: &Prediction| {
        let smallest = prediction.sizes.as_ref().map_or(0, |sizes| *sizes.start());
        !prediction.is_miss() && smallest > prediction.least_size
    };
    let explains_most = |is_in_class: &dyn Fn(&Prediction) -> bool| {
        let class = predictions.iter().filter(|prediction| is_in_class(prediction));
        let strays = class.clone().filter(|prediction| !prediction.holds_at(size)).count();
        strays < FEWEST_STRAYS || 2 * strays <= class.count()
    };
    explains_most(&Prediction::is_miss) && explains_most(&is_far_hit)
}
