//! The share of requests within each time, which is where a percentile meets its target.

use super::chart::{Chart, ChartAxis, Mark, Series, SeriesStyle};
use crate::analysis::{Figure, Slo, Statistic, Summary, WindowRequests, successes};
use crate::records::Run;
use crate::report::words;

const MOST_QUANTILES: usize = 200;
/// Without a target, the chart is of the first of these that the run has. Whole replies have no TTFT.
const USUAL_FIGURES: [&str; 2] = ["ttft_ms.p90", "latency_ms.p90"];

/// Draws the figure of the run's first missed target, or else of its first target, with that target.
pub fn against_target(run: &Run, summary: &Summary) -> Option<Chart> {
    let successes = successes(&run.records);
    let warmup_percent = summary.windows.last()?.warmup_percent;
    let part = summary.steady.and_then(|steady| steady.part);
    let requests = WindowRequests::of(run, &successes, part, warmup_percent);

    let mut verdicts: Vec<_> = summary.slos.iter().collect();
    verdicts.sort_by_key(|verdict| verdict.passed);
    for slo in verdicts.into_iter().filter_map(|verdict| verdict.slo.parse::<Slo>().ok()) {
        if let Some(mut chart) = cumulative_chart(slo.figure, &requests) {
            chart
                .marks
                .push(Mark::vertical(slo.limit(), format!("target: {}", words::bound(&slo))));
            return Some(chart);
        }
    }
    let mut usual = USUAL_FIGURES.into_iter().filter_map(|name| Figure::parse(name, None).ok());
    usual.find_map(|figure| cumulative_chart(figure, &requests))
}

fn cumulative_chart(figure: Figure, requests: &WindowRequests) -> Option<Chart> {
    let Figure::PerRequest(metric, statistic) = figure else { return None };
    let mut values = metric.known_values(requests.successes);
    values.sort_unstable_by(f64::total_cmp);
    // An SLO counts a failed request as slower than any other, so the line ends below 100% then.
    let num_failed = requests.num_failed_or_unserved();
    let line = cumulative_line("", &values, values.len() + num_failed);

    let mut title =
        format!("Share of requests within a given {}", words::figure_label(metric.name));
    if num_failed > 0 {
        title += ". Those that failed are within none";
    }
    let x = ChartAxis::for_values(words::unit(metric.name), &line.x);
    let mut chart = Chart::new(title, x, ChartAxis::share("of requests"), vec![line])?;
    if let Statistic::Quantile(share) = statistic {
        chart.marks.push(Mark::horizontal(share, statistic.name()));
    }
    Some(chart)
}

/// Draws the empirical distribution function of the values among `total`, at evenly spaced ranks.
pub(super) fn cumulative_line(name: &str, sorted: &[f64], total: usize) -> Series {
    let mut series = Series::new(name, SeriesStyle::Line);
    let num_points = sorted.len().min(MOST_QUANTILES);
    if num_points == 1 {
        series.style = SeriesStyle::Points;
    }
    for point in 1..=num_points {
        let rank = point * sorted.len() / num_points;
        series.push(sorted[rank - 1], rank as f64 / total as f64);
    }
    series
}
