//! The page of one run.

use std::path::Path;

use super::page::{Page, PageSection, Tile, command_line};
use crate::analysis::{Summary, Window};
use crate::base::error::Result;
use crate::base::text::{counted, grouped};
use crate::records::{Run, Settings, Status};
use crate::report::export::Export;
use crate::report::format::{UNKNOWN, figure, figure_or, percent, percent_or};
use crate::report::headline::LabelledLine;
use crate::report::table::{Table, statistics_table};
use crate::report::{cache, charts, course, findings, headline, settings, shards, terminal};

pub struct Html;

impl Export for Html {
    fn write(&self, path: &Path, run: &Run, summary: &Summary) -> Result<()> {
        let to_the_minute = "YYYY-MM-DDThh:mm".len();
        let started = summary.started_at.get(..to_the_minute).unwrap_or("").replace('T', " ");
        let page = Page {
            title: title(&summary.settings),
            subtitle: format!("{started} UTC · {}", headline::server(summary)),
            is_simulated: summary.server.simulated,
            findings: run_findings(summary),
            warnings: summary.warnings.clone(),
            tiles: tiles(summary),
            sections: sections(run, summary),
            command: command_line(&run.info.command),
        };
        page.write(path)
    }
}

fn title(settings: &Settings) -> String {
    let name = if let Some(name) = &settings.name {
        name
    } else if let Some(path) = &settings.input_file {
        path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
    } else {
        "A run"
    };
    format!("{name} on {}", settings.served_model_name)
}

fn run_findings(summary: &Summary) -> Vec<String> {
    let mut paragraphs = Vec::new();
    let ending = &summary.ending.message;
    match summary.status {
        Status::Complete => {}
        Status::Interrupted => paragraphs.push(format!("The run was interrupted: {ending}.")),
        Status::Failed => paragraphs.push(format!("The run failed: {ending}.")),
    }
    paragraphs.extend(as_findings(course::departures(summary)));
    if summary.requests.sent > 0 {
        let mut opening = outcome_sentence(summary);
        if let Some(speed) = speed_sentences(summary) {
            // A failure's example has no full stop, so a new line sets it apart.
            opening += if summary.requests.failed > 0 { "\n" } else { " " };
            opening += &speed;
        }
        paragraphs.push(opening);
    }
    if headline::main_window(summary).is_some() {
        paragraphs.push(findings::main_findings(&summary.cache).join(" "));
    }
    paragraphs.extend(as_findings(headline::lines(summary)));
    paragraphs
}

fn as_findings(lines: Vec<LabelledLine>) -> impl Iterator<Item = String> {
    let findings = lines.into_iter().filter(|line| line.is_finding);
    findings.map(|line| format!("{}: {}.", line.label, line.text))
}

fn outcome_sentence(summary: &Summary) -> String {
    let sent = counted(summary.requests.sent, "request");
    match summary.failures.first() {
        None => format!("All {sent} succeeded."),
        Some(commonest) => format!(
            "{} of {sent} failed. The commonest cause: {}",
            grouped(summary.requests.failed),
            headline::failure(commonest)
        ),
    }
}

fn speed_sentences(summary: &Summary) -> Option<String> {
    let window = headline::main_window(summary)?;
    let mut text = format!(
        "The server completed {} a second, with {} in flight on average.",
        figure(window.requests_per_sec?),
        figure(summary.load.mean_concurrency?)
    );
    if let Some(p50) = statistic(window, "ttft_ms", "p50")
        && let Some(p90) = statistic(window, "ttft_ms", "p90")
    {
        text += &format!(
            " Half had their first token within {} ms, and nine in ten within {} ms.",
            figure(p50),
            figure(p90)
        );
    }
    Some(text)
}

fn statistic(window: &Window, metric: &str, name: &str) -> Option<f64> {
    window.metric(metric)?.get(name)
}

fn tiles(summary: &Summary) -> Vec<Tile> {
    let Some(window) = headline::main_window(summary) else { return Vec::new() };
    let throughput = Tile {
        label: "Output tokens/s".into(),
        figure: figure_or(window.output_tokens_per_sec, UNKNOWN),
        remark: format!("{} requests/s", figure_or(window.requests_per_sec, UNKNOWN)),
    };
    let hits = Tile {
        label: "Cache hits".into(),
        figure: percent_or(summary.cache.hit_rate, UNKNOWN),
        remark: match summary.cache.ideal_hit_rate {
            Some(ideal) => format!("{} could have", percent(ideal)),
            None => String::new(),
        },
    };
    let ttft = time_tile(window, "TTFT", "ttft_ms");
    let tpot = time_tile(window, "TPOT", "tpot_ms");
    vec![throughput, ttft, tpot, hits]
}

fn time_tile(window: &Window, label: &str, metric: &str) -> Tile {
    Tile {
        label: format!("Median {label}"),
        figure: match statistic(window, metric, "p50") {
            Some(ms) => format!("{} ms", figure(ms)),
            None => UNKNOWN.into(),
        },
        remark: match statistic(window, metric, "p90") {
            Some(ms) => format!("p90 {} ms", figure(ms)),
            None => String::new(),
        },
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
            title: "Latency",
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
    statistics_table(terminal::window_title(window, summary), &metrics, &[])
}

/// Makes tables of the terminal's headline, and of the settings.
fn detail_tables(summary: &Summary) -> Vec<Table> {
    let mut lines = Table::new("Summary", ["", ""]);
    for line in course::departures(summary).into_iter().chain(headline::lines(summary)) {
        lines.rows.push(vec![line.label.trim().into(), line.text]);
    }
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
