//! The figures of pandas' `describe`: sample deviation, and percentiles by linear interpolation.

use polars::prelude::*;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::figure::Statistic;
use crate::records::Buckets;

/// Each percentile, and the samples that it takes to mean anything.
const PERCENTILES: [(f64, u64); 7] =
    [(25.0, 0), (50.0, 0), (75.0, 0), (90.0, 0), (99.0, 100), (99.9, 1_000), (99.99, 10_000)];

#[derive(Clone, Debug, PartialEq)]
pub struct Stats {
    pub count: u64,
    /// `mean`, `std`, `min`, the percentiles and `max`.
    pub figures: Vec<(String, Option<f64>)>,
}

impl Stats {
    pub fn of(values: Vec<f64>) -> Self {
        Self::with_percentiles(values, &[])
    }

    /// Those that are asked for come beside the usual ones, however few the values.
    pub fn with_percentiles(mut values: Vec<f64>, asked: &[f64]) -> Self {
        // Sorted once, each percentile is a look-up.
        values.sort_unstable_by(f64::total_cmp);
        let mut column = Float64Chunked::from_vec(PlSmallStr::EMPTY, values);
        column.set_sorted_flag(polars::series::IsSorted::Ascending);
        let quantile = |share| column.quantile(share, QuantileMethod::Linear).ok().flatten();
        Self::assemble(column.len() as u64, column.mean(), column.std(1), quantile, asked)
    }

    /// In milliseconds.
    pub fn of_buckets(buckets: &Buckets, asked: &[f64]) -> Self {
        let count: u64 = buckets.iter().map(|(_, count)| count).sum();
        let mean = bucket_statistic(buckets, Statistic::Mean);
        let squares: f64 =
            in_ms(buckets).map(|(ms, weight)| (ms - mean.unwrap_or(0.0)).powi(2) * weight).sum();
        let quantile = |share| bucket_statistic(buckets, Statistic::Quantile(share));
        Self::assemble(count, mean, Some((squares / (count as f64 - 1.0)).sqrt()), quantile, asked)
    }

    fn assemble(
        count: u64,
        mean: Option<f64>,
        std: Option<f64>,
        quantile: impl Fn(f64) -> Option<f64>,
        asked: &[f64],
    ) -> Self {
        let spread = [
            ("mean", mean.filter(|_| count > 0)),
            ("std", std.filter(|_| count > 1)),
            ("min", quantile(0.0)),
        ];
        let usual = PERCENTILES
            .into_iter()
            .filter(|&(_, fewest)| count >= fewest)
            .map(|(percent, _)| percent);
        let mut percents: Vec<f64> = usual.chain(asked.iter().copied()).collect();
        percents.sort_by(f64::total_cmp);
        percents.dedup();
        let percentiles =
            percents.into_iter().map(|percent| (format!("p{percent}"), quantile(percent / 100.0)));
        let named = |(name, value): (&str, _)| (name.to_owned(), value);
        Self {
            count,
            figures: spread
                .map(named)
                .into_iter()
                .chain(percentiles)
                .chain([named(("max", quantile(1.0)))])
                .collect(),
        }
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.figures.iter().find(|(known, _)| known == name)?.1
    }

    /// The columns of a table that holds all of these.
    pub fn columns<'a>(all: impl IntoIterator<Item = &'a Stats>) -> Vec<&'a str> {
        let fullest = all.into_iter().max_by_key(|stats| stats.figures.len());
        fullest
            .into_iter()
            .flat_map(|stats| &stats.figures)
            .map(|(name, _)| name.as_str())
            .collect()
    }
}

impl Serialize for Stats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("count", &self.count)?;
        self.figures.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.end()
    }
}

/// One percentile alone, which needs no sorting.
pub fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    let rank = share * values.len().checked_sub(1)? as f64;
    let (_, &mut below, rest) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    let above = rest.iter().copied().reduce(f64::min).filter(|_| rank.fract() > 0.0);
    Some(above.map_or(below, |above| below + (above - below) * rank.fract()))
}

pub fn in_ms(buckets: &Buckets) -> impl Iterator<Item = (f64, f64)> + Clone {
    buckets.iter().map(|&(ns, count)| (ns as f64 / 1e6, count as f64))
}

/// In milliseconds.
pub fn bucket_statistic(buckets: &Buckets, statistic: Statistic) -> Option<f64> {
    weighted_statistic(in_ms(buckets), statistic)
}

/// Of ascending values, each with the number of times that it counts.
pub fn weighted_statistic(
    mut values: impl Iterator<Item = (f64, f64)> + Clone,
    statistic: Statistic,
) -> Option<f64> {
    let count =
        Some(values.clone().map(|(_, weight)| weight).sum::<f64>()).filter(|&count| count > 0.0)?;
    let Statistic::Quantile(share) = statistic else {
        return Some(values.map(|(value, weight)| value * weight).sum::<f64>() / count);
    };
    let (rank, mut passed, mut latest) = (share * (count - 1.0), 0.0, 0.0);
    let mut at_rank = |rank: f64| {
        while passed <= rank {
            let (value, weight) = values.next()?;
            (latest, passed) = (value, passed + weight);
        }
        Some(latest)
    };
    let (below, above) = (at_rank(rank.floor())?, at_rank(rank.ceil())?);
    Some(below + (above - below) * rank.fract())
}
