//! Estimates how many steps the engine had taken at each event.
//!
//! A step gives every running answer one token, and a step with a prefill in it is slow. So answers
//! grow evenly in steps, and not in time. The records have no time for each token, but each answer
//! says how many steps lay between its first token and its end. The steps are shared out among the
//! gaps between events to agree with those counts, by Richardson and Lucy's iteration.

const ITERATIONS: usize = 50;

/// An answer's first token and end, as places among the events, and the steps between them.
#[derive(Clone, Copy, Default)]
pub struct AnswerSpan {
    pub first_event: usize,
    pub last_event: usize,
    pub steps: u32,
}

/// Gives the count of steps at each of the ascending times.
pub fn steps_at(times: &[f64], answers: &[AnswerSpan]) -> Vec<f64> {
    let start = times.first().copied().unwrap_or(0.0);
    let mut clock: Vec<f64> = times.iter().map(|time| time - start).collect();
    for _ in 0..ITERATIONS {
        rescale(&mut clock, answers);
    }
    clock
}

/// Scales each gap by the mean of what the answers that span it are off by.
fn rescale(clock: &mut [f64], answers: &[AnswerSpan]) {
    // These hold the changes at each event in the sum of the answers' ratios, and in their number.
    let mut ratio_changes = vec![0.0; clock.len()];
    let mut count_changes = vec![0i32; clock.len()];
    for answer in answers {
        let estimate = clock[answer.last_event] - clock[answer.first_event];
        if estimate > 0.0 {
            let ratio = f64::from(answer.steps) / estimate;
            ratio_changes[answer.first_event] += ratio;
            ratio_changes[answer.last_event] -= ratio;
            count_changes[answer.first_event] += 1;
            count_changes[answer.last_event] -= 1;
        }
    }

    let mut ratios = 0.0;
    let mut count = 0;
    let mut old_reading = 0.0;
    let mut new_reading = 0.0;
    for (event, reading) in clock.iter_mut().enumerate() {
        if count > 0 {
            new_reading += (*reading - old_reading) * f64::max(ratios / f64::from(count), 0.0);
        }
        old_reading = std::mem::replace(reading, new_reading);
        ratios += ratio_changes[event];
        count += count_changes[event];
    }
}
