//! Charts of a sweep.

use serde_json::Value;

use super::chart::{Chart, ChartAxis, Mark, PointLabel, Series, SeriesStyle};
use crate::analysis::Slo;
use crate::analysis::sweep::{Row, SweepSummary};
use crate::records::Status;
use crate::report::settings::plain;
use crate::report::words;

const THROUGHPUT: &str = "requests_per_sec";
/// The times that are drawn against throughput even if no SLO names them.
const USUAL_TIMES: [&str; 2] = ["ttft_ms.p90", "latency_ms.p50"];
/// More labels than this would run into each other, and hovering still shows each point.
const MOST_LABELS: usize = 24;

/// The first chart is the one that shows the sweep's answer.
pub fn sweep(sweep: &SweepSummary) -> Vec<Chart> {
    let points = &sweep.points;
    if points.is_empty() {
        return Vec::new();
    }
    // A search tries values ever closer together, whose labels would overlap on a scale.
    let x = varied_axis(points, !sweep.search.is_empty());
    let mut charts = targets_against(&x, sweep);
    charts.extend(figures_against(&x, points));
    charts.extend(times_against_throughput(sweep));
    charts.extend(against_interactivity(points));
    charts
}

/// Each SLO with its index among a row's. The one that most points missed is first.
fn slos(sweep: &SweepSummary) -> Vec<(usize, Slo)> {
    let parsed = |index: usize| Some((index, sweep.points[0].slos[index].slo.parse().ok()?));
    sweep.slos_by_misses().into_iter().filter_map(parsed).collect()
}

fn target_mark(slo: &Slo) -> Mark {
    Mark::horizontal(slo.limit(), format!("target: {}", words::bound(slo)))
}

/// Draws each SLO's figure with its target.
fn targets_against(x: &ChartAxis, sweep: &SweepSummary) -> Vec<Chart> {
    let points = &sweep.points;
    let mut charts = Vec::new();
    for (index, slo) in slos(sweep) {
        let name = slo.figure.name();
        let series = labelled_lines(x, points, &name, |row| {
            Some((row.slo_value(index)?, row.has_missed(index)))
        });
        let y = if words::is_share(&name) {
            ChartAxis::share("")
        } else {
            ChartAxis::for_values(words::unit(&name), series.iter().flat_map(|line| &line.y))
        };
        let mut title = words::capitalized(&words::figure_label(&name));
        let unknown = points.iter().filter(|row| row.slo_value(index).is_none());
        let unknown: Vec<String> = unknown.map(|row| words::point(&row.values)).collect();
        if !unknown.is_empty() {
            title += &format!(". It has no value, and so missed, with {}", words::listed(&unknown));
        }
        if let Some(mut chart) = Chart::new(title, x.clone(), y, series) {
            chart.marks.push(target_mark(&slo));
            charts.push(chart);
        }
    }
    charts
}

/// `read` gives a row's value of the figure, and whether that missed a target.
fn labelled_lines(
    x: &ChartAxis,
    points: &[Row],
    figure_name: &str,
    read: impl Fn(&Row) -> Option<(f64, bool)>,
) -> Vec<Series> {
    let mut lines = lines(points, "", |row| position_on(x, row), |row| Some(read(row)?.0));
    for (series, rows) in lines.iter_mut().zip(by_crossing(points)) {
        for (value, has_missed) in rows.iter().filter_map(&read) {
            let is_crowded = points.len() > MOST_LABELS;
            let text = if is_crowded {
                String::new()
            } else {
                words::metric_cell(figure_name, Some(value))
            };
            series.labels.push(PointLabel { text, has_missed });
        }
    }
    lines
}

/// Gives each SLO on a time a chart with its limit marked, and each other usual time a chart.
fn times_against_throughput(sweep: &SweepSummary) -> Vec<Chart> {
    let points = &sweep.points;
    let mut charts = Vec::new();
    let mut times_with_slo = Vec::new();
    for (index, slo) in slos(sweep) {
        let name = slo.figure.name();
        if !name.contains("_ms.") {
            continue;
        }
        if let Some(mut chart) = throughput_chart(points, &name, |row| row.slo_value(index)) {
            chart.marks.push(target_mark(&slo));
            charts.push(chart);
        }
        times_with_slo.push(name);
    }

    for name in USUAL_TIMES {
        let has_slo = times_with_slo.iter().any(|time| time == name);
        if !has_slo && let Some(chart) = throughput_chart(points, name, |row| row.figure(name)) {
            charts.push(chart);
        }
    }
    charts
}

