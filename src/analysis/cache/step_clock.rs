//! Estimates how many steps the engine had taken at any time.
//!
//! A step gives every running answer one token, and a step with a prefill in it is slow. So answers
//! grow evenly in steps, and not in time. The records have no time for each token, but each answer
//! says how many steps lay between its first token and its end. The steps are shared out among the
//! gaps between all those first tokens and ends to agree with the counts, by Richardson and Lucy's
//! iteration.

use rayon::prelude::*;

const ITERATIONS: usize = 50;

/// An answer's first token and end, and the steps between them.
pub struct PacedAnswer {
    pub from_ms: f64,
    pub to_ms: f64,
    pub steps: u32,
}

pub struct StepClock {
    /// These are the times at which an answer starts or ends, in ascending order.
    times: Vec<f64>,
    /// The count of steps at each of those times.
    readings: Vec<f64>,
}

/// A `PacedAnswer` that has places among the clock's times.
struct AnswerSpan {
    first: u32,
    last: u32,
    steps: u32,
}

/// What changes at one time, among the answers that span the gap after it.
#[derive(Clone, Copy, Default)]
struct Change {
    /// The sum of the ratios of their steps to the clock's.
    ratios: f64,
    count: i32,
}

impl StepClock {
    pub fn fitted_to(answers: Vec<PacedAnswer>) -> Self {
        let mut times: Vec<f64> =
            answers.iter().flat_map(|answer| [answer.from_ms, answer.to_ms]).collect();
        times.par_sort_unstable_by(f64::total_cmp);
        let place_of = |time: f64| times.partition_point(|&other| other < time) as u32;
        let span_of = |PacedAnswer { from_ms, to_ms, steps }| AnswerSpan {
            first: place_of(from_ms),
            last: place_of(to_ms),
            steps,
        };
        let spans: Vec<AnswerSpan> = answers.into_par_iter().map(span_of).collect();

        let mut readings: Vec<f64> = times.iter().map(|time| time - times[0]).collect();
        let mut changes = vec![Change::default(); times.len()];
        for _ in 0..ITERATIONS {
            rescale(&mut readings, &spans, &mut changes);
        }
        Self { times, readings }
    }

    /// The engine is taken to step evenly within a gap.
    pub fn steps_at(&self, time: f64) -> f64 {
        let next = self.times.partition_point(|&other| other <= time);
        let Some(previous) = next.checked_sub(1) else { return 0.0 };
        if next == self.times.len() {
            return self.readings[previous];
        }
        let share = (time - self.times[previous]) / (self.times[next] - self.times[previous]);
        self.readings[previous] + share * (self.readings[next] - self.readings[previous])
    }
}

/// Scales each gap by the mean of what the answers that span it are off by. `changes` are empty
/// before and after.
fn rescale(readings: &mut [f64], answers: &[AnswerSpan], changes: &mut [Change]) {
    for answer in answers {
        let first = answer.first as usize;
        let last = answer.last as usize;
        let estimate = readings[last] - readings[first];
        if estimate > 0.0 {
            let ratio = f64::from(answer.steps) / estimate;
            changes[first].ratios += ratio;
            changes[first].count += 1;
            changes[last].ratios -= ratio;
            changes[last].count -= 1;
        }
    }

    let mut ratios = 0.0;
    let mut count = 0;
    let mut old_reading = 0.0;
    let mut new_reading = 0.0;
    for (reading, change) in readings.iter_mut().zip(changes) {
        if count > 0 {
            new_reading += (*reading - old_reading) * f64::max(ratios / f64::from(count), 0.0);
        }
        old_reading = std::mem::replace(reading, new_reading);
        let change = std::mem::take(change);
        ratios += change.ratios;
        count += change.count;
    }
}
