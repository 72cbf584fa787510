//! The whole summary as text: the headline, the settings, a table for each window, and the cache.

use console::style;

use super::format::{UNKNOWN, figure_or};
use super::line::LabelledLine;
use super::overview::Overview;
use super::table::{Table, statistics_table};
use super::{cache, console as out, course, findings, headline, layout, settings, shards};
use crate::analysis::{Cache, ITL, Summary, Window};
use crate::base::error::{Error, Result};
use crate::base::text::{counted, excerpt, printable};
use crate::records::{InputInfo, Settings};

/// The rows of a window's table. `summary.json` and the workbook hold more metrics.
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
const MOST_SETTING_CHARS: usize = 200;

pub fn print_json(result: &impl serde::Serialize) -> Result<()> {
    let json =
        serde_json::to_string_pretty(result).map_err(|error| Error::system(error.to_string()))?;
    out::result(&json)
}

/// Everything that the summary has to say. It ends with the overview's verdict, if one is given.
pub fn full_summary(summary: &Summary, overview: Option<&Overview>) -> String {
    let mut sections = Vec::new();
    if summary.server.simulated {
        sections.push(layout::simulated_notice());
    }
    sections.push(headline_section(summary));
    sections.extend(settings_sections(&summary.settings, &summary.input));
    sections.push(statistics_tables(summary));
    if let Some(table) = shards::table(summary) {
        sections.push(layout::titled_table(table));
    }
    if !summary.cache.by_turn.is_empty() {
        sections.push(cache_section(&summary.cache, &findings::further_findings(&summary.cache)));
    }
    if let Some(overview) = overview {
        sections.push(layout::labelled_line(&overview.verdict));
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n") + "\n"
}

/// The table that users of vLLM's script know, for each window that has requests.
pub fn statistics_tables(summary: &Summary) -> String {
    let windows = summary.windows.iter().filter(|window| window.num_requests > 0);
    let mut text = tables_text(windows.map(|window| window_table(window, summary)).collect());
    if !text.is_empty() {
        let note = "approx_cached_percent is the history's share of a prompt, and not what hit.";
        text += &format!("\n{}", layout::paragraph(note));
    }
    text
}

pub fn tables_text(tables: Vec<Table>) -> String {
    let blocks: Vec<String> = tables.into_iter().map(layout::titled_table).collect();
    blocks.join("\n\n")
}

/// The tables of a sweep or a comparison, and then its overview, with nothing cut to fit a screen.
pub fn overview_text(overview: &Overview, tables: Vec<Table>) -> String {
    let mut sections = Vec::new();
    if overview.is_simulated {
        sections.push(layout::simulated_notice());
    }
    sections.push(tables_text(tables));
    let lines = [&overview.verdict].into_iter().chain(&overview.tested).chain(&overview.findings);
    sections.push(layout::labelled_lines(lines));
    sections.join("\n\n")
}

fn headline_section(summary: &Summary) -> String {
    let mut lines = course::departures(summary);
    lines.push(LabelledLine::new("Server", headline::server(summary)));
    lines.extend(headline::lines(summary));
    layout::labelled_lines(&lines)
}

pub(super) fn settings_sections(settings: &Settings, input: &InputInfo) -> Vec<String> {
    let mut sections = Vec::new();
    for group in settings::groups(settings, input) {
        let mut items = Vec::new();
        for (name, value) in &group.entries {
            let value = excerpt(&settings::plain(value), MOST_SETTING_CHARS);
            items.push(printable(&format!("{name}={value}")));
        }
        let lines = out::wrap(items, "  ", layout::paragraph_width());
        sections.push(format!("{}\n{lines}", style(group.title).bold()));
    }
    sections
}

fn window_table(window: &Window, summary: &Summary) -> Table {
    let mut metrics = Vec::new();
    for name in METRICS_SHOWN {
        if let Some(stats) = window.metric(name) {
            metrics.push((name, stats));
        }
    }
    statistics_table(window_title(window, summary), &metrics, &summary.settings.percentiles)
}

pub(super) fn window_title(window: &Window, summary: &Summary) -> String {
    let totals = format!(
        "{} in {} s, {} requests/s",
        counted(window.num_requests, "request"),
        figure_or(window.runtime_sec, UNKNOWN),
        figure_or(window.requests_per_sec, UNKNOWN),
    );
    let percent = window.warmup_percent;
    let is_part = summary.steady.is_some_and(|steady| steady.part.is_some());
    if percent == 0.0 && is_part {
        format!("The measured part: {totals} ({ITL} covers the whole run)")
    } else if percent == 0.0 {
        format!("All requests: {totals}")
    } else {
        format!("Without the first {percent}%: {totals} ({ITL} covers the whole run)")
    }
}

pub(super) fn cache_section(cache: &Cache, findings: &[String]) -> String {
    let paragraphs: Vec<String> =
        findings.iter().map(|finding| layout::paragraph(finding)).collect();
    let mut parts = vec![format!("{}\n{}", style("Prefix cache").bold(), paragraphs.join("\n"))];
    for table in cache::tables(cache) {
        parts.push(layout::titled_table(table));
    }
    parts.join("\n\n")
}
