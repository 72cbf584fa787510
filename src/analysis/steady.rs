//! The steady part of a run of users: what is left without its opening and its tail.
//!
//! Once the users are under way, only the load decides where it starts. If slow answers could move
//! it, a run could pass by having them cut off. They only decide whether it is steady after all.

use std::collections::HashMap;

use serde::Serialize;

use super::statistic::{mean, median};
use super::window::successes;
use crate::records::{Facts, Fields, Reason, Row, Run};

/// The opening lasts until this share of the clients have had an answer. The last few may start much
/// later, as they are in the longest waits.
const SHARE_STARTED: f64 = 0.9;
/// A shorter part, or one with fewer requests, says less than the whole run does.
const LEAST_SHARE_OF_RUN: f64 = 0.25;
const FEWEST_REQUESTS: usize = 20;
/// The batch size of MSER-5 (Spratt, 1998).
const MSER_BATCH: usize = 5;
/// Drift is looked for in this many batches, which are nearly independent where requests are not.
const DRIFT_BATCHES: usize = 10;
/// This is Student's t for 8 degrees of freedom, at 1% on both sides.
const SIGNIFICANT_T: f64 = 3.355;
/// A drift of less than this share of the mean would not change a decision.
const LEAST_DRIFT: f64 = 0.3;

