//! Judging a run's failures against `--max-error-rate`.

use crate::base::text::grouped;
use crate::records::{Ending, Reason};

/// How many standard errors above the limit the failures must be to stop a run. The test is made
/// many times in a run, so the bar for each one is high.
const STANDARD_ERRORS: f64 = 3.5;
/// Fewer failures than this stop a run only if the limit is zero.
const FEWEST_FAILURES: u64 = 5;

pub struct ErrorRate {
    limit: Option<f64>,
    attempts: u64,
    failed: u64,
}

impl ErrorRate {
    pub fn new(limit: Option<f64>) -> Self {
        Self { limit, attempts: 0, failed: 0 }
    }

    pub fn add(&mut self, is_ok: bool) {
        self.attempts += 1;
        if !is_ok {
            self.failed += 1;
        }
    }

    /// Stops a run only when it is hopeless, and not for a failure or two near its start. This is a
    /// one-sided binomial test, by the normal approximation.
    pub fn early_verdict(&self) -> Option<Ending> {
        let limit = self.limit?;
        let attempts = self.attempts as f64;
        let standard_error = (attempts * limit * (1.0 - limit)).sqrt();
        let most_by_chance = limit * attempts + STANDARD_ERRORS * standard_error;
        let has_enough_failures = self.failed >= FEWEST_FAILURES || limit == 0.0;
        if self.failed as f64 > most_by_chance && has_enough_failures {
            self.final_verdict()
        } else {
            None
        }
    }

    /// Fails a run that has ended above the limit, by however little.
    pub fn final_verdict(&self) -> Option<Ending> {
        let limit = self.limit?;
        if self.attempts == 0 || self.failed as f64 / self.attempts as f64 <= limit {
            return None;
        }
        Some(Reason::ErrorRate.because(format!(
            "{} of {} requests failed, which is over --max-error-rate {limit}",
            grouped(self.failed),
            grouped(self.attempts)
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(limit: f64, failed: u64, attempts: u64) -> (bool, bool) {
        let rate = ErrorRate { limit: Some(limit), attempts, failed };
        (rate.early_verdict().is_some(), rate.final_verdict().is_some())
    }

    #[test]
    fn only_a_clear_excess_stops_a_run_but_any_fails_it() {
        assert_eq!(verdicts(0.05, 1, 1), (false, true));
        assert_eq!(verdicts(0.05, 5, 5), (true, true));
        assert_eq!(verdicts(0.05, 7, 100), (false, true));
        assert_eq!(verdicts(0.05, 20, 100), (true, true));
        assert_eq!(verdicts(0.05, 5, 100), (false, false));
        assert_eq!(verdicts(0.0, 1, 100), (true, true));
        assert_eq!(verdicts(0.05, 0, 0), (false, false));
    }
}
