//! The summary in a terminal: the headline, the settings, a table for each window, and the cache.

use console::style;

use super::format::{UNKNOWN, figure_or};
use super::table::{Table, aligned, statistics_cells};
use super::{cache, console as out, findings, headline, settings};
use crate::analysis::{Cache, ITL, Summary, Window};
use crate::base::error::{Error, Result};
use crate::base::text::{counted, excerpt, printable};
use crate::records::{InputInfo, Settings};

/// `summary.json` and the workbook hold more.
const METRICS_SHOWN: [&str; 13] = [
    "ttft_ms",
    "ttft_from_due_ms",
    "tpot_ms",
    ITL,
    "latency_ms",
    "input_num_turns",
    "input_num_tokens",
    "output_num_tokens",
    "output_num_chunks",
    "cached_tokens",
    "approx_cached_percent",
    "send_lag_ms",
    "time_between_user_turns_sec",
];

pub fn print_json(result: &impl serde::Serialize) -> Result<()> {
    out::result(
        &serde_json::to_string_pretty(result).map_err(|error| Error::system(error.to_string()))?,
    )
}

pub fn print_tables(summary: &Summary) -> Result<()> {
    let mut sections = vec![opening(summary)];
    sections.extend(settings_sections(&summary.settings, &summary.input));
    sections.extend(
        summary
            .windows
            .iter()
            .filter(|window| window.num_requests > 0)
            .map(|window| window_table(window, &summary.settings.percentiles)),
    );
    sections.extend(super::shards::shards_table(summary).map(titled));
    if !summary.cache.by_turn.is_empty() {
        sections.push(cache_section(&summary.cache, findings::further_findings(&summary.cache)));
    }
    out::result(&(sections.join("\n\n") + "\n"))
}

pub(super) fn settings_sections(settings: &Settings, input: &InputInfo) -> Vec<String> {
    let section = |(title, entries): (&str, settings::Entries)| {
        let items = entries.iter().map(|(key, value)| {
            printable(&format!("{key}={}", excerpt(&settings::plain(value), 200)))
        });
        format!("{}\n{}", style(title).bold(), out::wrap(items, "  ", width()))
    };
    settings::groups(settings, input).into_iter().map(section).collect()
}

fn width() -> usize {
    out::terminal_width().map_or(100, |columns| columns.min(100))
}

pub(super) fn paragraph(text: &str) -> String {
    out::wrap(printable(text).split(' '), " ", width())
}

pub(super) fn cache_section(cache: &Cache, findings: Vec<String>) -> String {
    let findings: Vec<String> = findings.iter().map(|finding| paragraph(finding)).collect();
    let opening = format!("{}\n{}", style("Prefix cache").bold(), findings.join("\n"));
    Vec::from_iter([opening].into_iter().chain(cache::tables(cache).into_iter().map(titled)))
        .join("\n\n")
}

pub(super) fn titled((title, mut rows): Table) -> String {
    rows.iter_mut().flatten().for_each(|cell| *cell = printable(cell));
    format!("{}\n{}", style(fitted(&title, 0)).bold(), aligned(&rows, true))
}

fn opening(summary: &Summary) -> String {
    let lines = [("Server", headline::server(summary))].into_iter().chain(headline::lines(summary));
    let labelled = lines.map(|(label, text)| {
        let styled = style(format!("{label:<12}")).bold();
        let styled = match label {
            "Failed" | "Interrupted" => styled.red(),
            "SLO" if text.starts_with("FAIL") => styled.red(),
            "Warnings" => styled.yellow(),
            _ => styled,
        };
        format!("{styled}{}", fitted(&text, 12))
    });
    let simulated = simulated_notice(summary.server.simulated).map(|notice| notice + "\n");
    simulated.into_iter().chain(labelled).collect::<Vec<_>>().join("\n")
}

pub(super) fn window_title(window: &Window) -> String {
    let (title, remark) = match window.warmup_percent {
        0.0 => ("All requests".to_owned(), String::new()),
        percent => {
            (format!("Without the first {percent}%"), format!(" ({ITL} covers the whole run)"))
        }
    };
    format!(
        "{title}: {} in {} s, {} requests/s{remark}",
        counted(window.num_requests, "request"),
        figure_or(window.runtime_sec, UNKNOWN),
        figure_or(window.requests_per_sec, UNKNOWN),
    )
}

fn window_table(window: &Window, percentiles: &[f64]) -> String {
    let rows: Vec<_> =
        METRICS_SHOWN.iter().filter_map(|&name| Some((name, window.metric(name)?))).collect();
    titled((window_title(window), statistics_cells(&rows, percentiles)))
}

/// Safe to print, and on a terminal wrapped to fit after an indent. Elsewhere it stays on one line, for `grep`.
pub(super) fn fitted(text: &str, indent: usize) -> String {
    let text = printable(text);
    let Some(room) = out::terminal_width() else { return text };
    // The lines come indented by two.
    let lines = out::wrap(text.split(' '), " ", (room + 2).saturating_sub(indent));
    Vec::from_iter(lines.lines().map(|line| line.strip_prefix("  ").unwrap_or(line)))
        .join(&format!("\n{:indent$}", ""))
}

pub(super) fn simulated_notice(is_simulated: bool) -> Option<String> {
    is_simulated.then(|| style(fitted(headline::SIMULATED, 0)).yellow().to_string())
}
