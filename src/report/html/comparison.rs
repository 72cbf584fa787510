//! The page of a comparison.

use super::page::{Page, PageSection, command_line};
use crate::analysis::compare::{Comparison, Side};
use crate::report::{charts, comparison};

pub fn comparison_page(result: &Comparison, sides: &[Side; 2], command: &[String]) -> Page {
    let mut charts = charts::cumulative_distributions(sides);
    if let Some(changes) = charts::changes(result) {
        charts.insert(0, changes);
    }
    Page {
        title: "B against A".into(),
        subtitle: format!("{} against {}", result.b.path, result.a.path),
        is_simulated: result.a.simulated || result.b.simulated,
        findings: comparison::findings(result),
        warnings: result.warnings.clone(),
        tiles: Vec::new(),
        sections: vec![PageSection {
            title: "Differences",
            charts,
            tables: comparison::tables(result),
            ..PageSection::default()
        }],
        command: command_line(command),
    }
}
