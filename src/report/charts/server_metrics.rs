//! Charts of what the server's Prometheus pages showed during a run.

use super::chart::{Chart, ChartAxis, Series, SeriesStyle};
use crate::records::{Run, ScrapeSeries};
use crate::server::{Metric, Readings};

const REQUESTS_PER_POINT: usize = 4;
const FEWEST_POINTS: usize = 20;
const MOST_POINTS: usize = 300;

/// What a page showed at one moment.
#[derive(Clone, Copy)]
struct TimedReadings<'a> {
    time_sec: f64,
    readings: &'a Readings,
}

/// Each server's name, and its readings in time order.
type ReadingsByPage<'a> = Vec<(String, Vec<TimedReadings<'a>>)>;

pub fn server_metrics(run: &Run) -> Vec<Chart> {
    let pages = thinned_readings(run);
    let seconds = ChartAxis::linear("seconds");
    let queue = [(Metric::Running, "running"), (Metric::Waiting, "waiting")];
    let tokens = [
        (Metric::PromptTokens, "prompt"),
        (Metric::HitTokens, "hit"),
        (Metric::OffloadHitTokens, "hit in offload"),
        (Metric::LmcacheHitTokens, "hit in LMCache"),
        (Metric::ComputedTokens, "computed"),
    ];
    let charts = [
        Chart::new(
            "The server's queue",
            seconds.clone(),
            ChartAxis::linear("requests"),
            lines(&pages, &queue),
        ),
        Chart::new(
            "KV cache in use",
            seconds.clone(),
            ChartAxis::share("of its memory"),
            lines(&pages, &[(Metric::KvUsage, "in use")]),
        ),
        Chart::new(
            "Prompt tokens by the server's counters",
            seconds,
            ChartAxis::linear("tokens/s"),
            lines(&pages, &tokens),
        ),
    ];
    charts.into_iter().flatten().collect()
}

/// Keeps only every n-th reading of each page. A counter moves with each request, so between
/// close readings its rate is all spikes.
fn thinned_readings(run: &Run) -> ReadingsByPage<'_> {
    let most_points = (run.records.len() / REQUESTS_PER_POINT).clamp(FEWEST_POINTS, MOST_POINTS);
    let mut pages = ReadingsByPage::new();
    for series in ScrapeSeries::all(&run.scrapes) {
        let mut page = Vec::new();
        for scrape in series.scrapes.iter().step_by(series.scrapes.len().div_ceil(most_points)) {
            if let Some(readings) = &scrape.readings {
                page.push(TimedReadings { time_sec: scrape.time_ms / 1e3, readings });
            }
        }
        pages.push((series.name(&format!("page {}", series.source + 1)), page));
    }
    pages
}

/// Makes a series for each named metric on each page.
fn lines(pages: &ReadingsByPage, metrics: &[(Metric, &str)]) -> Vec<Series> {
    let mut lines = Vec::new();
    for &(metric, name) in metrics {
        for (server, page) in pages {
            let name = if pages.len() > 1 { format!("{name}, {server}") } else { name.into() };
            lines.push(line(name, page, metric));
        }
    }
    lines
}

/// Draws a gauge by its value, and a counter by its rate since the reading before.
fn line(name: String, page: &[TimedReadings], metric: Metric) -> Series {
    let style = if page.len() > 3 { SeriesStyle::Line } else { SeriesStyle::Points };
    let mut series = Series::new(name, style);
    if metric.is_counter() {
        for pair in page.windows(2) {
            if let Some(rate) = rate_between(pair[0], pair[1], metric) {
                series.push(pair[1].time_sec, rate);
            }
        }
    } else {
        for moment in page {
            if let Some(&value) = moment.readings.get(&metric) {
                series.push(moment.time_sec, value);
            }
        }
    }
    series
}

/// A counter's increase each second. It is unknown if the counter fell, as it does at a restart.
fn rate_between(earlier: TimedReadings, later: TimedReadings, metric: Metric) -> Option<f64> {
    let increase = later.readings.get(&metric)? - earlier.readings.get(&metric)?;
    let rate = increase / (later.time_sec - earlier.time_sec);
    if rate >= 0.0 { Some(rate) } else { None }
}
