//! The load that was offered, the load that was achieved, and both over time.

use std::collections::HashMap;

use serde::Serialize;

use super::column::group_by;
use super::statistic::median;
use crate::records::{Facts, Fields, Row, Run};

/// The gaps between fewer arrivals than this say little about their rate.
const FEWEST_ARRIVALS: u64 = 5;
const FEWEST_STEPS: usize = 20;
const MOST_STEPS: usize = 200;
const SHORTEST_STEP_MS: f64 = 100.0;
/// With fewer requests in a step than this, a rate shows single requests and no trend.
const REQUESTS_PER_STEP: usize = 8;

#[derive(Serialize)]
pub struct LoadSummary {
    /// The arrivals of an open loop. A closed loop has none.
    pub arrivals: Option<ArrivalSummary>,
    /// The mean number of requests in flight.
    pub mean_concurrency: Option<f64>,
    /// The greatest number of requests in flight.
    pub peak_concurrency: Option<u64>,
    /// The length of each step of the timeline.
    pub step_sec: Option<f64>,
    pub timeline: Vec<TimelineStep>,
}

/// The new conversations of an open loop. Each rate covers the time from the first arrival to the
/// last.
#[derive(Serialize)]
pub struct ArrivalSummary {
    pub offered: u64,
    pub achieved: u64,
    /// The arrivals that a limit still held back when the run ended.
    pub unserved: u64,
    pub offered_per_sec: Option<f64>,
    pub achieved_per_sec: Option<f64>,
}

/// One step of a run's timeline.
#[derive(Clone, Default, Serialize)]
pub struct TimelineStep {
    /// The step's start, counted from the start of the run.
    pub time_sec: f64,
    /// The mean number of requests in flight during the step.
    pub concurrency: f64,
    pub sent_per_sec: f64,
    pub completed_per_sec: f64,
    pub failed_per_sec: f64,
    /// The output rate, with each answer's tokens spread evenly over the time that it streamed.
    pub output_tokens_per_sec: f64,
    /// The median TTFT of the requests that were sent during the step.
    pub ttft_p50_ms: Option<f64>,
}

impl LoadSummary {
    pub fn of(run: &Run, measured: &[Row]) -> Self {
        let mut load = Self {
            arrivals: summarize_arrivals(run, measured),
            mean_concurrency: None,
            peak_concurrency: peak_concurrency(measured),
            step_sec: None,
            timeline: Vec::new(),
        };
        if let Some(grid) = TimeGrid::covering(measured) {
            let ms_in_flight: f64 = measured
                .iter()
                .filter_map(|record| Some(record.end_time_ms() - record.start_time_ms()?))
                .sum();
            load.mean_concurrency = Some(ms_in_flight / grid.span_ms);
            load.step_sec = Some(grid.step_ms / 1e3);
            load.timeline = timeline(measured, &grid);
        }
        load
    }
}

fn summarize_arrivals(run: &Run, measured: &[Row]) -> Option<ArrivalSummary> {
    let offered = run.info.offered?;
    // Each arrival is a client of its own. It has arrived once its first request has left.
    let mut first_send_by_client = HashMap::new();
    for record in measured {
        if let Some(start) = record.start_time_ms() {
            let first_send = first_send_by_client.entry(record.client_id()).or_insert(start);
            *first_send = start.min(*first_send);
        }
    }
    let achieved = first_send_by_client.len() as u64;
    let first_ms = first_send_by_client.values().copied().reduce(f64::min).unwrap_or(0.0);
    let last_ms = first_send_by_client.values().copied().reduce(f64::max).unwrap_or(0.0);
    Some(ArrivalSummary {
        offered: offered.arrivals,
        achieved,
        unserved: offered.unserved,
        offered_per_sec: arrival_rate(offered.arrivals, offered.last_sec - offered.first_sec),
        achieved_per_sec: arrival_rate(achieved, (last_ms - first_ms) / 1e3),
    })
}

/// The rate of `count` arrivals whose first and last are `seconds` apart.
fn arrival_rate(count: u64, seconds: f64) -> Option<f64> {
    if count >= FEWEST_ARRIVALS && seconds > 0.0 {
        Some((count - 1) as f64 / seconds)
    } else {
        None
    }
}

fn peak_concurrency(measured: &[Row]) -> Option<u64> {
    let mut starts = Vec::new();
    let mut ends = Vec::new();
    for record in measured {
        if let Some(start) = record.start_time_ms() {
            starts.push(start);
            ends.push(record.end_time_ms());
        }
    }
    if starts.is_empty() {
        return None;
    }
    starts.sort_unstable_by(f64::total_cmp);
    ends.sort_unstable_by(f64::total_cmp);

    // The number in flight rises only when a request starts, so the peak is at one of the starts.
    let mut peak = 0;
    let mut ended = 0;
    for (index, start) in starts.iter().enumerate() {
        let started = index + 1;
        ended += ends[ended..].iter().take_while(|&end| end <= start).count();
        peak = peak.max(started.saturating_sub(ended));
    }
    Some(peak as u64)
}

