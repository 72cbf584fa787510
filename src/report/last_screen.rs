//! The lines that a terminal is left with. They are the answer, so they must fit on one screen.

use std::collections::BTreeSet;
use std::path::PathBuf;

use console::{measure_text_width, truncate_str};

use super::console::TerminalSize;
use super::headline::SIMULATED;
use super::layout::{self, LABEL_WIDTH};
use super::line::{LabelledLine, Tone};
use super::overview::Overview;
use crate::base::error::Error;
use crate::base::text::{counted, printable};
use crate::base::warning::Warning;
use crate::records::REPORT_FILE;

/// The shell's next prompt takes a row, and a blank one sets the screen apart from the tables.
const SPARE_ROWS: usize = 2;
const MOST_WARNINGS: usize = 4;
/// Only the verdict on many runs or searches is longer, and their tables are above it.
const VERDICT_ROWS: usize = 6;

pub struct LastScreen<'a> {
    pub overview: &'a Overview,
    /// A run's main figures. Those of a sweep or a comparison are in the table above the screen.
    pub figures: Vec<LabelledLine>,
    /// The files that were written.
    pub written: &'a [PathBuf],
    /// The failures to write the others.
    pub errors: &'a [Error],
}

pub struct FittedScreen {
    pub text: String,
    /// Whether the warnings are there in full, and need not be printed elsewhere.
    pub is_whole: bool,
}

/// A labelled line, wrapped into the rows of a terminal.
struct Paragraph {
    label: &'static str,
    tone: Tone,
    rows: Vec<String>,
    /// It is not cut below this. A paragraph with 0 may be left out if all others are at their least.
    least_rows: usize,
}

impl LastScreen<'_> {
    pub fn fit(&self, size: TerminalSize) -> FittedScreen {
        let width = size.columns.saturating_sub(LABEL_WIDTH).max(1);
        let wrapped = |line: &LabelledLine| Paragraph {
            label: line.label,
            tone: line.tone,
            rows: layout::wrapped(&line.text, width),
            least_rows: usize::from(matches!(line.tone, Tone::Doubtful | Tone::Bad)),
        };
        let overview = self.overview;
        let mut paragraphs =
            vec![Paragraph { least_rows: VERDICT_ROWS, ..wrapped(&overview.verdict) }];
        paragraphs.extend(self.middle_lines().iter().map(wrapped));
        for path in self.written {
            paragraphs.push(Paragraph {
                label: if path.ends_with(REPORT_FILE) { "Report" } else { "Wrote" },
                tone: Tone::Plain,
                // The terminal wraps a long path itself, which lets it be copied in one piece.
                rows: vec![printable(&path.display().to_string())],
                least_rows: 1,
            });
        }

        let was_cut = cut_to_fit(&mut paragraphs, size.rows.saturating_sub(SPARE_ROWS), width);
        let lines: Vec<String> =
            paragraphs.iter().map(|own| layout::labelled(own.label, own.tone, &own.rows)).collect();
        FittedScreen {
            text: lines.join("\n"),
            is_whole: !was_cut && overview.warnings.len() <= MOST_WARNINGS,
        }
    }

    /// The lines between the verdict and the paths.
    fn middle_lines(&self) -> Vec<LabelledLine> {
        let overview = self.overview;
        let mut lines = Vec::new();
        if overview.is_simulated {
            lines.push(LabelledLine::new("Note", SIMULATED.into()).with_tone(Tone::Doubtful));
        }
        let mut tested = vec![overview.title.as_str()];
        for line in overview.tested.iter().filter(|line| line.label == "Load") {
            tested.push(&line.text);
        }
        lines.push(LabelledLine::new("Tested", tested.join("; ")));
        lines.extend(self.figures.iter().cloned());
        lines.extend(overview.findings.iter().cloned());
        lines.extend(warning_lines(&overview.warnings));
        for error in self.errors {
            lines.push(LabelledLine::new("Error", error.message.clone()).with_tone(Tone::Bad));
        }
        lines
    }
}

fn warning_lines(warnings: &[Warning]) -> Vec<LabelledLine> {
    let (shown, others) = warnings.split_at(warnings.len().min(MOST_WARNINGS));
    let mut lines = Vec::new();
    for Warning { code, message } in shown {
        let text = format!("{message} ({code})");
        lines.push(LabelledLine::new("Warning", text).with_tone(Tone::Doubtful));
    }
    if !others.is_empty() {
        let codes: BTreeSet<&str> = others.iter().map(|warning| warning.code.into()).collect();
        let text = format!(
            "and {} above: {}",
            counted(others.len(), "more warning"),
            Vec::from_iter(codes).join(", ")
        );
        lines.push(LabelledLine::continued(text).with_tone(Tone::Doubtful));
    }
    lines
}

/// Takes rows off the longest paragraphs until all fit, and then leaves out the last that are no bad
/// news. Returns whether anything was lost.
fn cut_to_fit(paragraphs: &mut Vec<Paragraph>, most_rows: usize, width: usize) -> bool {
    let columns = LABEL_WIDTH + width;
    let rows_taken = |row: &String| (LABEL_WIDTH + measure_text_width(row)).div_ceil(columns);
    let mut was_cut = false;
    while paragraphs.iter().flat_map(|own| &own.rows).map(rows_taken).sum::<usize>() > most_rows {
        let cuttable = paragraphs.iter_mut().filter(|own| own.rows.len() > own.least_rows.max(1));
        if let Some(longest) = cuttable.max_by_key(|own| own.rows.len()) {
            longest.rows.pop();
            if let Some(last) = longest.rows.last_mut() {
                *last = truncate_str(&format!("{last} …"), width, "…").into_owned();
            }
        } else if let Some(index) = paragraphs.iter().rposition(|own| own.least_rows == 0) {
            paragraphs.remove(index);
        } else {
            break;
        }
        was_cut = true;
    }
    was_cut
}
