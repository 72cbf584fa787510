//! A sheet of native charts, with the numbers that they draw beside them.

use rust_xlsxwriter::{
    ChartFormat, ChartLegendPosition, ChartLine, ChartMarker, ChartMarkerType, ChartType, Format,
    Worksheet, XlsxError,
};

use super::workbook::heading_format;
use crate::report::charts::{Chart, Series, Shape};

const CHART_ROWS: u32 = 17;
/// The charts take the columns before it.
const FIRST_DATA_COLUMN: u16 = 11;
const COLOURS: [&str; 4] = ["#2F6FDE", "#E0761B", "#2E9E6B", "#9157D1"];

pub fn fill(
    sheet: &mut Worksheet,
    sentences: &[String],
    charts: &[Chart],
) -> Result<(), XlsxError> {
    sheet.set_landscape().set_print_fit_to_pages(1, 0);
    for (sentence, row) in sentences.iter().zip(0..) {
        sheet.write_string(row, 0, sentence)?;
    }
    let (top, mut column) =
        (sentences.len() as u32 + u32::from(!sentences.is_empty()), FIRST_DATA_COLUMN);
    for (chart, number) in charts.iter().zip(0..) {
        let mut native = frame(chart);
        sheet.write_string_with_format(top, column, &chart.title, &Format::new().set_bold())?;
        for (series, colour) in chart.series.iter().zip(COLOURS.into_iter().cycle()) {
            let rows = write_series(sheet, (top + 1, column), chart, series)?;
            let (name, first) = (sheet.name(), top + 2);
            let drawn = native.add_series().set_name((&*name, top + 1, column + 1));
            drawn.set_categories((&*name, first, column, top + 1 + rows, column)).set_values((
                &*name,
                first,
                column + 1,
                top + 1 + rows,
                column + 1,
            ));
            drawn.set_format(
                ChartFormat::new().set_line(ChartLine::new().set_color(colour).set_width(1.75)),
            );
            if series.shape == Shape::Points {
                drawn.set_marker(
                    ChartMarker::new()
                        .set_type(ChartMarkerType::Circle)
                        .set_size(5)
                        .set_format(rust_xlsxwriter::ChartSolidFill::new().set_color(colour)),
                );
            }
            column += 2;
        }
        column += 1;
        sheet.insert_chart(top + number * CHART_ROWS, 0, &native)?;
    }
    sheet
        .set_print_area(0, 0, top + charts.len() as u32 * CHART_ROWS, FIRST_DATA_COLUMN - 1)
        .map(drop)
}

fn frame(chart: &Chart) -> rust_xlsxwriter::Chart {
    let mut native = rust_xlsxwriter::Chart::new(ChartType::ScatterStraight);
    native.set_width(660).set_height(320).title().set_name(&chart.title);
    native.x_axis().set_name(&chart.x.title).set_num_format("General");
    native.y_axis().set_name(&chart.y.title).set_min(0).set_num_format(if chart.y.is_share {
        "0%"
    } else {
        "General"
    });
    if chart.y.is_share
        && chart.series.iter().flat_map(|series| &series.y).any(|&share| share > 0.8)
    {
        native.y_axis().set_max(1);
    }
    let mut faint = ChartLine::new();
    faint.set_color("#E2E5EA").set_width(0.75);
    native.y_axis().set_major_gridlines_line(&faint);
    native.x_axis().set_major_gridlines(false);
    let least =
        chart.series.iter().flat_map(|series| &series.x).copied().fold(f64::INFINITY, f64::min);
    if chart.x.is_log {
        native.x_axis().set_log_base(10).set_min(10f64.powf(least.log10().floor()));
    }
    match chart.series.len() {
        1 => native.legend().set_hidden(),
        _ => native.legend().set_position(ChartLegendPosition::Bottom),
    };
    native
}

/// Returns how many rows of numbers it wrote.
fn write_series(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    chart: &Chart,
    series: &Series,
) -> Result<u32, XlsxError> {
    sheet.set_column_range_width(column, column + 1, 18)?;
    sheet.write_string_with_format(row, column, &chart.x.title, &heading_format())?;
    sheet.write_string_with_format(row, column + 1, &series.name, &heading_format())?;
    let plain = Format::new().set_num_format("#,##0.00");
    let values =
        if chart.y.is_share { Format::new().set_num_format("0.0%") } else { plain.clone() };
    for ((&x, &y), row) in series.x.iter().zip(&series.y).zip(row + 1..) {
        sheet.write_number_with_format(row, column, x, &plain)?.write_number_with_format(
            row,
            column + 1,
            y,
            &values,
        )?;
    }
    Ok(series.x.len() as u32)
}
