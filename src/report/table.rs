//! Tables of text.

use console::{Alignment, measure_text_width, pad_str, style};

use super::console::terminal_width;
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

/// A row for each metric. With `percentiles`, it has no others.
pub fn statistics_cells(rows: &[(&str, &Stats)], percentiles: &[f64]) -> Vec<Vec<String>> {
    let mut columns = Stats::columns(rows.iter().map(|(_, stats)| *stats));
    let is_asked = |name: &str| percentiles.iter().any(|percent| name == format!("p{percent}"));
    columns.retain(|name| percentiles.is_empty() || !name.starts_with('p') || is_asked(name));
    let heading = ["", "count"].iter().chain(&columns).map(|name| name.to_string()).collect();
    let row = |(name, stats): &(&str, &Stats)| {
        let figures = columns.iter().map(|column| figure_or(stats.get(column), "-"));
        [name.to_string(), grouped(stats.count)].into_iter().chain(figures).collect()
    };
    [heading].into_iter().chain(rows.iter().map(row)).collect()
}

/// The first row is the heading, and the first column is set to the left. `is_result` is for
/// standard output, where a terminal gets a bold heading and a table that fits it.
pub fn aligned(cells: &[Vec<String>], is_result: bool) -> String {
    let room = terminal_width().filter(|_| is_result).unwrap_or(usize::MAX);
    let width =
        |column: usize| cells.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..cells[0].len()).map(width).collect();
    // Columns that don't fit go on in another block, under the same first column.
    let (mut blocks, mut used) = (Vec::<Vec<usize>>::new(), usize::MAX);
    for column in 1..widths.len() {
        used = used.saturating_add(2 + widths[column]);
        if blocks.is_empty() || used > room {
            blocks.push(Vec::new());
            used = 2 + widths[0] + 2 + widths[column];
        }
        blocks.last_mut().into_iter().for_each(|block| block.push(column));
    }
    let block = |columns: &Vec<usize>| {
        let line = |(number, row): (usize, &Vec<String>)| {
            let figures = columns.iter().map(|&column| {
                format!("  {}", pad_str(&row[column], widths[column], Alignment::Right, None))
            });
            let line = format!(
                "  {}{}",
                pad_str(&row[0], widths[0], Alignment::Left, None),
                String::from_iter(figures)
            );
            if number == 0 && is_result {
                style(line.trim_end()).bold().to_string()
            } else {
                line.trim_end().to_owned()
            }
        };
        Vec::from_iter(cells.iter().enumerate().map(line)).join("\n")
    };
    Vec::from_iter(blocks.iter().map(block)).join("\n\n")
}
