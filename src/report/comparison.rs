//! A comparison's tables.

use std::collections::BTreeMap;

use serde_json::Value;

use super::table::{Naming, Table};
use super::{compared_caches, settings, words};
use crate::analysis::compare::{Change, ChangeVerdict, Comparison, Comparisons};
use crate::base::text::excerpt;

const MOST_SETTING_CHARS: usize = 60;

/// Makes the tables that have something to show.
pub fn comparison_tables(comparisons: &Comparisons, naming: Naming) -> Vec<Table> {
    let mut tables: Vec<Table> = comparisons.iter().map(|own| changes_table(own, naming)).collect();
    tables.push(compared_caches::table(comparisons));
    tables.push(differences_table(comparisons, naming));
    tables.retain(|table| !table.rows.is_empty());
    tables
}

fn changes_table(comparison: &Comparison, naming: Naming) -> Table {
    let (baseline, name) = (&comparison.a.name, &comparison.b.name);
    let heading = ["", baseline, name, "change", "95% interval", "verdict"];
    let mut table = Table::new(format!("{name} against {baseline}"), heading);
    for change in &comparison.metrics {
        table.rows.push(change_row(change, naming));
    }
    table
}

fn change_row(change: &Change, naming: Naming) -> Vec<String> {
    let name = &change.metric;
    let cell = |value: Option<f64>| match (naming, value) {
        (Naming::Words, Some(value)) => words::figure_value(name, value),
        _ => words::metric_cell(name, value),
    };
    let estimate = match (change.points, change.change) {
        (Some(points), _) => format!("{} points", signed(points)),
        (None, Some(share)) => signed_percent(share),
        (None, None) => "-".into(),
    };
    let interval = match (change.points_interval, change.interval) {
        (Some([low, high]), _) => format!("{} to {} points", signed(low), signed(high)),
        (None, Some([low, high])) => format!("{} to {}", signed_percent(low), signed_percent(high)),
        (None, None) => "-".into(),
    };
    let label = match naming {
        Naming::Words => words::figure_label(name),
        Naming::Fields => name.clone(),
    };
    let verdict = verdict_words(change.verdict).into();
    vec![label, cell(change.a), cell(change.b), estimate, interval, verdict]
}

pub(super) fn verdict_words(verdict: ChangeVerdict) -> &'static str {
    match verdict {
        ChangeVerdict::Better => "better",
        ChangeVerdict::Worse => "worse",
        ChangeVerdict::NoClearDifference => "no clear difference",
        ChangeVerdict::Unknown => "not judged",
    }
}

fn signed_percent(share: f64) -> String {
    format!("{}%", signed(100.0 * share))
}

fn signed(number: f64) -> String {
    format!("{number:+.1}").replace("-0.0", "+0.0")
}

/// Has a row for each setting in which any run differs from the baseline.
fn differences_table(comparisons: &Comparisons, naming: Naming) -> Table {
    let sides = comparisons.sides();
    let mut values: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    for (index, comparison) in comparisons.iter().enumerate() {
        for difference in &comparison.settings_that_differ {
            let of_each =
                values.entry(&difference.setting).or_insert(vec![&difference.a; sides.len()]);
            of_each[index + 1] = &difference.b;
        }
    }

    let names = sides.iter().map(|side| side.name.as_str());
    let mut table = Table::new("Settings that differ", [""].into_iter().chain(names));
    for (setting, of_each) in values {
        let mut row = vec![match naming {
            Naming::Words => words::setting_label(setting),
            Naming::Fields => setting.to_owned(),
        }];
        row.extend(of_each.into_iter().map(setting_cell));
        table.rows.push(row);
    }
    table
}

fn setting_cell(value: &Value) -> String {
    if value.is_null() { "-".into() } else { excerpt(&settings::plain(value), MOST_SETTING_CHARS) }
}
