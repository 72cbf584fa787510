//! The page of one run.

use std::path::Path;

use super::page::{Page, PageSection, command_line};
use crate::analysis::{Summary, Window};
use crate::base::error::Result;
use crate::records::{Run, Status};
use crate::report::charts::Chart;
use crate::report::export::Export;
use crate::report::table::{Table, statistics_table};
use crate::report::{
    Overview, cache, charts, course, findings, headline, settings, shards, terminal, words,
};

pub struct Html;

impl Export for Html {
    fn write(&self, path: &Path, run: &Run, summary: &Summary) -> Result<()> {
        let page = Page {
            overview: &Overview::of_run(summary),
            subtitle: format!("A run on {}", words::start_time(&summary.started_at)),
            main_chart: main_chart(run, summary),
            sections: sections(run, summary),
            command: command_line(&run.info.command),
        };
        page.write(path)
    }
}

/// A run that went wrong is shown over time, and any other by how long its requests waited.
fn main_chart(run: &Run, summary: &Summary) -> Option<Chart> {
    if summary.requests.failed > 0 || summary.status == Status::Failed {
        charts::requests_and_errors(summary)
    } else {
        charts::against_target(run, summary)
    }
}

fn sections(run: &Run, summary: &Summary) -> Vec<PageSection> {
    let mut sections = vec![
        PageSection {
            title: "Prefix cache",
            notes: findings::further_findings(&summary.cache),
            charts: charts::cache(&summary.cache),
            tables: cache::tables(&summary.cache),
            is_folded: true,
        },
        PageSection {
            title: "Times",
            charts: charts::distributions(run),
            tables: summary.windows.iter().map(|window| window_table(window, summary)).collect(),
            is_folded: true,
            ..PageSection::default()
        },
        PageSection {
            title: "Over time",
            charts: charts::over_time(summary),
            ..PageSection::default()
        },
        PageSection {
            title: "Server metrics",
            charts: charts::server_metrics(run),
            ..PageSection::default()
        },
    ];
    if let Some(table) = shards::table(summary) {
        sections.push(PageSection {
            title: "Machines",
            tables: vec![table],
            ..PageSection::default()
        });
    }
    sections.push(PageSection {
        title: "Details",
        tables: detail_tables(summary),
        is_folded: true,
        ..PageSection::default()
    });
    sections
}

/// Makes a table of every metric that the window has values of.
fn window_table(window: &Window, summary: &Summary) -> Table {
    let mut metrics = Vec::new();
    for (name, stats) in &window.metrics {
        if stats.count > 0 {
            metrics.push((*name, stats));
        }
    }
    let mut table = statistics_table(terminal::window_title(window, summary), &metrics, &[]);
    for row in &mut table.rows {
        row[0] = words::figure_heading(&row[0]);
    }
    table
}

/// Makes tables of the terminal's headline, and of the settings.
fn detail_tables(summary: &Summary) -> Vec<Table> {
    let mut lines = Table::new("Summary", ["", ""]);
    for line in course::departures(summary).into_iter().chain(headline::lines(summary)) {
        lines.rows.push(vec![line.label.trim().into(), line.text]);
    }
    lines.rows.insert(0, vec!["Server".into(), headline::server(summary)]);
    let mut tables = vec![lines];
    for group in settings::groups(&summary.settings, &summary.input) {
        let mut table = Table::new(group.title, ["name", "value"]);
        for (name, value) in group.entries {
            table.rows.push(vec![name, settings::plain(&value)]);
        }
        tables.push(table);
    }
    tables
}
