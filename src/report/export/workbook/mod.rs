//! The Excel workbook. Text is only ever written as a string cell, so none becomes a formula.

mod chart_sheet;
mod records_sheet;
mod row_writer;
mod summary_sheet;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use rust_xlsxwriter::XlsxError;

use super::interface::Export;
use crate::analysis::Summary;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::records::Run;
use crate::report::{charts, findings};

/// A sheet has 1,048,576 rows, and the heading takes one.
const RECORDS_PER_SHEET: usize = 1_048_575;

pub struct Workbook {
    /// Whether to add the sheets of charts. Without them, it has the two sheets of vLLM's script.
    pub has_charts: bool,
}

impl Export for Workbook {
    fn write(&self, path: &Path, run: &Run, summary: &Summary) -> Result<()> {
        let cannot_write =
            |why: &str| Error::system(format!("cannot write {}: {why}", path.display()));
        // The library panics if the disk fills under its temporary files, and the summary is still
        // to be printed.
        match catch_unwind(AssertUnwindSafe(|| self.build(run, summary, RECORDS_PER_SHEET))) {
            Ok(Ok(bytes)) => files::replace(path, |writer| writer.write_all(&bytes)),
            Ok(Err(error)) => Err(cannot_write(&error.to_string())),
            Err(_panic) => Err(cannot_write("its temporary files could not be written")),
        }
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
        summary_sheet::fill(book.add_worksheet().set_name("Summary")?, summary)?;

        if self.has_charts {
            let mut load_charts = charts::distributions(run);
            load_charts.extend(charts::over_time(summary));
            load_charts.extend(charts::server_metrics(run));
            chart_sheet::fill(book.add_worksheet().set_name("Charts")?, &[], &load_charts)?;

            let mut sentences = findings::main_findings(&summary.cache);
            sentences.extend(findings::further_findings(&summary.cache));
            let cache_charts = charts::cache(&summary.cache);
            chart_sheet::fill(book.add_worksheet().set_name("Cache")?, &sentences, &cache_charts)?;
        }

        // A run without records still gets a sheet, with only the heading.
        for index in 0..run.records.len().div_ceil(records_per_sheet).max(1) {
            let records = run.records.part(index * records_per_sheet, records_per_sheet);
            let name =
                if index == 0 { "Raw data".to_owned() } else { format!("Raw data {}", index + 1) };
            let sheet = book.add_worksheet_with_constant_memory()?.set_name(name)?;
            records_sheet::fill(sheet, records)?;
        }
        book.save_to_buffer()
    }
}

#[cfg(test)]
mod tests {
    use calamine::{Data, Reader, Xlsx};

    use super::*;
    use crate::records::Record;

    #[test]
    fn records_go_on_in_further_sheets() {
        let mut run = Run {
            records: (1..=5).map(|turn| Record { turn, ..Record::default() }).collect(),
            ..Run::default()
        };
        let summary = crate::analysis::summarize(&mut run);
        let bytes = Workbook { has_charts: false }.build(&run, &summary, 2).unwrap();
        let mut book = Xlsx::new(std::io::Cursor::new(bytes)).unwrap();
        let turns = ["Raw data", "Raw data 2", "Raw data 3"].map(|name| {
            let sheet = book.worksheet_range(name).unwrap();
            let cells: Vec<String> = sheet.rows().map(|row| Data::to_string(&row[2])).collect();
            cells.join(" ")
        });
        assert_eq!(turns, ["turn 1 2", "turn 3 4", "turn 5"]);
    }
}
