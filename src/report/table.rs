//! Tables of text.

use console::style;

use super::format::figure_or;
use crate::analysis::Stats;
use crate::base::text::grouped;

/// A title, and rows of which the first is the heading.
pub type Table = (String, Vec<Vec<String>>);

pub fn table<const N: usize>(
    title: impl Into<String>,
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Table {
    (title.into(), [heading.map(String::from)].into_iter().chain(rows).map(Vec::from).collect())
}

/// `styled` is for standard output, where a terminal gets a bold heading.
pub fn statistics_table(rows: &[(&str, &Stats)], styled: bool) -> String {
    let columns = Stats::columns(rows.iter().map(|(_, stats)| *stats));
    let heading = ["", "count"].iter().chain(&columns).map(|name| name.to_string()).collect();
    let row = |(name, stats): &(&str, &Stats)| {
        let figures = columns.iter().map(|column| figure_or(stats.get(column), "-"));
        [name.to_string(), grouped(stats.count)].into_iter().chain(figures).collect()
    };
    let cells: Vec<Vec<String>> = [heading].into_iter().chain(rows.iter().map(row)).collect();
    aligned(&cells, styled)
}

/// The first row is the heading, and the first column is set to the left.
pub fn aligned(cells: &[Vec<String>], styled: bool) -> String {
    let width =
        |column: usize| cells.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..cells[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let figures =
            row.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
        format!("  {:<1$}{2}", row[0], widths[0], figures.collect::<String>()).trim_end().to_owned()
    };
    let mut lines: Vec<String> = cells.iter().map(line).collect();
    if styled {
        lines[0] = style(&lines[0]).bold().to_string();
    }
    lines.join("\n")
}
