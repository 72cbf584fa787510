//! Fitting text and tables to the terminal, with control characters escaped.

use console::{StyledObject, style};

use super::console::{MOST_PARAGRAPH_COLUMNS, terminal_width, wrap};
use super::headline::SIMULATED;
use super::line::{LabelledLine, Tone};
use super::table::Table;
use crate::base::text::printable;

pub const LABEL_WIDTH: usize = 12;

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
    fitted_rows(text, indent).join(&format!("\n{:indent$}", ""))
}

fn fitted_rows(text: &str, indent: usize) -> Vec<String> {
    match terminal_width() {
        Some(columns) => wrapped(text, columns.saturating_sub(indent)),
        None => printable(text).split('\n').map(String::from).collect(),
    }
}

/// Wraps the text between words only, so that a path or a flag can be copied whole.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&printable(text), options).into_iter().map(String::from).collect()
}

/// Lays the line out with its label in a column of its own.
pub fn labelled_line(line: &LabelledLine) -> String {
    labelled(line.label, line.tone, &fitted_rows(&line.text, LABEL_WIDTH))
}

pub fn labelled_lines<'a>(lines: impl IntoIterator<Item = &'a LabelledLine>) -> String {
    let texts: Vec<String> = lines.into_iter().map(labelled_line).collect();
    texts.join("\n")
}

pub fn labelled(label: &str, tone: Tone, rows: &[String]) -> String {
    format!("{}{}", styled_label(label, tone), rows.join(&format!("\n{:LABEL_WIDTH$}", "")))
}

pub fn styled_label(label: &str, tone: Tone) -> StyledObject<String> {
    let bold = style(format!("{label:<LABEL_WIDTH$}")).bold();
    match tone {
        Tone::Plain => bold,
        Tone::Good => bold.green(),
        Tone::Doubtful => bold.yellow(),
        Tone::Bad => bold.red(),
    }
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
