//! Skipping ahead when a whole run is idle.
//!
//! Times here are on the clients' *timetable*: the clock, plus all that has been skipped. A report of
//! such a time stays true across a skip.

use std::time::Duration;

use crate::base::clock::Time;

/// A skip leaves this long for the workers to learn of it, so that no request is late.
const NOTICE: Duration = Duration::from_millis(50);

pub struct IdleWatch {
    cap: Duration,
    /// When each worker next has a request due. A busy one has a time in the past, and one without
    /// clients has none.
    next_dues: Vec<Option<Time>>,
    idle_since: Time,
    skipped: Duration,
}

impl IdleWatch {
    pub fn new(cap: Duration, num_workers: usize, start: Time) -> Self {
        Self {
            cap,
            next_dues: vec![Some(start); num_workers],
            idle_since: start,
            skipped: Duration::ZERO,
        }
    }

    /// Takes a worker's report, and returns all that has been skipped so far.
    pub fn report(&mut self, worker: usize, next_due: Option<Time>, now: Time) -> Duration {
        let mut was_busy = self.until_next_due(now).is_zero();
        self.next_dues[worker] = next_due;
        let wait = self.until_next_due(now);
        was_busy |= wait.is_zero();
        if was_busy {
            self.idle_since = now;
        } else if now - self.idle_since >= self.cap {
            self.skipped += wait.saturating_sub(NOTICE);
        }
        self.skipped
    }

    fn until_next_due(&self, now: Time) -> Duration {
        self.next_dues
            .iter()
            .flatten()
            .min()
            .map_or(Duration::ZERO, |&due| due - (now + self.skipped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_skips_to_its_next_request_once_every_worker_has_been_idle_for_the_cap() {
        let at = |seconds| Time::default() + Duration::from_secs(seconds);
        let mut watch = IdleWatch::new(Duration::from_secs(10), 2, at(0));
        let mut skipped =
            |worker, due, now| watch.report(worker, Some(at(due)), at(now)).as_secs_f32();
        assert_eq!(
            [skipped(0, 100, 1), skipped(1, 0, 20), skipped(1, 60, 21), skipped(0, 100, 30)],
            [0.0; 4]
        );
        assert_eq!([skipped(0, 100, 31), skipped(0, 100, 31)], [28.95; 2]);
        assert_eq!(
            [skipped(1, 500, 32), skipped(1, 500, 41), skipped(1, 500, 42)],
            [28.95, 28.95, 57.95]
        );
    }
}