/// A stretch of a run. A request is in it if it began in it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Span {
    pub start_sec: f64,
    pub end_sec: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Steady {
    /// The part that the figures are of. Without one, they are of the whole run.
    pub part: Option<Span>,
    /// Why the run was not steady, if it was not.
    pub problem: Option<Unsteadiness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unsteadiness {
    /// Too little was left after the opening.
    TooShort,
    /// Users found no conversation to go on with, too soon after the opening.
    InputRanOut,
    PromptsDrift,
    /// The requests a second rose or fell.
    RateDrifts,
    TtftDrifts,
}

impl Span {
    fn from_ms(start_ms: f64, end_ms: f64) -> Self {
        Self { start_sec: start_ms / 1e3, end_sec: end_ms / 1e3 }
    }

    pub fn contains(self, record: Row) -> bool {
        (self.start_sec..=self.end_sec).contains(&(record.began_ms() / 1e3))
    }

    /// The positions of its requests among some that are sorted by start.
    pub fn range_in(self, sorted: &[Row]) -> std::ops::Range<usize> {
        let start = sorted.partition_point(|record| record.began_ms() / 1e3 < self.start_sec);
        start..start + sorted[start..].partition_point(|&record| self.contains(record))
    }

    /// Cuts it into stretches of equal length.
    pub fn split(self, count: usize) -> impl Iterator<Item = Self> {
        let step_sec = self.length_sec() / count as f64;
        (0..count).map(move |index| {
            let start_sec = self.start_sec + step_sec * index as f64;
            Self { start_sec, end_sec: start_sec + step_sec }
        })
    }

    pub fn length_sec(self) -> f64 {
        self.end_sec - self.start_sec
    }

    /// The requests served a second, if any were. Each counts by the share of its time that lies in
    /// the span, so that requests which come in waves give the same rate wherever the span ends.
    pub fn request_rate(self, requests: &[Row]) -> Option<f64> {
        let mut served = 0.0;
        for record in requests {
            let own = Span::from_ms(record.began_ms(), record.end_time_ms());
            let overlap_sec = own.end_sec.min(self.end_sec) - own.start_sec.max(self.start_sec);
            if overlap_sec > 0.0 {
                served += overlap_sec / own.length_sec();
            }
        }
        if served > 0.0 { Some(served / self.length_sec()) } else { None }
    }
}

impl Steady {
    /// Only a run of users has a steady part.
    pub fn of(run: &Run) -> Option<Self> {
        run.info.settings.users?;
        let successes = successes(&run.records);
        let whole = full_load(run)?;
        // A benchmark's rules say which part is measured.
        if run.info.settings.preset.is_some() {
            return Some(Self { part: Some(whole), problem: None });
        }
        let mut part =
            after_opening(run, &successes).unwrap_or(Span { start_sec: whole.end_sec, ..whole });
        // Users who all start at a first turn have short prompts for a while.
        if run.info.settings.start_at.is_none() {
            let requests = &successes[part.range_in(&successes)];
            let sizes: Vec<f64> = requests.iter().map(|&record| prompt_size(record)).collect();
            if let Some(first) = requests.get(mser_truncation(&sizes)) {
                part.start_sec = first.began_ms() / 1e3;
            }
        }

        let requests = &successes[part.range_in(&successes)];
        if requests.len() < FEWEST_REQUESTS
            || part.length_sec() < LEAST_SHARE_OF_RUN * whole.length_sec()
        {
            let problem =
                if has_run_out(run) { Unsteadiness::InputRanOut } else { Unsteadiness::TooShort };
            return Some(Self { part: None, problem: Some(problem) });
        }
        Some(Self { part: Some(part), problem: drift(part, requests, &successes) })
    }

    pub fn part_of(run: &Run) -> Option<Span> {
        Self::of(run)?.part
    }
}

/// The rest of a closed loop's full load, once its clients are under way. It is None if they never were.
pub fn after_opening(run: &Run, successes: &[Row]) -> Option<Span> {
    let settings = &run.info.settings;
    // The requests that left before any answer came were a burst, and met no cache and no queue.
    let first_end_ms = successes.iter().map(|record| record.end_time_ms()).reduce(f64::min)?;
    let burst = successes.iter().take_while(|record| record.began_ms() < first_end_ms);
    let first_token_ms = |record: &Row| {
        record.ttft_ms().map_or(record.end_time_ms(), |ttft| record.began_ms() + ttft)
    };
    let mut first_tokens: Vec<f64> = burst.map(first_token_ms).collect();
    first_tokens.sort_by(f64::total_cmp);
    // One request that the server starves must not make the opening last.
    first_tokens.truncate((SHARE_STARTED * first_tokens.len() as f64) as usize);
    let mut start_ms = first_tokens.into_iter().fold(first_end_ms, f64::max);

    // With `--start-at`, a user who has sent nothing yet is in the middle of a wait.
    if settings.start_at.is_none() {
        let mut first_answers = HashMap::new();
        for record in successes {
            first_answers.entry(record.client_id()).or_insert(record.end_time_ms());
        }
        let mut times: Vec<f64> = first_answers.into_values().collect();
        times.sort_by(f64::total_cmp);
        let mut clients = settings.users.or(settings.num_clients)?;
        if let Some(info) = &run.info.shard {
            clients = info.shard.share(clients);
        }
        start_ms = start_ms
            .max(*times.get((SHARE_STARTED * clients as f64).ceil().max(1.0) as usize - 1)?);
    }
    let whole = full_load(run)?;
    let ramp_end_sec = whole.start_sec + settings.ramp_up.unwrap_or(0.0);
    Some(Span { start_sec: ramp_end_sec.max(start_ms / 1e3), ..whole })
}

/// The time from the first measured request until the load began to fall.
fn full_load(run: &Run) -> Option<Span> {
    let measured = || run.records.iter().filter(|record| record.is_measured());
    let start_ms = measured().map(Row::began_ms).reduce(f64::min)?;
    let mut end_ms = measured().map(Row::began_ms).fold(start_ms, f64::max);
    if let Some(duration) = run.info.reached_duration() {
        end_ms = end_ms.max(start_ms + 1e3 * duration);
    } else if has_run_out(run) {
        let mut last_ends = HashMap::new();
        for record in measured() {
            let last = last_ends.entry(record.client_id()).or_insert(record.end_time_ms());
            *last = record.end_time_ms().max(*last);
        }
        end_ms = last_ends.into_values().fold(f64::INFINITY, f64::min);
    }
    Some(Span::from_ms(start_ms, end_ms))
}

fn has_run_out(run: &Run) -> bool {
    run.info.ending.as_ref().is_some_and(|ending| ending.reason == Reason::InputExhausted)
}

fn prompt_size(record: Row) -> f64 {
    record.input_num_tokens().unwrap_or(record.input_num_turns()).into()
}

/// The number of early values to drop by the marginal standard error rule (White, 1997): that which
/// leaves the rest with the surest mean. It drops at most half.
fn mser_truncation(values: &[f64]) -> usize {
    let batches: Vec<f64> = values.chunks_exact(MSER_BATCH).filter_map(mean).collect();
    let mut best = (f64::INFINITY, 0);
    let mut sum = 0.0;
    let mut squares = 0.0;
    for (dropped, batch) in batches.iter().enumerate().rev() {
        // Subtracting one of the values keeps a constant series at exactly zero.
        let value = batch - batches[batches.len() - 1];
        sum += value;
        squares += value * value;
        let count = (batches.len() - dropped) as f64;
        let error = (squares - sum * sum / count) / (count * count);
        if dropped <= batches.len() / 2 && error <= best.0 {
            best = (error, dropped);
        }
    }
    best.1 * MSER_BATCH
}

/// Whether the prompts' mean length has a trend over these requests, which are sorted by start.
pub fn prompts_drift(requests: &[Row]) -> bool {
    let mean_size =
        |batch: &[Row]| mean(&batch.iter().map(|&own| prompt_size(own)).collect::<Vec<_>>());
    requests.len() >= FEWEST_REQUESTS
        && has_trend(&batches(requests).filter_map(mean_size).collect::<Vec<_>>())
}

fn batches<'a>(requests: &'a [Row<'a>]) -> impl Iterator<Item = &'a [Row<'a>]> {
    requests.chunks_exact(requests.len() / DRIFT_BATCHES).take(DRIFT_BATCHES)
}

/// `requests` are those of the `successes` that began in the part.
fn drift(part: Span, requests: &[Row], successes: &[Row]) -> Option<Unsteadiness> {
    let median_ttft =
        |batch: &[Row]| median(batch.iter().filter_map(|own| own.time_to_output_ms()).collect());
    let rate = |stretch: Span| stretch.request_rate(successes).unwrap_or(0.0);
    if prompts_drift(requests) {
        Some(Unsteadiness::PromptsDrift)
    } else if has_trend(&batches(requests).filter_map(median_ttft).collect::<Vec<_>>()) {
        Some(Unsteadiness::TtftDrifts)
    } else if has_trend(&part.split(DRIFT_BATCHES).map(rate).collect::<Vec<_>>()) {
        Some(Unsteadiness::RateDrifts)
    } else {
        None
    }
}

/// Whether a least-squares line through the values is both steep and more than chance.
fn has_trend(values: &[f64]) -> bool {
    let Some(mean) = mean(values) else { return false };
    let count = values.len() as f64;
    let centred =
        || values.iter().enumerate().map(|(x, y)| (x as f64 - (count - 1.0) / 2.0, y - mean));
    let spread: f64 = centred().map(|(x, _)| x * x).sum();
    let slope = centred().map(|(x, y)| x * y).sum::<f64>() / spread;
    let residuals: f64 = centred().map(|(x, y)| (y - slope * x).powi(2)).sum();
    let standard_error = (residuals / (count - 2.0) / spread).sqrt();
    slope.abs() > SIGNIFICANT_T * standard_error && slope.abs() * count > LEAST_DRIFT * mean
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::{Record, RecordTable};

    /// Ten users each send a request a second for 100 s. `shape` gives its prompt and TTFT by its time.
    fn run(shape: impl Fn(f64) -> (f64, f64)) -> Run {
        let mut run = Run::default();
        run.info.settings.users = Some(10);
        run.info.settings.duration = Some(100.0);
        run.info.ending = Some(Reason::DurationReached.because(""));
        for number in 0..1000 {
            let start = 100.0 * f64::from(number);
            let (prompt, ttft) = shape(start / 1e3);
            let noise = f64::from(number * 7919 % 13) / 40.0 + 0.85;
            run.records.push(Record {
                client_id: number % 10,
                start_time_ms: Some(start),
                ttft_ms: Some(ttft * noise),
                end_time_ms: start + 50.0,
                input_num_tokens: Some((prompt * noise) as u32),
                ..Record::default()
            });
        }
        run
    }

    #[test]
    fn it_starts_where_the_prompts_have_stopped_growing() {
        let steady = Steady::of(&run(|time| (100.0 * time.min(30.0), 20.0))).unwrap();
        let Span { start_sec, end_sec } = steady.part.unwrap();
        assert!((26.0..=31.0).contains(&start_sec), "{start_sec}");
        assert_eq!((end_sec, steady.problem), (100.0, None));
    }

    #[test]
    fn slow_answers_are_never_cut_off_as_an_opening() {
        let slow_spell = |time| (500.0, if (5.0..10.0).contains(&time) { 45.0 } else { 10.0 });
        assert!(Steady::part_of(&run(slow_spell)).unwrap().start_sec < 2.0);

        let mut starved = run(|_| (500.0, 20.0));
        starved.info.settings.start_at = Some("0%..100%".into());
        starved.records.update(0, |first| {
            first.ttft_ms = Some(40_000.0);
            first.end_time_ms = 40_050.0;
        });
        assert_eq!(Steady::part_of(&starved).unwrap().start_sec, 0.15);
    }

    #[test]
    fn a_run_that_never_settles_says_what_kept_changing() {
        let problem = |shape: fn(f64) -> (f64, f64)| Steady::of(&run(shape)).unwrap().problem;
        assert_eq!(problem(|time| (100.0 * time, 20.0)), Some(Unsteadiness::PromptsDrift));
        assert_eq!(problem(|time| (500.0, 10.0 + time / 5.0)), Some(Unsteadiness::TtftDrifts));
        assert_eq!(problem(|time| (500.0, 10.0 + time / 100.0)), None);

        // The users join one after another.
        let mut growing = run(|_| (500.0, 20.0));
        growing.info.settings.start_at = Some("0%..100%".into());
        growing
            .records
            .edit(|all| all.retain(|own| own.began_ms() >= 1e4 * f64::from(own.client_id)));
        assert_eq!(Steady::of(&growing).unwrap().problem, Some(Unsteadiness::RateDrifts));
    }

    #[test]
    fn requests_in_waves_have_one_rate_in_any_span() {
        let wave = |number: u32| Record {
            start_time_ms: Some(4000.0 * f64::from(number)),
            end_time_ms: 4000.0 * f64::from(number + 1),
            ..Record::default()
        };
        let records = RecordTable::from_iter((0..96).map(|number| wave(number / 32)));
        for end_sec in [7.0, 9.0, 12.0] {
            let span = Span { start_sec: 3.0, end_sec };
            assert_eq!(span.request_rate(&successes(&records)), Some(8.0));
        }
    }

    #[test]
    fn it_ends_when_the_first_user_has_no_conversation_left() {
        let ending_at = |seconds: f64| {
            let mut run = run(|_| (500.0, 20.0));
            run.info.ending = Some(Reason::InputExhausted.because(""));
            run.records
                .edit(|all| all.retain(|own| own.client_id > 0 || own.began_ms() <= 1e3 * seconds));
            Steady::of(&run).unwrap()
        };
        assert_eq!(ending_at(60.0).part.unwrap().end_sec, 60.05);
        assert_eq!(ending_at(2.0).problem, Some(Unsteadiness::InputRanOut));
    }
}
