//! The page of a comparison.

use super::page::{Page, PageSection, command_line};
use crate::analysis::compare::{Comparisons, Side};
use crate::report::table::Naming;
use crate::report::{Overview, charts, comparison_tables};

pub fn comparison_page<'a>(
    overview: &'a Overview,
    comparisons: &Comparisons,
    sides: &[Side],
    command: &[String],
) -> Page<'a> {
    Page {
        overview,
        subtitle: "A comparison of the requests that the runs have in common".into(),
        main_chart: charts::changes(comparisons),
        sections: vec![
            PageSection {
                title: "Differences",
                tables: comparison_tables(comparisons, Naming::Words),
                ..PageSection::default()
            },
            PageSection {
                title: "Times and caches",
                charts: charts::side_by_side(sides),
                ..PageSection::default()
            },
        ],
        command: command_line(command),
    }
}
