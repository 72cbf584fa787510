//! Histograms of a run's times.

use rayon::prelude::*;

use super::chart::{Chart, ChartAxis, Mark, Series, SeriesStyle};
use crate::analysis::Steady;
use crate::analysis::{Statistic, in_ms, weighted_statistic};
use crate::records::{Facts, Fields, Row, Run};

const FEWEST_BINS: usize = 8;
const MOST_BINS: usize = 48;
/// The width of a bin when all values are equal, which avoids a division by zero.
const NARROWEST_BIN: f64 = 1e-6;

/// One of the times that a record holds.
#[derive(Clone, Copy)]
pub struct RequestTime {
    pub name: &'static str,
    read: fn(Row) -> Option<f64>,
}

pub const REQUEST_TIMES: [RequestTime; 3] = [
    RequestTime { name: "Time to first token", read: |record| record.ttft_ms() },
    RequestTime { name: "Time per output token", read: |record| record.tpot_ms() },
    RequestTime { name: "Time to the whole answer", read: |record| record.latency_ms() },
];

impl RequestTime {
    /// Collects this time from the runs' successful measured requests, in ascending order.
    pub fn sorted_values<'a>(self, runs: impl IntoIterator<Item = &'a Run>) -> Vec<f64> {
        let records = runs.into_iter().flat_map(|run| {
            let steady = Steady::part_of(run);
            run.records
                .iter()
                .filter(move |&record| steady.is_none_or(|part| part.contains(record)))
        });
        let successes = records.filter(|record| record.is_measured() && record.is_ok());
        let mut values: Vec<f64> = successes.filter_map(self.read).collect();
        values.sort_unstable_by(f64::total_cmp);
        values
    }
}

pub fn distributions(run: &Run) -> Vec<Chart> {
    let mut charts: Vec<Chart> =
        REQUEST_TIMES.into_par_iter().filter_map(|time| request_histogram(run, time)).collect();
    if let Some(chart) = histogram("Time between chunks", "gaps", in_ms(&run.histograms.itl_ns)) {
        charts.push(chart);
    }
    charts
}

fn request_histogram(run: &Run, time: RequestTime) -> Option<Chart> {
    let values = time.sorted_values([run]);
    histogram(time.name, "requests", values.iter().map(|&value| (value, 1.0)))
}

/// Makes a histogram of ascending times in milliseconds, each of which comes with its count.
/// `noun` says what is counted.
fn histogram(
    title: &str,
    noun: &str,
    values: impl Iterator<Item = (f64, f64)> + Clone,
) -> Option<Chart> {
    let quantile = |share| weighted_statistic(values.clone(), Statistic::Quantile(share));
    let least = quantile(0.0)?;
    // The last thousandth would squeeze all the rest into a few bins, so it shares the last bin.
    let most = quantile(0.999)?;
    let total: f64 = values.clone().map(|(_, count)| count).sum();

    // The bins are equally wide as they are drawn, so on a logarithmic axis they divide logarithms.
    let x = ChartAxis::for_range("ms", least, most);
    let position_of = |ms: f64| if x.is_log { ms.ln() } else { ms };
    let ms_at = |position: f64| if x.is_log { position.exp() } else { position };
    let num_bins = ((1.5 * total.sqrt()) as usize).clamp(FEWEST_BINS, MOST_BINS);
    let start = position_of(least);
    let width = ((position_of(most) - start) / num_bins as f64).max(NARROWEST_BIN);

    let mut shares = vec![0.0; num_bins];
    for (ms, count) in values.clone() {
        let bin = ((position_of(ms) - start) / width) as usize;
        shares[bin.min(num_bins - 1)] += count / total;
    }
    let name = format!("share of {noun}");
    let mut series = Series::new(&name, SeriesStyle::Histogram);
    for (bin, share) in shares.into_iter().enumerate() {
        let middle = start + (bin as f64 + 0.5) * width;
        series.push(ms_at(middle), share);
    }

    let mut chart = Chart::new(title, x, ChartAxis::share(&name), vec![series])?;
    for (label, share) in [("p50", 0.5), ("p90", 0.9)] {
        if let Some(ms) = quantile(share) {
            chart.marks.push(Mark::vertical(ms, label));
        }
    }
    Some(chart)
}
