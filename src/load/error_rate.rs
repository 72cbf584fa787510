//! `--max-error-rate`.

use crate::base::text::grouped;
use crate::records::{Ending, Reason};

/// Standard errors. It is looked at many times in a run, so the bar for each look is high.
const CONFIDENCE: f64 = 3.5;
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
        self.failed += u64::from(!is_ok);
    }

    /// Stops a run only when it is hopeless, and not for a failure or two near its start.
    pub fn early_verdict(&self) -> Option<Ending> {
        let (limit, attempts) = (self.limit?, self.attempts as f64);
        let by_chance = limit * attempts + CONFIDENCE * (attempts * limit * (1.0 - limit)).sqrt();
        let is_hopeless =
            self.failed as f64 > by_chance && (self.failed >= FEWEST_FAILURES || limit == 0.0);
        self.final_verdict().filter(|_| is_hopeless)
    }

    pub fn final_verdict(&self) -> Option<Ending> {
        let limit =
            self.limit.filter(|&limit| self.failed as f64 / self.attempts as f64 > limit)?;
        let (failed, attempts) = (grouped(self.failed), grouped(self.attempts));
        Some(Reason::ErrorRate.because(format!(
            "{failed} of {attempts} requests failed, which is over --max-error-rate {limit}"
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
