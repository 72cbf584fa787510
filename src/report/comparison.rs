//! A comparison as text.

use serde_json::Value;

use super::format::{metric_cell, percent};
use super::table::Table;
use super::{layout, settings};
use crate::analysis::compare::{Change, ChangeVerdict, Comparison, Gate, SideInfo};
use crate::base::text::{counted, excerpt, grouped};

const MOST_SETTING_CHARS: usize = 60;

pub fn comparison_text(comparison: &Comparison) -> String {
    let mut sections = Vec::new();
    if comparison.a.simulated || comparison.b.simulated {
        sections.push(layout::simulated_notice());
    }
    sections.push(layout::sentence_list(&findings(comparison)));
    for table in tables(comparison) {
        sections.push(layout::titled_table(table));
    }
    sections.join("\n\n")
}

pub(super) fn findings(comparison: &Comparison) -> Vec<String> {
    let Comparison { a, b, .. } = comparison;
    let mut findings = vec![conclusion(comparison)];
    if a.failed + b.failed > 0 {
        findings.push(format!(
            "The times leave out {} of A, and {} of B.",
            counted(a.failed, "failed request"),
            grouped(b.failed)
        ));
    }
    let unjudged = metric_names(comparison, |change| {
        change.verdict == ChangeVerdict::Unknown && change.change.is_some()
    });
    if !unjudged.is_empty() {
        findings.push(format!("It takes more runs to judge {unjudged}."));
    }
    if let Some(gate) = &comparison.regression {
        findings.push(gate_finding(gate));
    }
    findings.push(format!(
        "A is {}, and B is {}. They share {} of {}.",
        side_text(a),
        side_text(b),
        counted(comparison.pairs, "request"),
        counted(comparison.conversations, "conversation")
    ));
    findings
}

fn conclusion(comparison: &Comparison) -> String {
    let better = metric_names(comparison, |change| change.verdict == ChangeVerdict::Better);
    let worse = metric_names(comparison, |change| change.verdict == ChangeVerdict::Worse);
    let unclear =
        metric_names(comparison, |change| change.verdict == ChangeVerdict::NoClearDifference);
    if !better.is_empty() && !worse.is_empty() {
        format!("B is better in {better}, and worse in {worse}.")
    } else if !better.is_empty() {
        format!("B is better in {better}.")
    } else if !worse.is_empty() {
        format!("B is worse in {worse}.")
    } else if !unclear.is_empty() {
        format!("There is no clear difference between A and B in {unclear}.")
    } else {
        "There are too few conversations to tell A from B.".into()
    }
}

/// Lists the metrics whose change is wanted, with commas between them.
fn metric_names(comparison: &Comparison, is_wanted: impl Fn(&Change) -> bool) -> String {
    let mut names = Vec::new();
    for change in &comparison.metrics {
        if is_wanted(change) {
            names.push(change.metric.as_str());
        }
    }
    names.join(", ")
}

fn gate_finding(gate: &Gate) -> String {
    let limit = percent(gate.limit);
    if !gate.regressed.is_empty() {
        format!("FAIL: a regression of over {limit} in {}.", gate.regressed.join(", "))
    } else if !gate.unknown.is_empty() {
        format!("FAIL: there is no interval to judge {} by.", gate.unknown.join(", "))
    } else {
        format!("pass: there is no clear regression of over {limit}.")
    }
}

fn side_text(side: &SideInfo) -> String {
    format!("{} ({})", side.path, counted(side.runs, "run"))
}

/// Makes the tables that have something to show.
pub(super) fn tables(comparison: &Comparison) -> Vec<Table> {
    let mut changes = Table::new("B against A", ["", "A", "B", "change", "95% interval", "B is"]);
    for change in &comparison.metrics {
        changes.rows.push(change_row(change));
    }

    let mut differences = Table::new("Settings that differ", ["", "A", "B"]);
    for difference in &comparison.settings_that_differ {
        differences.rows.push(vec![
            difference.setting.clone(),
            setting_cell(&difference.a),
            setting_cell(&difference.b),
        ]);
    }

    let mut tables = vec![changes, differences];
    tables.retain(|table| !table.rows.is_empty());
    tables
}

fn change_row(change: &Change) -> Vec<String> {
    let estimate = match (change.points, change.change) {
        (Some(points), _) => format!("{points:+.1} points"),
        (None, Some(share)) => signed_percent(share),
        (None, None) => "-".into(),
    };
    let interval = match (change.points_interval, change.interval) {
        (Some([low, high]), _) => format!("{low:+.1} to {high:+.1} points"),
        (None, Some([low, high])) => format!("{} to {}", signed_percent(low), signed_percent(high)),
        (None, None) => "-".into(),
    };
    let verdict = match change.verdict {
        ChangeVerdict::Better => "better",
        ChangeVerdict::Worse => "worse",
        ChangeVerdict::NoClearDifference => "no clear difference",
        ChangeVerdict::Unknown => "unknown",
    };
    vec![
        change.metric.clone(),
        metric_cell(&change.metric, change.a),
        metric_cell(&change.metric, change.b),
        estimate,
        interval,
        verdict.into(),
    ]
}

fn signed_percent(share: f64) -> String {
    format!("{:+.1}%", 100.0 * share)
}

fn setting_cell(value: &Value) -> String {
    if value.is_null() { "-".into() } else { excerpt(&settings::plain(value), MOST_SETTING_CHARS) }
}