/// The time that a run's requests span, cut into steps of equal length.
struct TimeGrid {
    start_ms: f64,
    span_ms: f64,
    step_ms: f64,
    num_steps: usize,
}

impl TimeGrid {
    /// None if the requests span no time.
    fn covering(measured: &[Row]) -> Option<Self> {
        let start_ms = measured.iter().map(|record| record.began_ms()).reduce(f64::min)?;
        let end_ms = measured.iter().map(|record| record.end_time_ms()).reduce(f64::max)?;
        let span_ms = end_ms - start_ms;
        if !span_ms.is_finite() || span_ms <= 0.0 {
            return None;
        }
        let wanted_steps = (measured.len() / REQUESTS_PER_STEP).clamp(FEWEST_STEPS, MOST_STEPS);
        let step_ms = round_step(span_ms / wanted_steps as f64);
        Some(Self { start_ms, span_ms, step_ms, num_steps: (span_ms / step_ms).ceil() as usize })
    }

    fn step_at(&self, time_ms: f64) -> usize {
        let step = ((time_ms - self.start_ms) / self.step_ms) as usize;
        step.min(self.num_steps - 1)
    }

    fn start_of(&self, step: usize) -> f64 {
        self.start_ms + step as f64 * self.step_ms
    }

    /// Each step that an interval touches, with the milliseconds that the two have in common.
    fn overlaps(&self, from_ms: f64, to_ms: f64) -> impl Iterator<Item = (usize, f64)> {
        (self.step_at(from_ms)..=self.step_at(to_ms)).map(move |step| {
            (step, to_ms.min(self.start_of(step + 1)) - from_ms.max(self.start_of(step)))
        })
    }

    /// What one event adds to a step's rate per second.
    fn rate_of_one(&self) -> f64 {
        1e3 / self.step_ms
    }
}

/// Rounds a step's length up to 1, 2 or 5 times a power of ten, and to the shortest step at least.
fn round_step(least_ms: f64) -> f64 {
    let power = 10f64.powf(least_ms.max(SHORTEST_STEP_MS).log10().floor());
    for digit in [1.0, 2.0, 5.0] {
        if digit * power >= least_ms {
            return digit * power;
        }
    }
    10.0 * power
}

fn timeline(measured: &[Row], grid: &TimeGrid) -> Vec<TimelineStep> {
    let mut steps = vec![TimelineStep::default(); grid.num_steps];
    for &record in measured {
        let end = record.end_time_ms();
        if record.is_ok() {
            steps[grid.step_at(end)].completed_per_sec += grid.rate_of_one();
        } else {
            steps[grid.step_at(end)].failed_per_sec += grid.rate_of_one();
        }

        let Some(start) = record.start_time_ms() else { continue };
        steps[grid.step_at(start)].sent_per_sec += grid.rate_of_one();
        for (step, ms) in grid.overlaps(start, end) {
            steps[step].concurrency += ms / grid.step_ms;
        }
        if record.is_ok() {
            spread_output_tokens(record, start, grid, &mut steps);
        }
    }
    for (index, step) in steps.iter_mut().enumerate() {
        step.time_sec = grid.start_of(index) / 1e3;
    }
    let step_of_success = |record: &Row| {
        if record.is_ok() { Some(grid.step_at(record.start_time_ms()?) as u64) } else { None }
    };
    for (step, sent) in group_by(measured.iter().map(step_of_success)) {
        let ttfts = sent.into_iter().filter_map(|place| measured[place].ttft_ms()).collect();
        steps[step as usize].ttft_p50_ms = median(ttfts);
    }
    steps
}

/// Adds an answer's tokens to the steps during which it streamed.
fn spread_output_tokens(record: Row, start_ms: f64, grid: &TimeGrid, steps: &mut [TimelineStep]) {
    let rate = f64::from(record.output_num_tokens().unwrap_or(0)) * grid.rate_of_one();
    let from_ms = start_ms + record.ttft_ms().unwrap_or(0.0);
    let to_ms = record.end_time_ms();
    if grid.step_at(from_ms) == grid.step_at(to_ms) {
        steps[grid.step_at(to_ms)].output_tokens_per_sec += rate;
        return;
    }
    for (step, ms) in grid.overlaps(from_ms, to_ms) {
        steps[step].output_tokens_per_sec += rate * ms / (to_ms - from_ms);
    }
}
