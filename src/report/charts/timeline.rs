//! Charts of a run's load over time.

use super::chart::{Band, Chart, ChartAxis, Series, SeriesStyle};
use crate::analysis::{Interruption, Steady, Summary, TimelineStep};
use crate::base::text::name_of;

pub fn over_time(summary: &Summary) -> Vec<Chart> {
    let steps = steps_to_draw(&summary.load.timeline);
    let mut charts = Vec::new();
    if summary.tokens.output.is_some() {
        let output = line(steps, "output", |step| Some(step.output_tokens_per_sec));
        charts.push(time_chart(summary, "Output throughput", "tokens/s", vec![output]));
    }
    charts.push(requests_and_errors(summary));

    let in_flight = line(steps, "in flight", |step| Some(step.concurrency));
    charts.push(time_chart(summary, "Requests in flight", "requests", vec![in_flight]));

    let ttft = line(steps, "median", |step| step.ttft_p50_ms);
    charts.push(time_chart(summary, "Median time to first token", "ms", vec![ttft]));
    charts.into_iter().flatten().collect()
}

pub fn requests_and_errors(summary: &Summary) -> Option<Chart> {
    let steps = steps_to_draw(&summary.load.timeline);
    let completed = line(steps, "completed", |step| Some(step.completed_per_sec));
    let failed = line(steps, "failed", |step| Some(step.failed_per_sec));
    time_chart(summary, "Requests and errors", "requests/s", vec![completed, failed])
}

/// Leaves out the last step, which is only partly in the run and would look like a fall. It stays
/// if it holds failures, or if the timeline is too short to spare it.
fn steps_to_draw(timeline: &[TimelineStep]) -> &[TimelineStep] {
    match timeline.split_last() {
        Some((last, earlier)) if earlier.len() >= 2 && last.failed_per_sec == 0.0 => earlier,
        _ => timeline,
    }
}

fn line(steps: &[TimelineStep], name: &str, read: fn(&TimelineStep) -> Option<f64>) -> Series {
    let style = if steps.len() > 1 { SeriesStyle::Line } else { SeriesStyle::Points };
    let mut series = Series::new(name, style);
    for step in steps {
        if let Some(value) = read(step) {
            series.push(step.time_sec, value);
        }
    }
    series
}

/// Shades the steady part, and the times for which the server was away or stalled.
fn time_chart(summary: &Summary, title: &str, unit: &str, series: Vec<Series>) -> Option<Chart> {
    let mut chart =
        Chart::new(title, ChartAxis::linear("seconds"), ChartAxis::linear(unit), series)?;
    if let Some(Steady { part: Some(part), problem }) = summary.steady {
        let is_steady = problem.is_none() && summary.preset.is_none();
        let label = if is_steady { "steady part" } else { "measured part" };
        chart.bands.push(Band { start: part.start_sec, end: part.end_sec, label: label.into() });
    }
    for Interruption { kind, start_sec, duration_sec } in &summary.interruptions {
        let end = start_sec + duration_sec;
        chart.bands.push(Band { start: *start_sec, end, label: name_of(kind) });
    }
    Some(chart)
}
