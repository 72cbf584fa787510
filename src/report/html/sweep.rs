//! The page of a sweep.

use super::page::{Page, PageSection, command_line};
use crate::analysis::sweep::SweepSummary;
use crate::base::text::counted;
use crate::report::{charts, sweep};

pub fn sweep_page(summary: &SweepSummary, command: &[String]) -> Page {
    let setting_names: Vec<&str> = match summary.points.first() {
        Some(row) => row.values.keys().map(String::as_str).collect(),
        None => Vec::new(),
    };
    let num_runs: usize = summary.points.iter().map(|row| row.runs.len()).sum();
    Page {
        title: format!("A sweep of {}", setting_names.join(" and ")),
        subtitle: format!(
            "{} in {}. Each has a report of its own in its folder.",
            counted(summary.points.len(), "point"),
            counted(num_runs, "run")
        ),
        is_simulated: summary.simulated,
        findings: sweep::findings(summary),
        warnings: summary.warnings.clone(),
        tiles: Vec::new(),
        sections: vec![PageSection {
            title: "Points",
            charts: charts::sweep(summary),
            tables: sweep::tables(summary),
            ..PageSection::default()
        }],
        command: command_line(command),
    }
}
