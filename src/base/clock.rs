//! A monotonic clock that reads the same in every process of a machine.

use std::ops::{Add, Sub};
use std::time::Duration;

use jiff::Timestamp;
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// Nanoseconds on `CLOCK_MONOTONIC`. Unlike an `Instant`, it can be sent to a worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(u64);

impl Time {
    pub fn now() -> Self {
        Self(read(ClockId::CLOCK_MONOTONIC).as_nanos() as u64)
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::now() - (Self::now() - self)
    }

    pub fn ms_since(self, earlier: Time) -> f64 {
        millis(self - earlier)
    }

    pub async fn sleep_until(self) {
        // Even a sleep of zero would wait for the timer's next millisecond.
        let wait = self - Self::now();
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }
}

/// What turns the wall clock's times into this clock's. Take one afresh for each use, so that a clock
/// which is set during the run can touch only the bytes that were waiting at that moment.
#[derive(Clone, Copy)]
pub struct WallClock {
    ahead_ns: i64,
}

impl WallClock {
    pub fn now() -> Self {
        const SAME_MOMENT: Duration = Duration::from_micros(20);
        let mut tries = 0;
        loop {
            let (before, wall) = (Time::now(), read(ClockId::CLOCK_REALTIME));
            tries += 1;
            // Losing the core between the two would set them apart by the pause.
            if Time::now() - before < SAME_MOMENT || tries == 3 {
                return Self { ahead_ns: wall.as_nanos() as i64 - before.0 as i64 };
            }
        }
    }

    pub fn time_of(self, unix_ns: i64) -> Time {
        Time(unix_ns.saturating_sub(self.ahead_ns).max(0) as u64)
    }
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).expect("POSIX requires this clock").into()
}

pub fn millis(span: Duration) -> f64 {
    span.as_nanos() as f64 / 1e6
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time(self.0.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
