//! Charts of a comparison.

use super::chart::{Chart, ChartAxis, Mark, Series, SeriesStyle};
use super::cumulative::cumulative_line;
use super::distributions::{REQUEST_TIMES, RequestTime};
use crate::analysis::compare::{Change, Comparisons, Side};
use crate::report::words;

/// The runs' intervals for one figure share this much of the height of its row.
const ROW_HEIGHT_USED: f64 = 0.7;

/// Draws each figure's change with its interval, for each run against the baseline.
pub fn changes(comparisons: &Comparisons) -> Option<Chart> {
    // The y axis runs upwards, so the reverse order puts the first figure at the top.
    let mut rows: Vec<usize> = (0..comparisons.first.metrics.len()).rev().collect();
    rows.retain(|&row| comparisons.iter().any(|own| with_interval(&own.metrics[row]).is_some()));

    let num_runs = comparisons.iter().count() as f64;
    let mut all_series = Vec::new();
    for (index, comparison) in comparisons.iter().enumerate() {
        let offset = ROW_HEIGHT_USED * (0.5 - (index as f64 + 0.5) / num_runs);
        let mut series = Series::new(&comparison.b.name, SeriesStyle::Intervals);
        for (position, &row) in rows.iter().enumerate() {
            let Some([low, change, high]) = with_interval(&comparison.metrics[row]) else {
                continue;
            };
            series.push(change, position as f64 + offset);
            series.reaches.push([change - low, high - change]);
        }
        all_series.push(series);
    }

    let mut names = Vec::new();
    for row in rows {
        let change = &comparisons.first.metrics[row];
        let unit = if words::is_share(&change.metric) { " (points)" } else { "" };
        names.push(format!("{}{unit}", words::figure_label(&change.metric)));
    }
    let baseline = &comparisons.first.a.name;
    let mut chart = Chart::new(
        format!("Changes from {baseline}. One is clear if its 95% interval does not cross zero"),
        ChartAxis::share("change"),
        ChartAxis::categories("", names),
        all_series,
    )?;
    chart.marks.push(Mark::vertical(0.0, ""));
    Some(chart)
}

/// The change between the ends of its interval. That of a share is in points, since a hit rate
/// that rises tenfold would squeeze all other changes to nothing.
fn with_interval(change: &Change) -> Option<[f64; 3]> {
    if let Some(points) = change.points {
        let [low, high] = change.points_interval?;
        return Some([low, points, high].map(|points| points / 100.0));
    }
    let [low, high] = change.interval?;
    Some([low, change.change?, high])
}

/// Draws every side's distribution of each time, and its hit rate by turn.
pub fn side_by_side(sides: &[Side]) -> Vec<Chart> {
    let mut charts: Vec<Chart> =
        REQUEST_TIMES.into_iter().filter_map(|time| cumulative_chart(sides, time)).collect();
    charts.extend(hits_by_turn(sides));
    charts
}

/// Each side's line is over all of its runs.
fn cumulative_chart(sides: &[Side], time: RequestTime) -> Option<Chart> {
    let mut lines = Vec::new();
    for side in sides {
        let values = time.sorted_values(side.runs.iter().map(|(run, _)| run));
        lines.push(cumulative_line(&side.name, &values, values.len()));
    }
    let x = ChartAxis::for_values("ms", lines.iter().flat_map(|line| &line.x));
    Chart::new(time.name, x, ChartAxis::share("requests within"), lines)
}

fn hits_by_turn(sides: &[Side]) -> Option<Chart> {
    let mut lines = Vec::new();
    for side in sides {
        let mut series = Series::new(&side.name, SeriesStyle::Points);
        for group in &side.first_summary().cache.by_turn {
            if let Some(rate) = group.hit_rate {
                series.push((group.from + group.to) as f64 / 2.0, rate);
            }
        }
        lines.push(series);
    }
    let has_repeats = sides.iter().any(|side| side.runs.len() > 1);
    let title =
        if has_repeats { "Hit rate by turn, in each first run" } else { "Hit rate by turn" };
    Chart::new(title, ChartAxis::linear("turn"), ChartAxis::share("of input tokens"), lines)
}
