//! Estimates how many steps the engine had taken at each event.
//!
//! A step gives every running answer one token, and a step with a prefill in it is slow. So answers
//! grow evenly in steps, and not in time. The records have no time for each token, but each answer
//! says how many steps lay between its first token and its end. The steps are shared out among the
//! gaps between events to agree with those counts, by Richardson and Lucy's iteration.

const ITERATIONS: usize = 50;

/// An answer's first token and end, as places among the events, and the steps between them. No
/// other answer has those events.
#[derive(Clone, Copy, Default)]
pub struct AnswerSpan {
    pub first_event: u32,
    pub last_event: u32,
    pub steps: u32,
}

/// What changes at one event, among the answers that span the gap after it.
#[derive(Clone, Copy, Default)]
struct Change {
    /// The sum of the ratios of their steps to the clock's.
    ratios: f64,
    count: i32,
}

/// Gives the count of steps at each of the ascending times.
pub fn steps_at(times: Vec<f64>, answers: &[AnswerSpan]) -> Vec<f64> {
    let start = times.first().copied().unwrap_or(0.0);
    let mut clock: Vec<f64> = times.into_iter().map(|time| time - start).collect();
    let mut changes = vec![Change::default(); clock.len()];
    for _ in 0..ITERATIONS {
        rescale(&mut clock, answers, &mut changes);
    }
    clock
}

/// Scales each gap by the mean of what the answers that span it are off by. `changes` are empty
/// before and after.
fn rescale(clock: &mut [f64], answers: &[AnswerSpan], changes: &mut [Change]) {
    for answer in answers {
        let first = answer.first_event as usize;
        let last = answer.last_event as usize;
        let estimate = clock[last] - clock[first];
        if estimate > 0.0 {
            let ratio = f64::from(answer.steps) / estimate;
            changes[first] = Change { ratios: ratio, count: 1 };
            changes[last] = Change { ratios: -ratio, count: -1 };
        }
    }

    let mut ratios = 0.0;
    let mut count = 0;
    let mut old_reading = 0.0;
    let mut new_reading = 0.0;
    for (reading, change) in clock.iter_mut().zip(changes) {
        if count > 0 {
            new_reading += (*reading - old_reading) * f64::max(ratios / f64::from(count), 0.0);
        }
        old_reading = std::mem::replace(reading, new_reading);
        let change = std::mem::take(change);
        ratios += change.ratios;
        count += change.count;
    }
}
