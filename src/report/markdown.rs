//! `--markdown`: an overview for a pull request or a CI summary, in GitHub's flavour.

use std::io::Write;
use std::path::Path;

use super::export::Export;
use super::headline::SIMULATED;
use super::overview::Overview;
use super::table::Table;
use crate::analysis::Summary;
use crate::base::error::Result;
use crate::base::files;
use crate::base::text::printable;
use crate::records::Run;

/// These would start markup, a link, a formula or a table's next cell.
const SPECIAL: &str = "\\`*_[]<>|&~#$";
/// GitHub finds a mention or a reference even after a backslash, but not across this character.
const WORD_JOINER: char = '\u{2060}';

/// The Markdown of one run.
pub struct Markdown;

impl Export for Markdown {
    fn write(&self, path: &Path, _: &Run, summary: &Summary) -> Result<()> {
        write_markdown(path, &Overview::of_run(summary), &[])
    }
}

pub fn write_markdown(path: &Path, overview: &Overview, tables: &[Table]) -> Result<()> {
    files::replace(path, |writer| writeln!(writer, "{}", blocks(overview, tables).join("\n\n")))
}

fn blocks(overview: &Overview, tables: &[Table]) -> Vec<String> {
    let verdict = &overview.verdict;
    let mut blocks = vec![
        format!("### {}", escaped(&overview.title)),
        format!("**{}.** {}", verdict.label, escaped(&verdict.text)),
    ];
    if overview.is_simulated {
        blocks.push(format!("> {SIMULATED}"));
    }
    // The first table has the main figures, and only a run has none.
    if let Some(first) = tables.first() {
        let repeats_title = first.title == overview.title;
        blocks.push(if repeats_title { table_block(first) } else { titled_block(first) });
    } else if !overview.tiles.is_empty() {
        let mut main_figures = Table::new("", ["figure", "value", ""]);
        for tile in &overview.tiles {
            main_figures.rows.push(vec![
                tile.label.clone(),
                tile.figure.clone(),
                tile.remark.clone(),
            ]);
        }
        blocks.push(table_block(&main_figures));
    }

    let mut items = Vec::new();
    for line in overview.tested.iter().chain(&overview.findings) {
        items.push(match line.label {
            "" => format!("  - {}", escaped(&line.text)),
            label => format!("- **{label}:** {}", escaped(&line.text)),
        });
    }
    for warning in &overview.warnings {
        items.push(format!("- **Warning** (`{}`): {}", warning.code, escaped(&warning.message)));
    }
    blocks.push(items.join("\n"));

    if tables.len() > 1 {
        // Folded, they leave a pull request with the answer and its main figures.
        blocks.push("<details><summary>More tables</summary>".into());
        blocks.extend(tables[1..].iter().map(titled_block));
        blocks.push("</details>".into());
    }
    blocks
}

fn titled_block(table: &Table) -> String {
    format!("#### {}\n\n{}", escaped(&table.title), table_block(table))
}

fn table_block(table: &Table) -> String {
    let row = |cells: &[String]| {
        let cells: Vec<String> = cells.iter().map(|cell| escaped(cell)).collect();
        format!("| {} |", cells.join(" | "))
    };
    let alignment = format!("|---|{}", "--:|".repeat(table.heading.len() - 1));
    let mut lines = vec![row(&table.heading), alignment];
    lines.extend(table.rows.iter().map(|cells| row(cells)));
    lines.join("\n")
}

/// Puts the text on one line, where nothing from a dataset or a server is markup.
fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for character in printable(text).chars() {
        if SPECIAL.contains(character) {
            safe.push('\\');
        }
        safe.push(if character.is_whitespace() { ' ' } else { character });
        if matches!(character, '@' | '#') {
            safe.push(WORD_JOINER);
        }
    }
    safe
}
