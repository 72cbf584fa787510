//! A sheet of Excel's own charts, with the numbers that they draw beside them.

use rust_xlsxwriter::{
    Chart as ExcelChart, ChartFormat, ChartLegendPosition, ChartLine, ChartMarker, ChartMarkerType,
    ChartSeries, ChartSolidFill, ChartType, Format, Worksheet, XlsxError,
};

use super::row_writer::heading_format;
use crate::report::charts::{Chart, Series, SeriesStyle};

const ROWS_PER_CHART: u32 = 17;
/// The column where the numbers start. The charts take the columns before it.
const FIRST_DATA_COLUMN: u16 = 11;
const COLOURS: [&str; 4] = ["#2F6FDE", "#E0761B", "#2E9E6B", "#9157D1"];

/// Writes the sentences at the top, and the charts one below another under them.
pub fn fill(
    sheet: &mut Worksheet,
    sentences: &[String],
    charts: &[Chart],
) -> Result<(), XlsxError> {
    sheet.set_landscape().set_print_fit_to_pages(1, 0);
    for (row, sentence) in (0..).zip(sentences) {
        sheet.write_string(row, 0, sentence)?;
    }
    // An empty row follows the sentences.
    let top_row = if sentences.is_empty() { 0 } else { sentences.len() as u32 + 1 };

    let mut chart_row = top_row;
    let mut data_column = FIRST_DATA_COLUMN;
    let bold = Format::new().set_bold();
    for chart in charts {
        let mut excel_chart = empty_chart(chart);
        sheet.write_string_with_format(top_row, data_column, &chart.title, &bold)?;
        for (index, series) in chart.series.iter().enumerate() {
            let cells = SeriesCells::new(top_row + 1, data_column, series);
            write_numbers(sheet, &cells, chart, series)?;
            let excel_series = excel_chart.add_series();
            link_to_cells(excel_series, &sheet.name(), &cells);
            set_style(excel_series, series.style, COLOURS[index % COLOURS.len()]);
            data_column = cells.y_column + 1;
        }
        sheet.insert_chart(chart_row, 0, &excel_chart)?;
        chart_row += ROWS_PER_CHART;
        // An empty column separates one chart's numbers from the next one's.
        data_column += 1;
    }
    sheet.set_print_area(0, 0, chart_row, FIRST_DATA_COLUMN - 1)?;
    Ok(())
}

/// Where a series' numbers are in the sheet.
struct SeriesCells {
    heading_row: u32,
    first_row: u32,
    last_row: u32,
    x_column: u16,
    y_column: u16,
}

impl SeriesCells {
    fn new(heading_row: u32, x_column: u16, series: &Series) -> Self {
        Self {
            heading_row,
            first_row: heading_row + 1,
            last_row: heading_row + series.x.len() as u32,
            x_column,
            y_column: x_column + 1,
        }
    }
}

fn write_numbers(
    sheet: &mut Worksheet,
    cells: &SeriesCells,
    chart: &Chart,
    series: &Series,
) -> Result<(), XlsxError> {
    let &SeriesCells { heading_row, first_row, x_column, y_column, .. } = cells;
    sheet.set_column_range_width(x_column, y_column, 18)?;
    sheet.write_string_with_format(heading_row, x_column, &chart.x.title, &heading_format())?;
    sheet.write_string_with_format(heading_row, y_column, &series.name, &heading_format())?;

    let x_format = Format::new().set_num_format("#,##0.00");
    let y_format =
        if chart.y.is_share { Format::new().set_num_format("0.0%") } else { x_format.clone() };
    for (row, (&x, &y)) in (first_row..).zip(series.x.iter().zip(&series.y)) {
        sheet.write_number_with_format(row, x_column, x, &x_format)?;
        sheet.write_number_with_format(row, y_column, y, &y_format)?;
    }
    Ok(())
}

fn link_to_cells(excel_series: &mut ChartSeries, sheet_name: &str, cells: &SeriesCells) {
    let &SeriesCells { heading_row, first_row, last_row, x_column, y_column } = cells;
    excel_series
        .set_name((sheet_name, heading_row, y_column))
        .set_categories((sheet_name, first_row, x_column, last_row, x_column))
        .set_values((sheet_name, first_row, y_column, last_row, y_column));
}

fn set_style(excel_series: &mut ChartSeries, style: SeriesStyle, colour: &str) {
    excel_series.set_format(
        ChartFormat::new().set_line(ChartLine::new().set_color(colour).set_width(1.75)),
    );
    if style == SeriesStyle::Points {
        excel_series.set_marker(
            ChartMarker::new()
                .set_type(ChartMarkerType::Circle)
                .set_size(5)
                .set_format(ChartSolidFill::new().set_color(colour)),
        );
    }
}

/// Makes a chart with its title, axes and legend, but no series yet.
fn empty_chart(chart: &Chart) -> ExcelChart {
    let mut excel_chart = ExcelChart::new(ChartType::ScatterStraight);
    excel_chart.set_width(660).set_height(320).title().set_name(&chart.title);

    let x_axis = excel_chart.x_axis();
    x_axis.set_name(&chart.x.title).set_num_format("General").set_major_gridlines(false);
    if chart.x.is_log {
        let values = chart.series.iter().flat_map(|series| &series.x);
        let least = values.copied().fold(f64::INFINITY, f64::min);
        x_axis.set_log_base(10).set_min(10f64.powf(least.log10().floor()));
    }

    let y_axis = excel_chart.y_axis();
    y_axis.set_name(&chart.y.title).set_min(0);
    y_axis.set_major_gridlines_line(ChartLine::new().set_color("#E2E5EA").set_width(0.75));
    if chart.y.is_share {
        y_axis.set_num_format("0%");
        // An axis of high shares ends at 100%, so that it does not go on past it.
        if chart.series.iter().flat_map(|series| &series.y).any(|&share| share > 0.8) {
            y_axis.set_max(1);
        }
    } else {
        y_axis.set_num_format("General");
    }

    if chart.series.len() == 1 {
        excel_chart.legend().set_hidden();
    } else {
        excel_chart.legend().set_position(ChartLegendPosition::Bottom);
    }
    excel_chart
}
