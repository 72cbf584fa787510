//! Charts of a comparison.

use super::chart::{Chart, ChartAxis, Mark, Series, SeriesStyle};
use super::distributions::{REQUEST_TIMES, RequestTime};
use crate::analysis::compare::{Comparison, Side};

const MOST_QUANTILES: usize = 200;

/// Draws each metric's change with its interval.
pub fn changes(comparison: &Comparison) -> Option<Chart> {
    let mut names = Vec::new();
    let mut series = Series::new("change", SeriesStyle::Intervals);
    // The y axis runs upwards, so the reverse order puts the first metric at the top.
    for metric in comparison.metrics.iter().rev() {
        let Some(change) = metric.change else { continue };
        let Some([low, high]) = metric.interval else { continue };
        series.push(change, names.len() as f64);
        series.reaches.push([change - low, high - change]);
        names.push(metric.metric.clone());
    }
    let mut chart = Chart::new(
        "B against A, with 95% intervals",
        ChartAxis::share("change"),
        ChartAxis::categories("", names),
        vec![series],
    )?;
    chart.marks.push(Mark::vertical(0.0, ""));
    Some(chart)
}

/// Draws both sides' distributions of each time, each over all the side's runs.
pub fn cumulative_distributions(sides: &[Side; 2]) -> Vec<Chart> {
    REQUEST_TIMES.into_iter().filter_map(|time| cumulative_chart(sides, time)).collect()
}

fn cumulative_chart([side_a, side_b]: &[Side; 2], time: RequestTime) -> Option<Chart> {
    let a = time.sorted_values(side_a.runs.iter().map(|(run, _)| run));
    let b = time.sorted_values(side_b.runs.iter().map(|(run, _)| run));
    let least = a.iter().chain(&b).copied().reduce(f64::min)?;
    let most = a.iter().chain(&b).copied().reduce(f64::max)?;
    Chart::new(
        time.name,
        ChartAxis::for_range("ms", least, most),
        ChartAxis::share("requests within"),
        vec![cumulative_line("A", &a), cumulative_line("B", &b)],
    )
}

/// Draws the empirical distribution function of the values, at evenly spaced ranks.
fn cumulative_line(name: &str, sorted: &[f64]) -> Series {
    let mut series = Series::new(name, SeriesStyle::Line);
    let num_points = sorted.len().min(MOST_QUANTILES);
    for point in 1..=num_points {
        let rank = point * sorted.len() / num_points;
        series.push(sorted[rank - 1], rank as f64 / sorted.len() as f64);
    }
    series
}
