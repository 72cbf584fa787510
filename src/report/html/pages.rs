//! What the report of a run, a sweep and a comparison each hold.

use std::path::Path;

use super::{Page, Section, command_line};
use crate::analysis::compare::{Comparison, Side};
use crate::analysis::sweep::SweepSummary;
use crate::analysis::{Summary, Window};
use crate::base::error::Result;
use crate::base::text::{counted, grouped};
use crate::records::{Run, Status};
use crate::report::format::{UNKNOWN, figure, figure_or, percent};
use crate::report::table::{Table, statistics_cells, table};
use crate::report::{
    Export, cache, charts, comparison, findings, headline, settings, shards, sweep, terminal,
};

pub struct Html;

impl Export for Html {
    fn write(&self, path: &Path, run: &Run, summary: &Summary) -> Result<()> {
        let input = summary
            .settings
            .input_file
            .as_deref()
            .map(|path| path.trim_end_matches('/').rsplit('/').next().unwrap_or(path));
        let title = format!(
            "{} on {}",
            summary.settings.name.as_deref().or(input).unwrap_or("A run"),
            summary.settings.served_model_name
        );
        let started = summary.started_at.get(..16).unwrap_or("").replace('T', " ");
        let sections = vec![
            Section {
                title: "Prefix cache",
                notes: findings::further_findings(&summary.cache),
                charts: charts::cache(&summary.cache),
                tables: cache::tables(&summary.cache),
                is_folded: true,
            },
            Section {
                title: "Latency",
                charts: charts::distributions(run),
                tables: summary.windows.iter().map(statistics).collect(),
                is_folded: true,
                ..Section::default()
            },
            Section {
                title: "Over time",
                charts: charts::over_time(summary),
                ..Section::default()
            },
            Section {
                title: "Server metrics",
                charts: charts::server_metrics(run),
                ..Section::default()
            },
            Section {
                title: "Machines",
                tables: Vec::from_iter(shards::shards_table(summary)),
                ..Section::default()
            },
            Section {
                title: "Details",
                tables: details(summary),
                is_folded: true,
                ..Section::default()
            },
        ];
        Page {
            title,
            subtitle: format!("{started} UTC · {}", headline::server(summary)),
            is_simulated: summary.server.simulated,
            findings: run_findings(summary),
            warnings: summary.warnings.clone(),
            tiles: summary
                .windows
                .first()
                .filter(|window| window.num_requests > 0)
                .map_or(Vec::new(), |window| tiles(summary, window)),
            sections,
            command: command_line(&run.info.command),
        }
        .write(path)
    }
}

/// The terminal's headline, and the settings.
fn details(summary: &Summary) -> Vec<Table> {
    let lines =
        headline::lines(summary).into_iter().map(|(label, text)| [label.trim().into(), text]);
    let group = |(title, entries): (&str, settings::Entries)| {
        table(
            title,
            ["name", "value"],
            entries.into_iter().map(|(name, value)| [name, settings::plain(&value)]),
        )
    };
    let settings = settings::groups(&summary.settings, &summary.input).into_iter().map(group);
    [table("Summary", ["", ""], lines)].into_iter().chain(settings).collect()
}

