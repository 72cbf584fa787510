//! Whether the reactor should nap between sweeps, in place of waking for each token.

use std::time::Duration;

use crate::base::clock::Time;

pub const NAP: Duration = Duration::from_millis(1);
/// How long reads are counted before the decision is made again.
const REVIEW_PERIOD: Duration = Duration::from_millis(10);
/// A nap pays only if it gathers several reads.
const MIN_READS_PER_NAP: u32 = 8;
/// A nap must be far shorter than the mean gap between one stream's tokens, because two tokens that
/// share a read share its stamp.
const MIN_NAPS_PER_GAP: u32 = 5;

#[derive(Default)]
pub struct NapPolicy {
    period_start: Time,
    /// How many reads in this period brought tokens with a kernel stamp.
    reads: u32,
    /// The sum of those reads' gaps, each from the previous read of the same socket.
    total_gap: Duration,
    should_nap: bool,
}

impl NapPolicy {
    pub fn should_nap(&self) -> bool {
        self.should_nap
    }

    pub fn add_read(&mut self, gap: Duration) {
        self.reads += 1;
        self.total_gap += gap;
    }

    /// If the period is over, decides by its reads and starts another.
    pub fn review(&mut self, now: Time) {
        let period = now - self.period_start;
        if period < REVIEW_PERIOD {
            return;
        }
        // Both tests are of ratios, multiplied out.
        let one_nap_per_read = NAP * self.reads;
        let should_nap = one_nap_per_read >= period * MIN_READS_PER_NAP
            && self.total_gap >= one_nap_per_read * MIN_NAPS_PER_GAP;
        *self = Self { period_start: now, reads: 0, total_gap: Duration::ZERO, should_nap };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_naps_only_among_many_streams_that_are_each_slow() {
        let naps = |streams: u32, gap_ms: u32| {
            let mut policy = NapPolicy::default();
            for _ in 0..streams * 20 / gap_ms {
                policy.add_read(Duration::from_millis(gap_ms.into()));
            }
            policy.review(Time::default() + Duration::from_millis(20));
            policy.should_nap()
        };
        assert_eq!([naps(1000, 10), naps(16, 10), naps(1000, 2)], [true, false, false]);
    }
}
