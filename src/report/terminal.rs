//! The summary in a terminal: the headline, the settings, a table for each window, and the cache.

use console::{Term, style};

use super::format::{UNKNOWN, figure_or};
use super::table::{Table, aligned};
use super::{cache, console as out, findings, headline, settings, statistics_table};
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
        &serde_json::to_string_pretty(result).map_err(|error| Error::broken(error.to_string()))?,
    )
}

pub fn print_tables(summary: &Summary) -> Result<()> {
    let mut sections = vec![opening(summary)];
    sections.extend(settings_sections(&summary.settings, &summary.input));
    sections
        .extend(summary.windows.iter().filter(|window| window.num_requests > 0).map(window_table));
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
    Term::stdout().size_checked().map_or(100, |(_, columns)| usize::from(columns).min(100))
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
    format!("{}\n{}", style(printable(&title)).bold(), aligned(&rows, true))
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
        format!("{styled}{}", printable(&text))
    });
    let simulated =
        summary.server.simulated.then(|| format!("{}\n", style(headline::SIMULATED).yellow()));
    simulated.into_iter().chain(labelled).collect::<Vec<_>>().join("\n")
}

fn window_table(window: &Window) -> String {
    let (title, remark) = match window.warmup_percent {
        0.0 => ("All requests".to_owned(), String::new()),
        percent => {
            (format!("Without the first {percent}%"), format!(" ({ITL} covers the whole run)"))
        }
    };
    let rows: Vec<_> =
        METRICS_SHOWN.iter().filter_map(|&name| Some((name, window.metric(name)?))).collect();
    format!(
        "{}: {} in {} s, {} requests/s{remark}\n{}",
        style(title).bold(),
        counted(window.num_requests, "request"),
        figure_or(window.runtime_sec, UNKNOWN),
        figure_or(window.requests_per_sec, UNKNOWN),
        statistics_table(&rows, true)
    )
}
