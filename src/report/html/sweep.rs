//! The page of a sweep.

use super::page::{Page, PageSection, command_line};
use crate::analysis::sweep::SweepSummary;
use crate::base::text::counted;
use crate::report::table::Naming;
use crate::report::{Overview, charts, sweep_tables};

pub fn sweep_page<'a>(
    overview: &'a Overview,
    summary: &SweepSummary,
    command: &[String],
) -> Page<'a> {
    let num_runs: usize = summary.points.iter().map(|row| row.runs.len()).sum();
    let mut charts = charts::sweep(summary).into_iter();
    Page {
        overview,
        subtitle: format!(
            "{} in {}. Each run has a report of its own in its folder.",
            counted(summary.points.len(), "point"),
            counted(num_runs, "run")
        ),
        main_chart: charts.next(),
        sections: vec![
            PageSection {
                title: "Points",
                tables: sweep_tables(summary, Naming::Words),
                ..PageSection::default()
            },
            PageSection { title: "Trade-offs", charts: charts.collect(), ..PageSection::default() },
        ],
        command: command_line(command),
    }
}
