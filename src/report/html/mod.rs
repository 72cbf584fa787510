//! `report.html`: one file that needs nothing else.

mod pages;

use std::io::Write;
use std::path::Path;

use base64::Engine;
use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;

pub use pages::{Html, comparison_page, sweep_page};

use super::charts::Chart;
use super::table::Table;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::warning::Warning;

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plotly.js.gz"));

#[derive(Default, Serialize)]
pub struct Page {
    title: String,
    subtitle: String,
    is_simulated: bool,
    findings: Vec<String>,
    warnings: Vec<Warning>,
    /// A label, its figure, and a remark.
    tiles: Vec<[String; 3]>,
    sections: Vec<Section>,
    command: String,
}

#[derive(Default, Serialize)]
struct Section {
    title: &'static str,
    notes: Vec<String>,
    charts: Vec<Chart>,
    tables: Vec<Table>,
    /// The tables only repeat the charts, and start closed.
    is_folded: bool,
}

impl Page {
    /// Every value goes through the template's escaping, and a chart's data is read back from an
    /// attribute. So nothing from a dataset or a server is ever markup or code.
    pub fn write(mut self, path: &Path) -> Result<()> {
        self.sections.retain(|section| !(section.charts.is_empty() && section.tables.is_empty()));
        let mut environment = Environment::new();
        environment.add_filter("json", |value: minijinja::Value| {
            serde_json::to_string(&value).unwrap_or_default()
        });
        let context = serde_json::json!({
            "page": self,
            "simulated": super::headline::SIMULATED,
            "version": env!("CARGO_PKG_VERSION"),
            "style": STYLE,
            "script": SCRIPT,
            "library": base64::engine::general_purpose::STANDARD.encode(LIBRARY),
        });
        let html = environment.render_named_str("page.html", TEMPLATE, Serde(context));
        let html = html
            .map_err(|error| Error::system(format!("cannot make {}: {error}", path.display())))?;
        files::replace(path, |writer| writer.write_all(html.as_bytes()))
    }
}

/// As a shell would need them typed.
fn command_line(arguments: &[String]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=,@%+".contains(c);
    let quoted = |word: &String| match !word.is_empty() && word.chars().all(is_plain) {
        true => format!(" {word}"),
        false => format!(" '{}'", word.replace('\'', r"'\''")),
    };
    if arguments.is_empty() {
        String::new()
    } else {
        format!("convbench{}", String::from_iter(arguments.iter().map(quoted)))
    }
}
