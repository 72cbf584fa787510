//! Fitting text and tables to the terminal, with control characters escaped.

use console::style;

use super::console::{terminal_width, wrap};
use super::headline::SIMULATED;
use super::table::Table;
use crate::base::text::printable;

const MOST_PARAGRAPH_COLUMNS: usize = 100;
/// What `wrap` puts before each line.
const WRAP_INDENT: &str = "  ";

pub fn paragraph_width() -> usize {
    match terminal_width() {
        Some(columns) => columns.min(MOST_PARAGRAPH_COLUMNS),
        None => MOST_PARAGRAPH_COLUMNS,
    }
}

/// Wraps the text into indented lines.
pub fn paragraph(text: &str) -> String {
    wrap(printable(text).split(' '), " ", paragraph_width())
}

/// Wraps text that starts `indent` columns in, so that it fits the terminal. Without a terminal,
/// the text stays on one line, for `grep`.
pub fn fitted(text: &str, indent: usize) -> String {
    let text = printable(text);
    let Some(columns) = terminal_width() else { return text };
    let width = (columns + WRAP_INDENT.len()).saturating_sub(indent);
    let wrapped = wrap(text.split(' '), " ", width);
    let lines: Vec<&str> =
        wrapped.lines().map(|line| line.strip_prefix(WRAP_INDENT).unwrap_or(line)).collect();
    lines.join(&format!("\n{:indent$}", ""))
}

/// Starts each sentence on a line of its own.
pub fn sentence_list(sentences: &[String]) -> String {
    let lines: Vec<String> = sentences.iter().map(|sentence| fitted(sentence, 0)).collect();
    lines.join("\n")
}

/// Lays the table out under its title.
pub fn titled_table(mut table: Table) -> String {
    for cell in table.heading.iter_mut().chain(table.rows.iter_mut().flatten()) {
        *cell = printable(cell);
    }
    format!("{}\n{}", style(fitted(&table.title, 0)).bold(), table.aligned(true))
}

pub fn simulated_notice() -> String {
    style(fitted(SIMULATED, 0)).yellow().to_string()
}