/// The trade between one user's pace and all users' throughput, and what each point on it costs.
fn against_interactivity(points: &[Row]) -> Vec<Chart> {
    let chart = |title: &str, x: [&str; 2], y: [&str; 2]| {
        let series = lines(points, "", |row| row.figure(x[0]), |row| row.figure(y[0]));
        Chart::new(title, ChartAxis::linear(x[1]), ChartAxis::linear(y[1]), series)
    };
    let pace = ["interactivity.p90", "interactivity at p90 (tokens/s for one user)"];
    let title = "Throughput against interactivity";
    let per_gpu = chart(title, pace, ["tokens_per_sec_per_gpu", "tokens/s for each GPU"]);
    let charts = [
        per_gpu
            .or_else(|| chart(title, pace, ["total_tokens_per_sec", "tokens/s, input and output"])),
        chart(
            "Cost against interactivity",
            pace,
            ["cost_per_million_tokens", "cost of a million tokens"],
        ),
        chart(
            "Output against a user's pace",
            ["user_tokens_per_sec", "tokens/s for one user, with the wait for the first"],
            ["output_tokens_per_sec", "output tokens/s"],
        ),
    ];
    charts.into_iter().flatten().collect()
}

fn throughput_chart(
    points: &[Row],
    name: &str,
    time_ms: impl Fn(&Row) -> Option<f64>,
) -> Option<Chart> {
    Chart::new(
        format!("{} against throughput", words::capitalized(&words::figure_label(name))),
        ChartAxis::linear("requests/s"),
        ChartAxis::linear("ms"),
        lines(points, "", |row| row.figure(THROUGHPUT), time_ms),
    )
}

fn figures_against(x: &ChartAxis, points: &[Row]) -> Vec<Chart> {
    let lines_of = |name: &str, figure_name: &str| {
        lines(points, name, |row| position_on(x, row), |row| row.figure(figure_name))
    };
    let is_unsound = |row: &Row| row.passed == Some(false) || row.status != Status::Complete;
    let mut rates = labelled_lines(x, points, THROUGHPUT, |row| {
        Some((row.figure(THROUGHPUT)?, is_unsound(row)))
    });
    rates.extend(lines_of("goodput", "goodput_per_sec"));
    let ttft = lines_of("", "ttft_ms.p50");
    let hits = [lines_of("hit", "hit_rate"), lines_of("could hit", "ideal_hit_rate")].concat();
    let charts = [
        Chart::new("Throughput", x.clone(), ChartAxis::linear("requests/s"), rates),
        Chart::new("Median time to first token", x.clone(), ChartAxis::linear("ms"), ttft),
        Chart::new("Hit rate", x.clone(), ChartAxis::share("of input tokens"), hits),
    ];
    charts.into_iter().flatten().collect()
}

fn by_crossing(points: &[Row]) -> impl Iterator<Item = &[Row]> {
    points.chunk_by(|a, b| a.crossed() == b.crossed())
}

/// Makes a series for each combination of the crossed settings.
fn lines(
    points: &[Row],
    name: &str,
    read_x: impl Fn(&Row) -> Option<f64>,
    read_y: impl Fn(&Row) -> Option<f64>,
) -> Vec<Series> {
    let mut lines = Vec::new();
    for rows in by_crossing(points) {
        let mut name_parts = vec![name.to_owned(), words::point(&rows[0].crossed())];
        name_parts.retain(|part| !part.is_empty());
        let mut series = Series::new(name_parts.join(", "), SeriesStyle::Points);
        for row in rows {
            if let Some(x) = read_x(row)
                && let Some(y) = read_y(row)
            {
                series.push_with_note(x, y, words::point(&row.values));
            }
        }
        lines.push(series);
    }
    lines
}

/// Makes an axis for the first varied setting. Each value is a category if they are to be evenly
/// spaced, or if they are not all numbers.
fn varied_axis(points: &[Row], is_evenly_spaced: bool) -> ChartAxis {
    let (flag, _) = points[0].first_varied();
    let mut title = words::setting_label(flag);
    let mut values: Vec<&Value> = points.iter().map(|row| row.first_varied().1).collect();
    if let Some(numbers) = values.iter().map(|value| value.as_f64()).collect::<Option<Vec<f64>>>() {
        if !is_evenly_spaced {
            return ChartAxis::for_values(&title, &numbers);
        }
        title += " (each value tried, not to scale)";
        values.sort_by(|a, b| {
            a.as_f64().unwrap_or_default().total_cmp(&b.as_f64().unwrap_or_default())
        });
    }

    let mut names = Vec::new();
    for name in values.into_iter().map(plain) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    ChartAxis::categories(&title, names)
}

/// Where the row goes on the axis that `varied_axis` made.
fn position_on(axis: &ChartAxis, row: &Row) -> Option<f64> {
    let (_, value) = row.first_varied();
    let name = plain(value);
    match axis.names.iter().position(|known| *known == name) {
        Some(index) => Some(index as f64),
        None => value.as_f64(),
    }
}
