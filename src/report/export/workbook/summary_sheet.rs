//! The sheet with the headline, each window's statistics, and the settings.

use rust_xlsxwriter::{Format, FormatAlign, Worksheet, XlsxError};
use serde_json::{Value, json};

use super::row_writer::{RowWriter, heading_format};
use crate::analysis::{Stats, Summary, Window};
use crate::report::{course, headline, settings};

pub fn fill(sheet: &mut Worksheet, summary: &Summary) -> Result<(), XlsxError> {
    sheet.set_landscape().set_print_fit_to_pages(1, 0);
    sheet.set_column_width(0, 38)?.set_column_range_width(1, 12, 12)?;

    let mut writer = RowWriter::new(sheet);
    write_headline(&mut writer, summary)?;
    for window in &summary.windows {
        writer.skip_row();
        write_rates(&mut writer, window)?;
        write_statistics(&mut writer, window)?;
    }
    for group in settings::groups(&summary.settings, &summary.input) {
        writer.skip_row();
        writer.write_heading([group.title])?;
        for (name, value) in group.entries {
            writer.write_row([json!(name), value], &left_format())?;
        }
    }
    Ok(())
}

fn write_headline(writer: &mut RowWriter, summary: &Summary) -> Result<(), XlsxError> {
    let left = left_format();
    writer.write_heading(["convbench"])?;
    if summary.server.simulated {
        writer.write_row([json!(headline::SIMULATED)], &left)?;
    }
    writer.write_row([json!("Started"), json!(summary.started_at)], &left)?;
    writer.write_row([json!("Server"), json!(headline::server(summary))], &left)?;
    for line in course::departures(summary).into_iter().chain(headline::lines(summary)) {
        writer.write_row([json!(line.label), json!(line.text)], &left)?;
    }
    for warning in &summary.warnings {
        let text = format!("{}: {}", warning.code, warning.message);
        writer.write_row([json!(""), json!(text)], &left)?;
    }
    Ok(())
}

fn write_rates(writer: &mut RowWriter, window: &Window) -> Result<(), XlsxError> {
    let title = format!("Warm-up share {}%", window.warmup_percent);
    writer.write_heading([title.as_str()])?;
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
    for (name, value) in rates {
        writer.write_row([json!(name), json!(value)], &decimal_format())?;
    }
    Ok(())
}

/// Writes a row for each metric. A cell whose format differs from its row's is written by itself,
/// and has a null in the row.
fn write_statistics(writer: &mut RowWriter, window: &Window) -> Result<(), XlsxError> {
    let columns = Stats::columns(window.metrics.iter().map(|(_, stats)| stats));
    let mut titles = vec![Value::Null, json!("count")];
    titles.extend(columns.iter().map(|name| json!(name)));
    writer.sheet.write_string_with_format(writer.next_row, 0, "metric", &heading_format())?;
    writer.write_row(titles, &heading_format().set_align(FormatAlign::Right))?;

    let count_format = Format::new().set_num_format("#,##0");
    for (name, stats) in &window.metrics {
        let row = writer.next_row;
        let mut values = vec![json!(name), Value::Null];
        values.extend(columns.iter().map(|column| json!(stats.get(column))));
        writer.write_row(values, &decimal_format())?;
        writer.sheet.write_number_with_format(row, 1, stats.count as f64, &count_format)?;
    }
    Ok(())
}

fn left_format() -> Format {
    Format::new().set_align(FormatAlign::Left)
}

fn decimal_format() -> Format {
    Format::new().set_num_format("#,##0.000")
}