fn run_findings(summary: &Summary) -> Vec<String> {
    let requests = &summary.requests;
    let ending = match summary.status {
        Status::Complete => None,
        Status::Interrupted => {
            Some(format!("The run was interrupted: {}.", summary.ending.message))
        }
        Status::Failed => Some(format!("The run failed: {}.", summary.ending.message)),
    };
    let outcome = match summary.failures.first() {
        None => format!("All {} succeeded.", counted(requests.sent, "request")),
        Some(commonest) => format!(
            "{} of {} failed. The commonest cause: {}",
            grouped(requests.failed),
            counted(requests.sent, "request"),
            headline::failure(commonest)
        ),
    };
    let window = summary.windows.first().filter(|window| window.num_requests > 0);
    let speed = window.and_then(|window| {
        let ttft = |name| Some(figure(window.metric("ttft_ms")?.get(name)?));
        let first = ttft("p50").zip(ttft("p90")).map_or(String::new(), |(half, most)| {
            format!(
                " Half had their first token within {half} ms, and nine in ten within {most} ms."
            )
        });
        Some(format!(
            "The server completed {} a second, with {} in flight on average.{first}",
            figure(window.requests_per_sec?),
            figure(summary.load.mean_concurrency?)
        ))
    });
    let is_check = |(label, _): &(&str, String)| {
        ["Shard", "Arrivals", "Goodput", "Verify", "SLO"].contains(label)
    };
    let checks = headline::lines(summary)
        .into_iter()
        .filter(is_check)
        .map(|(label, text)| format!("{label}: {text}."));
    let cache = window.map(|_| findings::main_findings(&summary.cache).join(" "));
    let opening = (requests.sent > 0).then(|| {
        [outcome].into_iter().chain(speed).collect::<Vec<_>>().join(if requests.failed > 0 {
            "\n"
        } else {
            " "
        })
    });
    ending.into_iter().chain(opening).chain(cache).chain(checks).collect()
}

fn tiles(summary: &Summary, window: &Window) -> Vec<[String; 3]> {
    let time = |label: &str, metric: &str| {
        let at = |name| window.metric(metric)?.get(name).map(figure);
        [
            format!("Median {label}"),
            at("p50").map_or(UNKNOWN.into(), |ms| format!("{ms} ms")),
            at("p90").map_or(String::new(), |ms| format!("p90 {ms} ms")),
        ]
    };
    let ideal = summary
        .cache
        .ideal_hit_rate
        .map_or(String::new(), |ideal| format!("{} could have", percent(ideal)));
    vec![
        [
            "Output tokens/s".into(),
            figure_or(window.output_tokens_per_sec, UNKNOWN),
            format!("{} requests/s", figure_or(window.requests_per_sec, UNKNOWN)),
        ],
        time("TTFT", "ttft_ms"),
        time("TPOT", "tpot_ms"),
        ["Cache hits".into(), summary.cache.hit_rate.map_or(UNKNOWN.into(), percent), ideal],
    ]
}

fn statistics(window: &Window) -> Table {
    let rows = Vec::from_iter(
        window
            .metrics
            .iter()
            .filter(|(_, stats)| stats.count > 0)
            .map(|(name, stats)| (*name, stats)),
    );
    (terminal::window_title(window), statistics_cells(&rows, &[]))
}

pub fn sweep_page(summary: &SweepSummary, command: &[String]) -> Page {
    let names = Vec::from_iter(
        summary.points.iter().take(1).flat_map(|row| row.values.keys().map(String::as_str)),
    );
    let runs: usize = summary.points.iter().map(|row| row.runs.len()).sum();
    Page {
        title: format!("A sweep of {}", names.join(" and ")),
        subtitle: format!(
            "{} in {}. Each has a report of its own in its folder.",
            counted(summary.points.len(), "point"),
            counted(runs, "run")
        ),
        is_simulated: summary.simulated,
        findings: sweep::findings(summary),
        warnings: summary.warnings.clone(),
        sections: vec![Section {
            title: "Points",
            charts: charts::sweep(summary),
            tables: sweep::tables(summary),
            ..Section::default()
        }],
        command: command_line(command),
        ..Page::default()
    }
}

pub fn comparison_page(result: &Comparison, sides: &[Side; 2], command: &[String]) -> Page {
    Page {
        title: "B against A".into(),
        subtitle: format!("{} against {}", result.b.path, result.a.path),
        is_simulated: result.a.simulated || result.b.simulated,
        findings: comparison::findings(result),
        warnings: result.warnings.clone(),
        sections: vec![Section {
            title: "Differences",
            charts: charts::changes(result).into_iter().chain(charts::overlaid(sides)).collect(),
            tables: comparison::tables(result),
            ..Section::default()
        }],
        command: command_line(command),
        ..Page::default()
    }
}
