//! Charts of a sweep.

use serde_json::Value;

use super::chart::{Chart, ChartAxis, Mark, Series, SeriesStyle};
use crate::analysis::Slo;
use crate::analysis::sweep::{Row, SweepSummary};
use crate::report::settings::plain;
use crate::report::sweep::label;

const THROUGHPUT: &str = "requests_per_sec";
/// The times that are drawn against throughput even if no SLO names them.
const USUAL_TIMES: [&str; 2] = ["ttft_ms.p90", "latency_ms.p50"];

pub fn sweep(sweep: &SweepSummary) -> Vec<Chart> {
    if sweep.points.is_empty() {
        return Vec::new();
    }
    let mut charts = times_against_throughput(&sweep.points);
    charts.extend(against_interactivity(&sweep.points));
    charts.extend(figures_against_varied_setting(&sweep.points));
    charts
}

/// Gives each SLO on a time a chart with its limit marked, and each other usual time a chart.
fn times_against_throughput(points: &[Row]) -> Vec<Chart> {
    let mut charts = Vec::new();
    let mut times_with_slo = Vec::new();
    for (index, verdict) in points[0].slos.iter().enumerate() {
        let Ok(slo) = verdict.slo.parse::<Slo>() else { continue };
        let name = slo.figure.name();
        if !name.contains("_ms.") {
            continue;
        }
        if let Some(mut chart) = throughput_chart(points, &name, |row| row.slos.get(index)?.value) {
            chart.marks.push(Mark::horizontal(slo.limit(), format!("SLO {}", slo.limit())));
            charts.push(chart);
        }
        times_with_slo.push(name);
    }

    for name in USUAL_TIMES {
        let has_slo = times_with_slo.iter().any(|time| time == name);
        if !has_slo && let Some(chart) = throughput_chart(points, name, |row| figure(row, name)) {
            charts.push(chart);
        }
    }
    charts
}

/// The trade between one user's pace and all users' throughput, and what each point on it costs.
fn against_interactivity(points: &[Row]) -> Vec<Chart> {
    let chart = |title: &str, x: [&str; 2], y: [&str; 2]| {
        let series = lines(points, "", |row| figure(row, x[0]), |row| figure(row, y[0]));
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
            ["user_tokens_per_sec", "tokens/s for one user, with TTFT"],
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
        format!("{name} against throughput"),
        ChartAxis::linear("requests/s"),
        ChartAxis::linear("ms"),
        lines(points, "", |row| figure(row, THROUGHPUT), time_ms),
    )
}

fn figures_against_varied_setting(points: &[Row]) -> Vec<Chart> {
    let x = varied_axis(points);
    let lines_of = |name: &str, figure_name: &str| {
        lines(points, name, |row| position_on(&x, row), |row| figure(row, figure_name))
    };
    let rates = [lines_of("all", THROUGHPUT), lines_of("good", "goodput_per_sec")].concat();
    let ttft = lines_of("", "ttft_ms.p50");
    let hits = [lines_of("hit", "hit_rate"), lines_of("could hit", "ideal_hit_rate")].concat();
    let charts = [
        Chart::new("Throughput", x.clone(), ChartAxis::linear("requests/s"), rates),
        Chart::new("Median TTFT", x.clone(), ChartAxis::linear("ms"), ttft),
        Chart::new("Hit rate", x, ChartAxis::share("of input tokens"), hits),
    ];
    charts.into_iter().flatten().collect()
}

fn figure(row: &Row, name: &str) -> Option<f64> {
    row.figures.get(name).copied()
}

/// Makes a series for each combination of the crossed settings.
fn lines(
    points: &[Row],
    name: &str,
    read_x: impl Fn(&Row) -> Option<f64>,
    read_y: impl Fn(&Row) -> Option<f64>,
) -> Vec<Series> {
    let mut lines = Vec::new();
    for rows in points.chunk_by(|a, b| a.crossed() == b.crossed()) {
        let mut name_parts = vec![name.to_owned(), label(&rows[0].crossed())];
        name_parts.retain(|part| !part.is_empty());
        let mut series = Series::new(name_parts.join(", "), SeriesStyle::Points);
        for row in rows {
            if let Some(x) = read_x(row)
                && let Some(y) = read_y(row)
            {
                series.push_with_note(x, y, label(&row.values));
            }
        }
        lines.push(series);
    }
    lines
}

/// Makes an axis for the first varied setting. Unless all its values are numbers, each value is a
/// category.
fn varied_axis(points: &[Row]) -> ChartAxis {
    let first = &points[0];
    let title = first.values.keys().nth(first.num_crossed).map_or("", String::as_str);
    let numbers: Option<Vec<f64>> = points.iter().map(|row| varied_value(row).as_f64()).collect();
    if let Some(numbers) = numbers {
        let least = numbers.iter().copied().fold(f64::INFINITY, f64::min);
        let most = numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        return ChartAxis::for_range(title, least, most);
    }

    let mut names = Vec::new();
    for row in points {
        let name = plain(varied_value(row));
        if !names.contains(&name) {
            names.push(name);
        }
    }
    ChartAxis::categories(title, names)
}

/// Where the row goes on the axis that `varied_axis` made.
fn position_on(axis: &ChartAxis, row: &Row) -> Option<f64> {
    let value = varied_value(row);
    let name = plain(value);
    match axis.names.iter().position(|known| *known == name) {
        Some(index) => Some(index as f64),
        None => value.as_f64(),
    }
}

/// The row's value of the first varied setting. The crossed settings come before it.
fn varied_value(row: &Row) -> &Value {
    row.values.values().nth(row.num_crossed).unwrap_or(&Value::Null)
}
