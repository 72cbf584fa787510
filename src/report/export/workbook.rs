//! The Excel workbook. Text is only ever written as a string cell, so none becomes a formula.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use rust_xlsxwriter::{Format, FormatAlign, FormatBorder, Worksheet, XlsxError};
use serde_json::{Value, json};

use super::columns::{self, Cell};
use super::{Export, workbook_charts};
use crate::analysis::{Stats, Summary, Window};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::records::{Record, Run};
use crate::report::{charts, findings, headline, settings};

const RECORDS_PER_SHEET: usize = 1_048_575;
/// A cell holds 32,767 UTF-16 units, and a character may take two.
const MOST_CELL_CHARS: usize = 16_000;

pub struct Workbook {
    /// Without, it has the two sheets of vLLM's script.
    pub has_charts: bool,
}

impl Export for Workbook {
    fn write(&self, path: &Path, run: &Run, summary: &Summary) -> Result<()> {
        // The library panics if the disk fills under its temporary files, and the summary is still to be printed.
        let built = catch_unwind(AssertUnwindSafe(|| {
            self.build(run, summary, RECORDS_PER_SHEET).map_err(|error| error.to_string())
        }));
        let bytes = built
            .unwrap_or_else(|_| Err("its temporary files could not be written".into()))
            .map_err(|why| Error::system(format!("cannot write {}: {why}", path.display())))?;
        files::replace(path, |writer| writer.write_all(&bytes))
    }
}

impl Workbook {
    fn build(
        &self,
        run: &Run,
        summary: &Summary,
        records_per_sheet: usize,
    ) -> std::result::Result<Vec<u8>, XlsxError> {
        let mut book = rust_xlsxwriter::Workbook::new();
        Sheet::new(book.add_worksheet().set_name("Summary")?).summary(summary)?;
        if self.has_charts {
            let load = [
                charts::distributions(run),
                charts::over_time(summary),
                charts::server_metrics(run),
            ]
            .concat();
            workbook_charts::fill(book.add_worksheet().set_name("Charts")?, &[], &load)?;
            let sentences = [
                findings::main_findings(&summary.cache),
                findings::further_findings(&summary.cache),
            ]
            .concat();
            workbook_charts::fill(
                book.add_worksheet().set_name("Cache")?,
                &sentences,
                &charts::cache(&summary.cache),
            )?;
        }
        for page in 0..run.records.len().div_ceil(records_per_sheet).max(1) {
            let name =
                if page == 0 { "Raw data".to_owned() } else { format!("Raw data {}", page + 1) };
            let records = run.records.iter().skip(page * records_per_sheet).take(records_per_sheet);
            Sheet::new(book.add_worksheet_with_constant_memory()?.set_name(name)?)
                .records(records)?;
        }
        book.save_to_buffer()
    }
}

pub(super) fn heading_format() -> Format {
    Format::new().set_bold().set_border_bottom(FormatBorder::Thin)
}

/// Writes rows from the top down.
struct Sheet<'a> {
    sheet: &'a mut Worksheet,
    row: u32,
}

type Written = std::result::Result<(), XlsxError>;

impl<'a> Sheet<'a> {
    fn new(sheet: &'a mut Worksheet) -> Self {
        Self { sheet, row: 0 }
    }

    fn summary(&mut self, summary: &Summary) -> Written {
        self.sheet.set_landscape().set_print_fit_to_pages(1, 0);
        self.sheet.set_column_width(0, 38)?.set_column_range_width(1, 12, 12)?;
        let left = Format::new().set_align(FormatAlign::Left);
        self.heading(["convbench"])?;
        if summary.server.simulated {
            self.row([json!(headline::SIMULATED)], &left)?;
        }
        let opening =
            [("Started", summary.started_at.clone()), ("Server", headline::server(summary))];
        let warnings = summary
            .warnings
            .iter()
            .map(|warning| ("", format!("{}: {}", warning.code, warning.message)));
        for (label, text) in opening.into_iter().chain(headline::lines(summary)).chain(warnings) {
            self.row([json!(label), json!(text)], &left)?;
        }
        summary.windows.iter().try_for_each(|window| self.window(window))?;
        for (title, entries) in settings::groups(&summary.settings, &summary.input) {
            self.row += 1;
            self.heading([title])?;
            entries
                .into_iter()
                .try_for_each(|(key, value)| self.row([json!(key), value], &left))?;
        }
        Ok(())
    }

