//! A single statistic, such as the mean or p90, and how to take it from a set of values.
//!
//! Quantiles interpolate linearly between the two nearest ranks, as pandas does.

use super::column::Sorted;
use crate::base::text::as_percent;
use crate::records::Buckets;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Mean,
    /// A quantile, from 0 for the least value to 1 for the greatest.
    Quantile(f64),
}

impl Statistic {
    pub const MEDIAN: Self = Self::Quantile(0.5);

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        match text {
            "mean" => Ok(Self::Mean),
            "min" => Ok(Self::Quantile(0.0)),
            "median" => Ok(Self::MEDIAN),
            "max" => Ok(Self::Quantile(1.0)),
            _ => match parse_percentile(text) {
                Some(percent) => Ok(Self::Quantile(percent / 100.0)),
                None => Err(format!("{text:?} is not mean, min, max or a percentile such as p90")),
            },
        }
    }

    pub fn name(&self) -> String {
        match *self {
            Self::Mean => "mean".into(),
            Self::Quantile(0.0) => "min".into(),
            Self::Quantile(1.0) => "max".into(),
            Self::Quantile(share) => format!("p{}", as_percent(share)),
        }
    }

    /// The number of samples that this statistic needs. As in the summary's tables, p99, p1 and
    /// percentiles further out need enough samples for one to lie beyond them.
    pub fn fewest_samples(&self) -> usize {
        let Self::Quantile(share) = *self else {
            return 1;
        };
        let tail = share.min(1.0 - share);
        // The range leaves out the minimum and maximum, and allows for rounding at p99.
        if (1e-9..0.0101).contains(&tail) { (1.0 / tail).round() as usize } else { 1 }
    }

    pub fn of(&self, values: Vec<f64>) -> Option<f64> {
        match *self {
            Self::Mean => mean(&values),
            Self::Quantile(share) => Sorted::of_values(values).quantile(share),
        }
    }
}

/// Reads `p90` as 90.
fn parse_percentile(text: &str) -> Option<f64> {
    let percent = text.strip_prefix('p')?.parse().ok()?;
    if (0.0..=100.0).contains(&percent) { Some(percent) } else { None }
}

pub fn mean(values: &[f64]) -> Option<f64> {
    if values.is_empty() {
        return None;
    }
    Some(values.iter().sum::<f64>() / values.len() as f64)
}

pub fn median(values: Vec<f64>) -> Option<f64> {
    Statistic::MEDIAN.of(values)
}

/// Each bucket of a histogram of nanoseconds, as its value in milliseconds and its count.
pub fn in_ms(buckets: &Buckets) -> impl Iterator<Item = (f64, f64)> + Clone {
    buckets.iter().map(|&(ns, count)| (ns as f64 / 1e6, count as f64))
}

/// A statistic of a histogram of nanoseconds, in milliseconds.
pub fn bucket_statistic(buckets: &Buckets, statistic: Statistic) -> Option<f64> {
    weighted_statistic(in_ms(buckets), statistic)
}

/// A statistic of ascending values, each paired with the number of times that it counts.
pub fn weighted_statistic(
    values: impl Iterator<Item = (f64, f64)> + Clone,
    statistic: Statistic,
) -> Option<f64> {
    let count: f64 = values.clone().map(|(_, weight)| weight).sum();
    if count <= 0.0 {
        return None;
    }
    match statistic {
        Statistic::Mean => Some(values.map(|(value, weight)| value * weight).sum::<f64>() / count),
        Statistic::Quantile(share) => value_at_rank(values, share * (count - 1.0)),
    }
}

/// The value at a rank, which counts from 0 and may lie between two values.
fn value_at_rank(values: impl Iterator<Item = (f64, f64)>, rank: f64) -> Option<f64> {
    let rank_below = rank.floor();
    let rank_above = rank.ceil();
    let mut passed = 0.0;
    let mut below = 0.0;
    for (value, weight) in values {
        if passed <= rank_below {
            below = value;
        }
        passed += weight;
        if passed > rank_above {
            return Some(below + (value - below) * rank.fract());
        }
    }
    None
}
