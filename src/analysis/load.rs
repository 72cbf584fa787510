//! The load that was offered, the load that was achieved, and both over time.

use serde::Serialize;

use super::stats::quantile;
use crate::records::{Record, Run};

/// The gaps of fewer say little of a rate.
const FEWEST_ARRIVALS: u64 = 5;
const FEWEST_STEPS: usize = 20;
const MOST_STEPS: usize = 200;
/// With fewer, a rate shows single requests and no trend.
const REQUESTS_PER_STEP: usize = 8;

#[derive(Serialize)]
pub struct Load {
    /// Of an open loop.
    pub arrivals: Option<Arrivals>,
    /// Requests in flight.
    pub mean_concurrency: Option<f64>,
    pub peak_concurrency: Option<u64>,
    pub step_sec: Option<f64>,
    pub timeline: Vec<Step>,
}

/// New conversations. Each rate is from its first to its last.
#[derive(Serialize)]
pub struct Arrivals {
    pub offered: u64,
    pub achieved: u64,
    /// Still waiting under a limit when the run ended.
    pub unserved: u64,
    pub offered_per_sec: Option<f64>,
    pub achieved_per_sec: Option<f64>,
}

#[derive(Clone, Default, Serialize)]
pub struct Step {
    /// Its start, from the start of the run.
    pub time_sec: f64,
    /// The mean over the step.
    pub concurrency: f64,
    pub sent_per_sec: f64,
    pub completed_per_sec: f64,
    pub failed_per_sec: f64,
    /// Each answer's tokens are spread evenly over the time that it streamed.
    pub output_tokens_per_sec: f64,
    /// Of the requests that were sent in it.
    pub ttft_p50_ms: Option<f64>,
}

impl Load {
    pub fn of(run: &Run, measured: &[&Record]) -> Self {
        let flights = || {
            measured.iter().filter_map(|record| Some((record.start_time_ms?, record.end_time_ms)))
        };
        let first = measured.iter().map(|record| record.began_ms()).reduce(f64::min);
        let last = measured.iter().map(|record| record.end_time_ms).reduce(f64::max);
        let span =
            first.zip(last).filter(|(first, last)| first < last && (last - first).is_finite());
        let steps = (measured.len() / REQUESTS_PER_STEP).clamp(FEWEST_STEPS, MOST_STEPS);
        let step_ms = span.map(|(first, last)| round_step((last - first) / steps as f64));
        Self {
            arrivals: arrivals(run, measured),
            mean_concurrency: span.map(|(first, last)| {
                flights().map(|(start, end)| end - start).sum::<f64>() / (last - first)
            }),
            peak_concurrency: peak(flights()),
            step_sec: step_ms.map(|ms| ms / 1e3),
            timeline: span
                .zip(step_ms)
                .map_or(Vec::new(), |(span, step_ms)| timeline(measured, span, step_ms)),
        }
    }
}

fn arrivals(run: &Run, measured: &[&Record]) -> Option<Arrivals> {
    let offered = run.info.offered?;
    // An arrival is a client of its own, and has come when its first request has left.
    let mut first_sends = std::collections::HashMap::new();
    for (client, start) in
        measured.iter().filter_map(|record| Some((record.client_id, record.start_time_ms?)))
    {
        first_sends
            .entry(client)
            .and_modify(|first: &mut f64| *first = first.min(start))
            .or_insert(start);
    }
    let [first, last] =
        [f64::min, f64::max].map(|pick| first_sends.values().copied().reduce(pick).unwrap_or(0.0));
    let rate = |count: u64, seconds: f64| {
        (count >= FEWEST_ARRIVALS && seconds > 0.0).then(|| (count - 1) as f64 / seconds)
    };
    let achieved = first_sends.len() as u64;
    Some(Arrivals {
        offered: offered.arrivals,
        achieved,
        unserved: offered.unserved,
        offered_per_sec: rate(offered.arrivals, offered.last_sec - offered.first_sec),
        achieved_per_sec: rate(achieved, (last - first) / 1e3),
    })
}

fn peak(flights: impl Iterator<Item = (f64, f64)>) -> Option<u64> {
    let (mut starts, mut ends): (Vec<f64>, Vec<f64>) = flights.unzip();
    [&mut starts, &mut ends].into_iter().for_each(|times| times.sort_unstable_by(f64::total_cmp));
    let in_flight = |(index, start): (usize, &f64)| {
        (index + 1).saturating_sub(ends.partition_point(|end| end <= start)) as u64
    };
    starts.iter().enumerate().map(in_flight).max()
}

/// 1, 2 or 5 times a power of ten, and 100 ms at least.
fn round_step(least_ms: f64) -> f64 {
    let power = 10f64.powf(least_ms.max(100.0).log10().floor());
    [1.0, 2.0, 5.0]
        .map(|digit| digit * power)
        .into_iter()
        .find(|&step| step >= least_ms)
        .unwrap_or(10.0 * power)
}

fn timeline(measured: &[&Record], (first, last): (f64, f64), step_ms: f64) -> Vec<Step> {
    let count = ((last - first) / step_ms).ceil() as usize;
    let (mut steps, mut ttfts) = (vec![Step::default(); count], vec![Vec::new(); count]);
    let place = |time: f64| (((time - first) / step_ms) as usize).min(count - 1);
    let start_of = |at: usize| first + at as f64 * step_ms;
    let overlaps = |from: f64, to: f64| {
        (place(from)..=place(to))
            .map(move |at| (at, to.min(start_of(at + 1)) - from.max(start_of(at))))
    };
    let per_sec = 1e3 / step_ms;
    for record in measured {
        let end = record.end_time_ms;
        let ended = &mut steps[place(end)];
        *if record.is_ok() { &mut ended.completed_per_sec } else { &mut ended.failed_per_sec } +=
            per_sec;
        let Some(start) = record.start_time_ms else { continue };
        steps[place(start)].sent_per_sec += per_sec;
        overlaps(start, end).for_each(|(at, ms)| steps[at].concurrency += ms / step_ms);
        if record.is_ok() {
            ttfts[place(start)].extend(record.ttft_ms);
            let (tokens, from) = (
                f64::from(record.output_num_tokens.unwrap_or(0)),
                start + record.ttft_ms.unwrap_or(0.0),
            );
            match place(from) == place(end) {
                true => steps[place(end)].output_tokens_per_sec += tokens * per_sec,
                false => overlaps(from, end).for_each(|(at, ms)| {
                    steps[at].output_tokens_per_sec += tokens * per_sec * ms / (end - from)
                }),
            }
        }
    }
    let finish = |(at, (step, ttfts))| Step {
        time_sec: start_of(at) / 1e3,
        ttft_p50_ms: quantile(ttfts, 0.5),
        ..step
    };
    steps.into_iter().zip(ttfts).enumerate().map(finish).collect()
}
