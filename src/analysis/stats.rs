//! The figures of pandas' `describe`: the sample's standard deviation, and percentiles by linear
//! interpolation.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::column::Sorted;
use super::statistic::{Statistic, bucket_statistic, in_ms};
use crate::records::Buckets;

struct UsualPercentile {
    percent: f64,
    /// The number of samples that the percentile needs to mean anything.
    fewest_samples: u64,
}

const USUAL_PERCENTILES: [UsualPercentile; 7] = [
    UsualPercentile { percent: 25.0, fewest_samples: 0 },
    UsualPercentile { percent: 50.0, fewest_samples: 0 },
    UsualPercentile { percent: 75.0, fewest_samples: 0 },
    UsualPercentile { percent: 90.0, fewest_samples: 0 },
    UsualPercentile { percent: 99.0, fewest_samples: 100 },
    UsualPercentile { percent: 99.9, fewest_samples: 1_000 },
    UsualPercentile { percent: 99.99, fewest_samples: 10_000 },
];

#[derive(Clone, Debug, PartialEq)]
pub struct Stats {
    pub count: u64,
    /// The names and values of `mean`, `std`, `min`, the percentiles and `max`, in that order.
    pub figures: Vec<(String, Option<f64>)>,
}

impl Stats {
    pub fn of(values: Vec<f64>) -> Self {
        Self::with_percentiles(&Sorted::of_values(values), &[])
    }

    /// Adds the `asked` percentiles to the usual ones, however few the values are.
    pub(super) fn with_percentiles(values: &Sorted, asked: &[f64]) -> Self {
        let quantile = |share| values.quantile(share);
        Self::assemble(values.len() as u64, values.mean(), values.std(), quantile, asked)
    }

    /// The statistics of a histogram of nanoseconds, in milliseconds.
    pub fn of_buckets(buckets: &Buckets, asked: &[f64]) -> Self {
        let count: u64 = buckets.iter().map(|(_, count)| count).sum();
        let mean = bucket_statistic(buckets, Statistic::Mean);
        let squares: f64 =
            in_ms(buckets).map(|(ms, weight)| (ms - mean.unwrap_or(0.0)).powi(2) * weight).sum();
        let std = (squares / (count as f64 - 1.0)).sqrt();
        let quantile = |share| bucket_statistic(buckets, Statistic::Quantile(share));
        Self::assemble(count, mean, Some(std), quantile, asked)
    }

    fn assemble(
        count: u64,
        mean: Option<f64>,
        std: Option<f64>,
        quantile: impl Fn(f64) -> Option<f64>,
        asked: &[f64],
    ) -> Self {
        let mut figures = vec![
            ("mean".to_owned(), if count > 0 { mean } else { None }),
            ("std".to_owned(), if count > 1 { std } else { None }),
            ("min".to_owned(), quantile(0.0)),
        ];
        for percent in percentiles_to_show(count, asked) {
            figures.push((format!("p{percent}"), quantile(percent / 100.0)));
        }
        figures.push(("max".to_owned(), quantile(1.0)));
        Self { count, figures }
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        let (_, value) = self.figures.iter().find(|(known, _)| known == name)?;
        *value
    }

    /// The column names for a table that has a row for each of `all`.
    pub fn columns<'a>(all: impl IntoIterator<Item = &'a Stats>) -> Vec<&'a str> {
        let Some(fullest) = all.into_iter().max_by_key(|stats| stats.figures.len()) else {
            return Vec::new();
        };
        fullest.figures.iter().map(|(name, _)| name.as_str()).collect()
    }
}

fn percentiles_to_show(count: u64, asked: &[f64]) -> Vec<f64> {
    let mut percents = asked.to_vec();
    for usual in USUAL_PERCENTILES {
        if count >= usual.fewest_samples {
            percents.push(usual.percent);
        }
    }
    percents.sort_by(f64::total_cmp);
    percents.dedup();
    percents
}

impl Serialize for Stats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("count", &self.count)?;
        for (name, value) in &self.figures {
            map.serialize_entry(name, value)?;
        }
        map.end()
    }
}

/// Serializes named statistics as one map, in their order.
pub fn as_map<S: Serializer>(metrics: &[(&str, Stats)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(metrics.iter().map(|(name, stats)| (name, stats)))
}
