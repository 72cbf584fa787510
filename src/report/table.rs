//! Tables of text, for the terminal and the HTML page alike.

use console::{Alignment, measure_text_width, pad_str, style};
use serde::Serialize;

use super::console::terminal_width;
use super::format::figure_or;
use crate::analysis::Stats;
use crate::base::text::grouped;

/// The space before each column, the first one included.
const GAP: &str = "  ";
/// A table that is a little too wide for a terminal gets this in place of being split.
const NARROW_GAP: &str = " ";

/// How a table names its figures and settings.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    /// As flags and files spell them, which is short enough for a terminal.
    Fields,
    /// In words and with units, for a report.
    Words,
}

#[derive(Serialize)]
pub struct Table {
    pub title: String,
    pub heading: Vec<String>,
    /// The rows under the heading. Each has as many cells as the heading.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Makes a table with no rows yet.
    pub fn new(
        title: impl Into<String>,
        heading: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let heading = heading.into_iter().map(Into::into).collect();
        Self { title: title.into(), heading, rows: Vec::new() }
    }

    /// Lays the table out without its title. The first column is set to the left, and the others
    /// to the right. If `is_for_stdout`, a terminal gets a bold heading and a table that fits it.
    pub fn aligned(&self, is_for_stdout: bool) -> String {
        let room = match terminal_width() {
            Some(columns) if is_for_stdout => columns,
            _ => usize::MAX,
        };
        let widths = self.column_widths();
        let fits = |gap| split_columns(&widths, gap, room).len() <= 1;
        let gap = if !fits(GAP) && fits(NARROW_GAP) { NARROW_GAP } else { GAP };

        let mut blocks = Vec::new();
        for columns in split_columns(&widths, gap, room) {
            let mut heading = aligned_row(&self.heading, &columns, &widths, gap);
            if is_for_stdout {
                heading = style(heading).bold().to_string();
            }
            let mut lines = vec![heading];
            for row in &self.rows {
                lines.push(aligned_row(row, &columns, &widths, gap));
            }
            blocks.push(lines.join("\n"));
        }
        blocks.join("\n\n")
    }

    fn column_widths(&self) -> Vec<usize> {
        let mut widths: Vec<usize> =
            self.heading.iter().map(|cell| measure_text_width(cell)).collect();
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = measure_text_width(cell).max(*width);
            }
        }
        widths
    }
}

/// Divides the columns after the first into blocks that each fit in `room`. Every block is
/// printed with the first column before it.
fn split_columns(widths: &[usize], gap: &str, room: usize) -> Vec<Vec<usize>> {
    let mut blocks: Vec<Vec<usize>> = Vec::new();
    let mut used = 0;
    for column in 1..widths.len() {
        let needed = gap.len() + widths[column];
        if let Some(block) = blocks.last_mut()
            && used + needed <= room
        {
            block.push(column);
            used += needed;
        } else {
            blocks.push(vec![column]);
            used = gap.len() + widths[0] + needed;
        }
    }
    blocks
}

/// Lays out the row's first cell, and then its cells in `columns`.
fn aligned_row(row: &[String], columns: &[usize], widths: &[usize], gap: &str) -> String {
    let mut line = format!("{gap}{}", pad_str(&row[0], widths[0], Alignment::Left, None));
    for &column in columns {
        line += gap;
        line += &pad_str(&row[column], widths[column], Alignment::Right, None);
    }
    line.trim_end().to_owned()
}

/// Makes a table with a row for each named metric. If any `percentiles` are given, the table
/// leaves out all other percentiles.
pub fn statistics_table(title: String, metrics: &[(&str, &Stats)], percentiles: &[f64]) -> Table {
    let mut columns = Stats::columns(metrics.iter().map(|(_, stats)| *stats));
    if !percentiles.is_empty() {
        let wanted: Vec<String> = percentiles.iter().map(|percent| format!("p{percent}")).collect();
        columns.retain(|name| !name.starts_with('p') || wanted.iter().any(|known| known == name));
    }

    let mut heading = vec!["", "count"];
    heading.extend(&columns);
    let mut table = Table::new(title, heading);
    for (name, stats) in metrics {
        let mut row = vec![name.to_string(), grouped(stats.count)];
        for column in &columns {
            row.push(figure_or(stats.get(column), "-"));
        }
        table.rows.push(row);
    }
    table
}
