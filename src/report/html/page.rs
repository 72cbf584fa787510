//! What any report's page is made of, and how it is written.

use std::io::Write;
use std::path::Path;

use base64::Engine;
use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::report::Overview;
use crate::report::charts::Chart;
use crate::report::headline::SIMULATED;
use crate::report::table::Table;

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// The charting library, as `build.rs` packed it.
const PLOTLY_GZIP: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plotly.js.gz"));

#[derive(Serialize)]
pub struct Page<'a> {
    pub(super) overview: &'a Overview,
    pub(super) subtitle: String,
    /// The one chart that shows the overview's answer.
    pub(super) main_chart: Option<Chart>,
    pub(super) sections: Vec<PageSection>,
    /// The command line that repeats the work, or else empty.
    pub(super) command: String,
}

/// A part of the page under a heading. It is left out if it has neither charts nor tables.
#[derive(Default, Serialize)]
pub struct PageSection {
    pub title: &'static str,
    pub notes: Vec<String>,
    pub charts: Vec<Chart>,
    pub tables: Vec<Table>,
    /// Whether the tables start closed, as they do where they only repeat the charts.
    pub is_folded: bool,
}

impl Page<'_> {
    /// Writes the page. Every value goes through the template's escaping, and a chart's data is
    /// read back from an attribute. So nothing from a dataset or a server is ever markup or code.
    pub fn write(mut self, path: &Path) -> Result<()> {
        self.sections.retain(|section| !section.charts.is_empty() || !section.tables.is_empty());
        let mut environment = Environment::new();
        environment.add_filter("json", |value: minijinja::Value| {
            serde_json::to_string(&value).unwrap_or_default()
        });
        let context = serde_json::json!({
            "page": self,
            "simulated": SIMULATED,
            "version": env!("CARGO_PKG_VERSION"),
            "style": STYLE,
            "script": SCRIPT,
            "library": base64::engine::general_purpose::STANDARD.encode(PLOTLY_GZIP),
        });
        let html = environment
            .render_named_str("page.html", TEMPLATE, Serde(context))
            .map_err(|error| Error::system(format!("cannot make {}: {error}", path.display())))?;
        files::replace(path, |writer| writer.write_all(html.as_bytes()))
    }
}

/// Writes convbench's arguments as they would be typed into a shell. With none, it is empty.
pub fn command_line(arguments: &[String]) -> String {
    if arguments.is_empty() {
        return String::new();
    }
    let words: Vec<String> = arguments.iter().map(|word| shell_quoted(word)).collect();
    format!("convbench {}", words.join(" "))
}

fn shell_quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=,@%+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
