//! The charts of one run.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Axis, Chart, Mark, Series, Shape, axis, log_axis, mark_x, share_axis};
use crate::analysis::cache::Group;
use crate::analysis::{Cache, Statistic, Step, Summary, in_ms, weighted_statistic};
use crate::base::text::{counted, grouped};
use crate::records::{Record, Run};
use crate::report::format::rounded;
use crate::server::{Metric, Readings};

const FEWEST_BINS: usize = 8;
const MOST_BINS: usize = 48;
/// A range wider than this factor gets a logarithmic axis.
const WIDE: f64 = 30.0;
const FEWEST_READINGS: usize = 20;
const MOST_READINGS: usize = 300;

pub(super) type Timing = (&'static str, fn(&Record) -> Option<f64>);
pub(super) const TIMINGS: [Timing; 3] = [
    ("TTFT", |record| record.ttft_ms),
    ("TPOT", |record| record.tpot_ms),
    ("Latency", |record| record.latency_ms),
];

/// Of the successful measured requests, ascending.
pub(super) fn sorted<'a>(runs: impl IntoIterator<Item = &'a Run>, (_, field): Timing) -> Vec<f64> {
    let records = runs
        .into_iter()
        .flat_map(|run| &run.records)
        .filter(|record| record.is_measured() && record.is_ok());
    let mut values: Vec<f64> = records.filter_map(field).collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

pub(super) fn time_axis(title: &str, least: f64, most: f64) -> Axis {
    Axis { is_log: least > 0.0 && most > WIDE * least, ..axis(title) }
}

pub fn distributions(run: &Run) -> Vec<Chart> {
    let by_request = TIMINGS.into_par_iter().map(|timing| {
        histogram(timing.0, "requests", sorted([run], timing).iter().map(|&value| (value, 1.0)))
    });
    by_request
        .chain([histogram("Time between chunks", "gaps", in_ms(&run.histograms.itl_ns))])
        .flatten()
        .collect()
}

/// `values` ascend, each with its count.
fn histogram(
    title: &str,
    noun: &str,
    values: impl Iterator<Item = (f64, f64)> + Clone,
) -> Option<Chart> {
    let at = |share| weighted_statistic(values.clone(), Statistic::Quantile(share));
    // The last thousandth would squeeze all the rest into a few bins, so it shares the last one.
    let (least, most, count) =
        (at(0.0)?, at(0.999)?, values.clone().map(|(_, weight)| weight).sum::<f64>());
    let x = time_axis("ms", least, most);
    let [scale, unscale]: [fn(f64) -> f64; 2] =
        if x.is_log { [f64::ln, f64::exp] } else { [|value| value; 2] };
    let num_bins = (1.5 * count.sqrt()) as usize;
    let num_bins = num_bins.clamp(FEWEST_BINS, MOST_BINS);
    let width = ((scale(most) - scale(least)) / num_bins as f64).max(1e-6);
    let mut bins = vec![0.0; num_bins];
    values.clone().for_each(|(value, weight)| {
        bins[(((scale(value) - scale(least)) / width) as usize).min(num_bins - 1)] += weight / count
    });
    let points = bins
        .into_iter()
        .enumerate()
        .map(|(bin, share)| (unscale(scale(least) + (bin as f64 + 0.5) * width), Some(share)));
    let marks = [("p50", 0.5), ("p90", 0.9)]
        .into_iter()
        .filter_map(|(label, share)| Some(mark_x(at(share)?, label)));
    Some(
        Chart::new(
            title,
            x,
            share_axis(&format!("share of {noun}")),
            [Series::new(format!("share of {noun}"), Shape::Histogram, points)],
        )?
        .marked(marks),
    )
}

pub fn over_time(summary: &Summary) -> Vec<Chart> {
    // The last step is only partly in the run, and would look like a fall.
    let all = &summary.load.timeline;
    let steps =
        &all[..all.len() - usize::from(all.len() > 2 && all[all.len() - 1].failed_per_sec == 0.0)];
    let shape = if steps.len() > 1 { Shape::Line } else { Shape::Points };
    let line = |name: &str, read: fn(&Step) -> Option<f64>| {
        Series::new(name, shape, steps.iter().map(|step| (step.time_sec, read(step))))
    };
    let chart = |title: &str, unit: &str, series: Vec<Series>| {
        Chart::new(title, axis("seconds"), axis(unit), series)
    };
    let requests = vec![
        line("completed", |step| Some(step.completed_per_sec)),
        line("failed", |step| Some(step.failed_per_sec)),
    ];
    let charts = [
        chart(
            "Output throughput",
            "tokens/s",
            vec![line("output", |step| Some(step.output_tokens_per_sec))],
        )
        .filter(|_| summary.tokens.output.is_some()),
        chart("Requests and errors", "requests/s", requests),
        chart(
            "Requests in flight",
            "requests",
            vec![line("in flight", |step| Some(step.concurrency))],
        ),
        chart("Median TTFT", "ms", vec![line("TTFT", |step| step.ttft_p50_ms)]),
    ];
    charts.into_iter().flatten().collect()
}

pub fn cache(cache: &Cache) -> Vec<Chart> {
    let line = |name: &str,
                groups: &[Group],
                place: fn(&Group) -> f64,
                read: fn(&Group) -> Option<f64>| {
        let range = |group: &Group| {
            if group.from == group.to {
                String::new()
            } else {
                format!(", {} to {}", grouped(group.from), grouped(group.to))
            }
        };
        Series::noted(
            name,
            groups.iter().map(|group| {
                (place(group), read(group), counted(group.requests, "request") + &range(group))
            }),
        )
    };
    let both = |by: &str, x: Axis, groups: &[Group], place| {
        let hits = [
            line("hit (measured)", groups, place, |group| group.hit_rate),
            line("could hit (modelled)", groups, place, |group| group.ideal_hit_rate),
        ];
        let ttft = [line("median TTFT", groups, place, |group| group.ttft_p50_ms)];
        [
            Chart::new(format!("Hit rate by {by}"), x.clone(), share_axis("of input tokens"), hits),
            Chart::new(format!("Median TTFT by {by}"), x, axis("ms"), ttft),
        ]
    };
    let capacities: Vec<Mark> = (cache.tiers.iter())
        .filter_map(|tier| {
            let (size, name) = (
                tier.capacity.capacity_tokens?,
                if cache.tiers.len() > 1 { tier.name } else { "capacity" },
            );
            Some(mark_x(size as f64, format!("{name} {}", rounded(size))))
        })
        .collect();
    let by_turn =
        both("turn", axis("turn"), &cache.by_turn, |group| (group.from + group.to) as f64 / 2.0);
    let by_distance =
        both("reuse distance", log_axis("tokens"), &cache.by_reuse_distance, |group| {
            (group.from as f64 * group.to as f64).sqrt().round()
        });
    let points = cache
        .curve
        .iter()
        .filter(|point| point.capacity_tokens > 0)
        .map(|point| (point.capacity_tokens as f64, Some(point.hit_rate)));
    let curve = Chart::new(
        "Hit rate by cache size (modelled)",
        log_axis("tokens"),
        share_axis("of input tokens"),
        [Series::new("hit rate", Shape::Points, points)],
    );
    let sized = by_distance
        .into_iter()
        .chain([curve])
        .flatten()
        .map(|chart| chart.marked(capacities.clone()));
    sized.chain(by_turn.into_iter().flatten()).collect()
}

pub fn server_metrics(run: &Run) -> Vec<Chart> {
    let mut by_source = BTreeMap::<usize, Vec<(f64, &Readings)>>::new();
    for scrape in &run.scrapes {
        by_source
            .entry(scrape.source)
            .or_default()
            .extend(scrape.readings.as_ref().map(|readings| (scrape.time_ms / 1e3, readings)));
    }
    // A counter moves with each request, so between close readings its rate is all spikes.
    let most = (run.records.len() / 4).clamp(FEWEST_READINGS, MOST_READINGS);
    for readings in by_source.values_mut() {
        *readings =
            readings.iter().copied().step_by(readings.len().div_ceil(most).max(1)).collect();
    }
    let lines = |metrics: &[(Metric, &str)]| {
        let each = metrics.iter().flat_map(|&(metric, name)| {
            by_source.keys().map(move |&source| (metric, name, source))
        });
        let line = |(metric, name, source): (Metric, &str, usize)| {
            let readings = &by_source[&source];
            let name = if by_source.len() > 1 {
                format!("{name}, page {}", source + 1)
            } else {
                name.into()
            };
            let value = |at: usize| readings[at].1.get(&metric).copied();
            let rate = |at: usize| {
                Some(
                    (value(at)? - value(at.checked_sub(1)?)?)
                        / (readings[at].0 - readings[at - 1].0),
                )
                .filter(|&rate| rate >= 0.0)
            };
            Series::new(
                name,
                if readings.len() > 3 { Shape::Line } else { Shape::Points },
                (0..readings.len()).map(|at| {
                    (readings[at].0, if metric.is_counter() { rate(at) } else { value(at) })
                }),
            )
        };
        Vec::from_iter(each.map(line))
    };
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
            axis("seconds"),
            axis("requests"),
            lines(&[(Metric::Running, "running"), (Metric::Waiting, "waiting")]),
        ),
        Chart::new(
            "KV cache in use",
            axis("seconds"),
            share_axis("of its memory"),
            lines(&[(Metric::KvUsage, "in use")]),
        ),
        Chart::new(
            "Prompt tokens by the server's counters",
            axis("seconds"),
            axis("tokens/s"),
            lines(&tokens),
        ),
    ];
    charts.into_iter().flatten().collect()
}
