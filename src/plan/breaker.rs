//! A circuit breaker, which holds a worker's clients back while the server is away.
//!
//! Without it, each client would fail one conversation after another, as fast as it was refused.
//! While the breaker is tripped, one client at a time makes a trial, and the rest wait.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::clock::Time;

/// This many failures in a row, with no output between them, are more than bad luck.
const FAILURES_TO_TRIP: u32 = 3;
/// Those failures must be of this many turns, since one bad request fails on each of its retries.
const TURNS_TO_TRIP: u32 = 2;
/// The pause between trials. It doubles only where a trial reaches a gateway.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// An overloaded server sheds requests in runs that are shorter than this, and is not away.
const SHORTEST_OUTAGE_BEHIND_GATEWAY: Duration = Duration::from_millis(500);

/// The latest signs of life that a worker has had from the server.
#[derive(Clone, Copy, Default)]
pub struct SignsOfLife {
    /// When a connection was last opened, or a response last began.
    pub reached: Option<Time>,
    pub output: Option<Time>,
}

/// A time for which the server was away.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub since: Time,
    /// While the outage lasts, this is the time of its latest failure.
    pub until: Time,
}

#[derive(Default)]
pub struct Breaker {
    failures_in_a_row: u32,
    turns_in_a_row: u32,
    /// When the first of those failures came.
    failing_since: Time,
    trip: Option<Trip>,
}

struct Trip {
    outage: Outage,
    /// Whether nothing listens. Otherwise a gateway answers in the server's place.
    is_refusing: bool,
    pause: Duration,
    next_trial: Time,
}

impl Breaker {
    /// Nothing accepted a connection.
    pub fn note_refusal(&mut self, now: Time) {
        let trip = self.trip.get_or_insert(Trip::new(now, now));
        trip.is_refusing = true;
        trip.pause = FIRST_PAUSE;
        trip.outage.until = now;
    }

    /// A request left, and failed as requests do when the server behind an address is gone.
    pub fn note_unavailable(&mut self, now: Time, signs: SignsOfLife, is_retry: bool) {
        if let Some(trip) = &mut self.trip {
            trip.outage.until = now;
            return;
        }
        // A server that has never answered is not away, and waiting would not bring it back.
        let Some(last_output) = signs.output else { return };
        if last_output > self.failing_since {
            self.failures_in_a_row = 0;
            self.turns_in_a_row = 0;
            self.failing_since = now;
        }
        self.failures_in_a_row += 1;
        self.turns_in_a_row += u32::from(!is_retry);
        if self.failures_in_a_row >= FAILURES_TO_TRIP && self.turns_in_a_row >= TURNS_TO_TRIP {
            self.trip = Some(Trip::new(self.failing_since, now));
        }
    }

    /// Closes the breaker if the server is back, and then returns the outage.
    pub fn close_if_back(&mut self, now: Time, signs: SignsOfLife) -> Option<Outage> {
        let trip = self.trip.as_ref()?;
        let sign = if trip.is_refusing { signs.reached } else { signs.output };
        if sign? <= trip.outage.since {
            return None;
        }
        // Where requests are rare, the server may have been back long before one showed it.
        let until = now.min(trip.outage.until + trip.pause);
        let outage = self.outage().map(|outage| Outage { until, ..outage });
        self.trip = None;
        outage
    }

    /// The outage that is going on.
    pub fn outage(&self) -> Option<Outage> {
        let Trip { outage, is_refusing, .. } = *self.trip.as_ref()?;
        let is_long = outage.until - outage.since >= SHORTEST_OUTAGE_BEHIND_GATEWAY;
        if is_refusing || is_long { Some(outage) } else { None }
    }

    /// Whether clients have to wait their turn. An open loop's arrivals come whatever a gateway
    /// answers, and use up the input no sooner for failing.
    pub fn holds_clients(&self, is_open_loop: bool) -> bool {
        self.trip.as_ref().is_some_and(|trip| trip.is_refusing || !is_open_loop)
    }

    /// Whether a trial is due. The client that is told so must make it.
    pub fn claim_trial(&mut self, now: Time) -> bool {
        let Some(trip) = &mut self.trip else { return true };
        if now < trip.next_trial {
            return false;
        }
        if !trip.is_refusing {
            trip.pause = (2 * trip.pause).min(LONGEST_PAUSE);
        }
        trip.next_trial = now + trip.pause;
        true
    }
}

impl Trip {
    fn new(since: Time, now: Time) -> Self {
        Self {
            outage: Outage { since, until: now },
            is_refusing: false,
            pause: FIRST_PAUSE,
            next_trial: now + FIRST_PAUSE,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(ms: u64) -> Time {
        Time::default() + Duration::from_millis(ms)
    }

    fn signs(reached_ms: u64, output_ms: u64) -> SignsOfLife {
        SignsOfLife { reached: Some(at(reached_ms)), output: Some(at(output_ms)) }
    }

    fn trials(breaker: &mut Breaker, times: std::ops::Range<u64>) -> Vec<u64> {
        times.filter(|&ms| breaker.claim_trial(at(ms))).collect()
    }

    #[test]
    fn a_refusal_holds_every_client_until_a_connection_opens() {
        let mut breaker = Breaker::default();
        breaker.note_refusal(at(1000));
        assert!(breaker.holds_clients(true) && breaker.holds_clients(false));
        assert_eq!(trials(&mut breaker, 1000..1350), [1100, 1200, 1300]);
        breaker.note_refusal(at(1200));

        // A server that is shutting down still finishes its answers.
        assert_eq!(breaker.close_if_back(at(1250), signs(900, 1240)), None);
        let outage = breaker.close_if_back(at(1300), signs(1300, 1240));
        assert_eq!(outage, Some(Outage { since: at(1000), until: at(1300) }));
        assert!(!breaker.holds_clients(false));
    }

    #[test]
    fn a_gateways_errors_slow_the_trials_of_a_closed_loop() {
        let mut breaker = Breaker::default();
        for ms in [1000, 1001, 1002] {
            assert!(!breaker.holds_clients(false));
            breaker.note_unavailable(at(ms), signs(ms, 990), false);
        }
        assert!(breaker.holds_clients(false) && !breaker.holds_clients(true));
        assert_eq!(trials(&mut breaker, 1002..4000), [1102, 1302, 1702, 2502, 3502]);
        breaker.note_unavailable(at(2502), signs(2502, 990), false);
        assert_eq!(breaker.close_if_back(at(2600), signs(2502, 990)), None);
        let outage = breaker.close_if_back(at(3510), signs(3502, 3505));
        assert_eq!(outage, Some(Outage { since: at(1000), until: at(3502) }));
    }

    #[test]
    fn a_server_that_sheds_load_or_has_never_answered_is_not_away() {
        let mut breaker = Breaker::default();
        for ms in 1..100 {
            breaker.note_unavailable(at(ms), SignsOfLife::default(), false);
            assert!(!breaker.holds_clients(false));
        }
        for ms in (1000..9000).step_by(20) {
            for _ in 0..5 {
                breaker.note_unavailable(at(ms), signs(ms, ms - 5), false);
            }
            assert_eq!(breaker.close_if_back(at(ms + 15), signs(ms, ms + 15)), None);
            assert!(!breaker.holds_clients(false));
        }
    }
}
