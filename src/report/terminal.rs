//! The summary in a terminal: the headline, the settings, a table for each window, and the cache.

use console::style;

use super::format::{UNKNOWN, figure_or};
use super::headline::{self, LabelledLine, Tone};
use super::table::{Table, statistics_table};
use super::{cache, console as out, course, findings, layout, settings, shards};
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
const LABEL_WIDTH: usize = 12;
const MOST_SETTING_CHARS: usize = 200;

pub fn print_json(result: &impl serde::Serialize) -> Result<()> {
    let json =
        serde_json::to_string_pretty(result).map_err(|error| Error::system(error.to_string()))?;
    out::result(&json)
}

pub fn print_tables(summary: &Summary) -> Result<()> {
    let mut sections = Vec::new();
    if summary.server.simulated {
        sections.push(layout::simulated_notice());
    }
    sections.push(headline_section(summary));
    sections.extend(settings_sections(&summary.settings, &summary.input));
    for window in &summary.windows {
        if window.num_requests > 0 {
            let table = window_table(window, summary);
            sections.push(layout::titled_table(table));
        }
    }
    if let Some(table) = shards::table(summary) {
        sections.push(layout::titled_table(table));
    }
    if !summary.cache.by_turn.is_empty() {
        sections.push(cache_section(&summary.cache, &findings::further_findings(&summary.cache)));
    }
    out::result(&(sections.join("\n\n") + "\n"))
}

fn headline_section(summary: &Summary) -> String {
    let mut lines: Vec<String> = course::departures(summary).iter().map(styled_line).collect();
    lines.push(styled_line(&LabelledLine::new("Server", headline::server(summary))));
    for line in headline::lines(summary) {
        lines.push(styled_line(&line));
    }
    lines.join("\n")
}

fn styled_line(line: &LabelledLine) -> String {
    let bold = style(format!("{:<LABEL_WIDTH$}", line.label)).bold();
    let label = match line.tone {
        Tone::Plain => bold,
        Tone::Doubtful => bold.yellow(),
        Tone::Bad => bold.red(),
    };
    format!("{label}{}", layout::fitted(&line.text, LABEL_WIDTH))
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
