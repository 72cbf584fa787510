//! A sweep as text.

use serde_json::{Map, Value};

use super::format::{figure, metric_cell};
use super::table::Table;
use super::{headline, layout, settings};
use crate::analysis::sweep::{Found, Row, SweepSummary};
use crate::base::warning::WarningCode;
use crate::records::Status;

pub fn sweep_text(sweep: &SweepSummary) -> String {
    let mut sections = Vec::new();
    if sweep.simulated {
        sections.push(layout::simulated_notice());
    }
    for table in tables(sweep) {
        sections.push(layout::titled_table(table));
    }
    let findings = findings(sweep);
    if !findings.is_empty() {
        sections.push(layout::sentence_list(&findings));
    }
    sections.join("\n\n")
}

/// Names a point by its settings, as `name=value, name=value`.
pub(super) fn label(values: &Map<String, Value>) -> String {
    let pairs: Vec<String> =
        values.iter().map(|(name, value)| format!("{name}={}", settings::plain(value))).collect();
    pairs.join(", ")
}

pub(super) fn findings(sweep: &SweepSummary) -> Vec<String> {
    let mut findings = Vec::new();
    if sweep.status == Status::Interrupted {
        findings.push(
            "The sweep is not finished. The same command with this --out-dir resumes it.".into(),
        );
    }
    if let Some(point) = highest_throughput(sweep.points.iter()) {
        findings.push(format!("The highest throughput was {point}."));
    }
    let has_checks = sweep.points.iter().any(|row| row.passed.is_some());
    if has_checks && sweep.search.is_empty() {
        let passing = sweep.points.iter().filter(|row| row.passed == Some(true));
        findings.push(match highest_throughput(passing) {
            Some(point) => {
                format!("Of the points that passed their checks, the highest was {point}.")
            }
            None => "No point passed its checks.".into(),
        });
    }
    for found in &sweep.search {
        findings.push(search_finding(found));
    }
    findings
}

/// Gives the highest throughput among the rows, and the point that reached it.
fn highest_throughput<'a>(rows: impl Iterator<Item = &'a Row>) -> Option<String> {
    let rates = rows.filter_map(|row| Some((row, *row.figures.get("requests_per_sec")?)));
    let (row, rate) = rates.max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    Some(format!("{} requests/s, at {}", figure(rate), label(&row.values)))
}

fn search_finding(found: &Found) -> String {
    let mut text = String::new();
    if !found.crossed.is_empty() {
        text += &format!("With {}: ", label(&found.crossed));
    }
    let best = found.best.as_ref().map(label);
    let failing = found.first_failing.as_ref().map(label);
    text += &match (best, failing) {
        (Some(best), Some(failing)) => {
            format!("{best} is the highest that meets the SLOs; {failing} does not.")
        }
        (Some(best), None) => format!(
            "{best} meets the SLOs, and is the highest tried. Raise the range to find the limit."
        ),
        (None, failing) => {
            format!("No point meets the SLOs, not even {}.", failing.unwrap_or_default())
        }
    };
    if let Some([lowest, highest]) = &found.within_noise {
        text += &format!(
            " From {} to {}, chance could have turned the verdict. Longer runs narrow that down.",
            label(lowest),
            label(highest)
        );
    }
    if found.decided_by_opening {
        text += " The opening of a run decided that, so don't rely on it: see the warning opening_burst.";
    }
    if found.doubt == Some(WarningCode::NoSteadyState) {
        text += " That run was not steady, so confirm it with a longer one: see the warning no_steady_state.";
    } else if let Some(code) = &found.doubt {
        text += &format!(
            " That run did not keep its load up, so don't rely on it: see the warning {code}."
        );
    }
    text
}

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
fn figure_columns(sweep: &SweepSummary) -> Vec<FigureColumn> {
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
    columns
}

pub(super) fn tables(sweep: &SweepSummary) -> Vec<Table> {
    let points = &sweep.points;
    let Some(first) = points.first() else { return Vec::new() };
    let columns = figure_columns(sweep);

    let mut tables = Vec::new();
    let is_repeated = points.iter().any(|row| row.runs.len() > 1);
    if is_repeated {
        tables.push(figures_table("Medians over the repeats (times in ms)", points, &columns));
        tables.push(ranges_table(points, &columns));
    } else {
        tables.push(figures_table("Points (times in ms)", points, &columns));
    }
    if !first.slos.is_empty() && points.iter().all(|row| row.slos.len() == first.slos.len()) {
        tables.push(slos_table(points));
    }
    tables
}

/// Starts a table with a row for each point, and a column for each setting that tells the points
/// apart. There must be at least one point.
fn points_table(title: &str, points: &[Row]) -> Table {
    let mut table = Table::new(title, points[0].values.keys());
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

fn figures_table(title: &str, points: &[Row], columns: &[FigureColumn]) -> Table {
    let mut table = points_table(title, points);
    for FigureColumn { name, heading } in columns {
        add_column(&mut table, points, heading, |point| {
            metric_cell(name, point.figures.get(name).copied())
        });
    }
    add_column(&mut table, points, "", remark);
    table
}

/// Shows how far the throughput and TTFT varied over each point's repeats.
fn ranges_table(points: &[Row], columns: &[FigureColumn]) -> Table {
    let mut table = points_table("Least and greatest", points);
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
fn slos_table(points: &[Row]) -> Table {
    let mut table = points_table("SLOs", points);
    for (index, first_verdict) in points[0].slos.iter().enumerate() {
        add_column(&mut table, points, &first_verdict.slo, |point| {
            let verdict = &point.slos[index];
            format!("{} {}", headline::slo_value(verdict), headline::pass_or_fail(verdict.passed))
        });
    }
    table
}

/// Says how a point ended, and gives its warnings' codes.
fn remark(point: &Row) -> String {
    let mut words = Vec::new();
    match point.status {
        Status::Failed => words.push("broke"),
        Status::Interrupted => words.push("interrupted"),
        Status::Complete => {
            if let Some(passed) = point.passed {
                words.push(headline::pass_or_fail(passed));
            }
        }
    }
    for code in &point.warnings {
        words.push(code.into());
    }
    words.join(" ")
}