    fn window(&mut self, window: &Window) -> Written {
        let (whole, decimal) =
            (Format::new().set_num_format("#,##0"), Format::new().set_num_format("#,##0.000"));
        self.row += 1;
        self.heading([format!("Warm-up share {}%", window.warmup_percent).as_str()])?;
        let rates = [
            ("runtime_sec", window.runtime_sec),
            ("requests_per_sec", window.requests_per_sec),
            ("output_tokens_per_sec", window.output_tokens_per_sec),
            ("input_tokens_per_sec", window.input_tokens_per_sec),
            ("hit_rate", window.hit_rate),
            ("uncached_tokens_per_sec", window.uncached_tokens_per_sec),
            ("cached_tokens_per_sec", window.cached_tokens_per_sec),
            ("weighted_tokens_per_sec", window.weighted_tokens_per_sec),
            ("goodput_per_sec", window.goodput_per_sec),
        ];
        rates
            .into_iter()
            .try_for_each(|(name, value)| self.row([json!(name), json!(value)], &decimal))?;

        let columns = Stats::columns(window.metrics.iter().map(|(_, stats)| stats));
        let titles = [Value::Null, json!("count")]
            .into_iter()
            .chain(columns.iter().map(|&name| json!(name)));
        self.sheet.write_string_with_format(self.row, 0, "metric", &heading_format())?;
        self.row(titles, &heading_format().set_align(FormatAlign::Right))?;
        for (name, stats) in &window.metrics {
            let figures = columns.iter().map(|column| json!(stats.get(column)));
            self.row([json!(name), Value::Null].into_iter().chain(figures), &decimal)?;
            self.sheet.write_number_with_format(self.row - 1, 1, stats.count as f64, &whole)?;
        }
        Ok(())
    }

    fn records<'r>(&mut self, mut records: impl Iterator<Item = &'r Record>) -> Written {
        let columns = columns::all();
        for (column, place) in columns.iter().zip(0..) {
            self.sheet.set_column_width(place, (column.name.len() as f64 + 4.0).max(12.0))?;
        }
        self.sheet.set_freeze_panes(1, 1)?;
        self.heading(columns.iter().map(|column| column.name))?;
        let plain = Format::new();
        let value = |cell| match cell {
            Cell::Unknown => Value::Null,
            Cell::Whole(number) => number.into(),
            Cell::Real(number) => number.into(),
            Cell::Text(text) => text.into(),
        };
        records.try_for_each(|record| {
            self.row(columns.iter().map(|column| value((column.read)(record))), &plain)
        })?;
        self.sheet.autofilter(0, 0, self.row - 1, columns.len() as u16 - 1).map(drop)
    }

    fn heading<'t>(&mut self, titles: impl IntoIterator<Item = &'t str>) -> Written {
        self.row(titles.into_iter().map(Value::from), &heading_format())
    }

    /// Unknown values leave their cells empty.
    fn row(&mut self, values: impl IntoIterator<Item = Value>, format: &Format) -> Written {
        for (value, column) in values.into_iter().zip(0..).filter(|(value, _)| !value.is_null()) {
            match value.as_f64() {
                Some(number) => {
                    self.sheet.write_number_with_format(self.row, column, number, format)?
                }
                None => {
                    let text: String =
                        settings::plain(&value).chars().take(MOST_CELL_CHARS).collect();
                    self.sheet.write_string_with_format(self.row, column, text, format)?
                }
            };
        }
        self.row += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use calamine::{Data, Reader, Xlsx};

    use super::*;

    #[test]
    fn records_go_on_in_further_sheets() {
        let mut run = Run {
            records: (1..=5).map(|turn| Record { turn, ..Record::default() }).collect(),
            ..Run::default()
        };
        let summary = crate::analysis::summarize(&mut run);
        let mut book = Xlsx::new(std::io::Cursor::new(
            Workbook { has_charts: false }.build(&run, &summary, 2).unwrap(),
        ))
        .unwrap();
        let turns = ["Raw data", "Raw data 2", "Raw data 3"].map(|name| {
            Vec::from_iter(
                book.worksheet_range(name).unwrap().rows().map(|row| Data::to_string(&row[2])),
            )
            .join(" ")
        });
        assert_eq!(turns, ["turn 1 2", "turn 3 4", "turn 5"]);
    }
}
