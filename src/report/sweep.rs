//! A sweep's tables.

use std::path::Path;

use super::format::figure;
use super::table::{Naming, Table};
use super::{headline, settings, words};
use crate::analysis::sweep::{Row, SweepSummary};
use crate::analysis::{Slo, Summary};
use crate::records::Status;

/// A column of a sweep's table.
struct FigureColumn {
    /// The figure's key in `Row::figures`.
    name: String,
    heading: String,
}

impl FigureColumn {
    fn new(name: impl Into<String>, heading: impl Into<String>) -> Self {
        Self { name: name.into(), heading: heading.into() }
    }
}

/// Chooses the columns that any point has a figure for. `summary.json` holds more figures.
fn figure_columns(sweep: &SweepSummary, naming: Naming) -> Vec<FigureColumn> {
    let mut columns = vec![
        FigureColumn::new("requests_per_sec", "req/s"),
        FigureColumn::new("goodput_per_sec", "good/s"),
        FigureColumn::new("output_tokens_per_sec", "out tok/s"),
        FigureColumn::new("weighted_tokens_per_sec", "weighted/s"),
        FigureColumn::new("tokens_per_sec_per_gpu", "tok/s/GPU"),
        FigureColumn::new("cost_per_million_tokens", "cost/M"),
    ];
    let mut add_time = |name: &str, heading: &str, usual_percentiles: &[f64]| {
        let percentiles =
            if sweep.percentiles.is_empty() { usual_percentiles } else { &sweep.percentiles };
        for percent in percentiles {
            let name = format!("{name}.p{percent}");
            columns.push(FigureColumn::new(name, format!("{heading} p{percent}")));
        }
    };
    add_time("ttft_ms", "TTFT", &[50.0, 90.0]);
    add_time("tpot_ms", "TPOT", &[50.0]);
    add_time("latency_ms", "latency", &[50.0]);
    columns.extend([
        FigureColumn::new("ideal_hit_rate", "could hit"),
        FigureColumn::new("hit_rate", "hit"),
        FigureColumn::new("success_rate", "ok"),
    ]);
    columns.retain(|column| sweep.points.iter().any(|row| row.figures.contains_key(&column.name)));
    if naming == Naming::Words {
        for column in &mut columns {
            column.heading = words::figure_heading(&column.name);
        }
    }
    columns
}

/// Says how one run met its SLOs, for someone who watches the sweep.
pub fn point_outcome(name: &Path, summary: &Summary) -> String {
    let mut parts = Vec::new();
    for verdict in &summary.slos {
        let outcome = headline::pass_or_fail(verdict.passed);
        parts.push(format!("{outcome} {} at {}", verdict.slo, headline::slo_value(verdict)));
    }
    format!("{}: {}", name.display(), parts.join(", "))
}

pub fn sweep_tables(sweep: &SweepSummary, naming: Naming) -> Vec<Table> {
    let points = &sweep.points;
    let Some(first) = points.first() else { return Vec::new() };
    let columns = figure_columns(sweep, naming);
    let start = |title: &str| points_table(title, points, naming);

    let is_repeated = points.iter().any(|row| row.runs.len() > 1);
    let title = if is_repeated { "Medians over the repeats" } else { "Points" };
    let unit = if naming == Naming::Fields { " (times in ms)" } else { "" };
    let mut tables = vec![with_figures(start(&format!("{title}{unit}")), points, &columns)];
    if is_repeated {
        tables.push(with_ranges(start("Least and greatest"), points, &columns));
    }
    if !first.slos.is_empty() && points.iter().all(|row| row.slos.len() == first.slos.len()) {
        let title = if naming == Naming::Fields { "SLOs" } else { "Targets" };
        let source = if is_repeated { ", in the worst run of each point" } else { "" };
        tables.push(with_slos(start(&format!("{title}{source}")), points, naming));
    }
    tables
}

/// Starts a table with a row for each point, and a column for each setting that tells the points
/// apart. There must be at least one point.
fn points_table(title: &str, points: &[Row], naming: Naming) -> Table {
    let heading = points[0].values.keys().map(|flag| match naming {
        Naming::Fields => flag.clone(),
        Naming::Words => words::setting_label(flag),
    });
    let mut table = Table::new(title, heading);
    for point in points {
        table.rows.push(point.values.values().map(settings::plain).collect());
    }
    table
}

/// Adds a column to a table that `points_table` has started.
fn add_column(table: &mut Table, points: &[Row], heading: &str, cell: impl Fn(&Row) -> String) {
    table.heading.push(heading.to_owned());
    for (cells, point) in table.rows.iter_mut().zip(points) {
        cells.push(cell(point));
    }
}

fn with_figures(mut table: Table, points: &[Row], columns: &[FigureColumn]) -> Table {
    for FigureColumn { name, heading } in columns {
        add_column(&mut table, points, heading, |point| {
            words::metric_cell(name, point.figure(name))
        });
    }
    let mut add_remarks = |heading: &str, remark: fn(&Row) -> String| {
        if points.iter().any(|point| !remark(point).is_empty()) {
            add_column(&mut table, points, heading, remark);
        }
    };
    add_remarks("result", result);
    add_remarks("warnings", warning_codes);
    table
}

/// Shows how far the throughput and TTFT varied over each point's repeats.
fn with_ranges(mut table: Table, points: &[Row], columns: &[FigureColumn]) -> Table {
    for FigureColumn { name, heading } in columns {
        if name == "requests_per_sec" || name.starts_with("ttft_ms") {
            add_column(&mut table, points, heading, |point| match point.ranges.get(name) {
                Some(&[least, greatest]) => format!("{} to {}", figure(least), figure(greatest)),
                None => "-".into(),
            });
        }
    }
    table
}

/// Shows each point's SLOs, of which every point must have the same number.
fn with_slos(mut table: Table, points: &[Row], naming: Naming) -> Table {
    for (index, first_verdict) in points[0].slos.iter().enumerate() {
        let text = &first_verdict.slo;
        let heading = if naming == Naming::Words { words::target(text) } else { text.clone() };
        add_column(&mut table, points, &heading, |point| {
            if point.status == Status::Interrupted {
                return "-".into();
            }
            let verdict = &point.slos[index];
            let value = match (naming, verdict.slo.parse::<Slo>(), verdict.value) {
                (Naming::Words, Ok(slo), Some(value)) => {
                    words::figure_value(&slo.figure.name(), value)
                }
                _ => headline::slo_value(verdict),
            };
            format!("{value} {}", headline::pass_or_fail(verdict.passed))
        });
    }
    table
}

fn result(point: &Row) -> String {
    match point.status {
        Status::Failed => "broke".into(),
        Status::Interrupted => "interrupted".into(),
        Status::Complete => point.passed.map_or("", headline::pass_or_fail).into(),
    }
}

fn warning_codes(point: &Row) -> String {
    Vec::from_iter(point.warnings.iter().map(<&str>::from)).join(" ")
}
