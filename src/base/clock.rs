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

    /// The same moment by the wall clock.
    pub fn timestamp(self) -> Timestamp {
        Timestamp::now() - (Self::now() - self)
    }

    pub fn earlier_by(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)))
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

/// Turns the wall clock's times into monotonic ones. Take one afresh for each use, so that a clock
/// which is set during the run can touch only the bytes that were waiting at that moment.
#[derive(Clone, Copy)]
pub struct WallClock {
    /// How far the wall clock's reading is ahead of the monotonic clock's.
    ahead_ns: i64,
    /// When the two clocks were read.
    pub read_at: Time,
}

impl WallClock {
    /// Reads both clocks, as nearly at the same moment as it can.
    pub fn now() -> Self {
        const SAME_MOMENT: Duration = Duration::from_micros(20);
        const MOST_TRIES: u32 = 3;
        let mut tries = 0;
        loop {
            let monotonic = Time::now();
            let wall = read(ClockId::CLOCK_REALTIME);
            tries += 1;
            // Losing the core between the two readings would set them apart by the pause.
            if Time::now() - monotonic < SAME_MOMENT || tries == MOST_TRIES {
                return Self {
                    ahead_ns: wall.as_nanos() as i64 - monotonic.0 as i64,
                    read_at: monotonic,
                };
            }
        }
    }

    /// The monotonic time of a moment that is given in nanoseconds since the Unix epoch.
    pub fn time_of(self, unix_ns: i64) -> Time {
        Time(unix_ns.saturating_sub(self.ahead_ns).max(0) as u64)
    }
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).expect("POSIX requires this clock").into()
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Time(self.0.saturating_add(nanos))
    }
}

impl Sub for Time {
    type Output = Duration;

    /// Gives zero if `earlier` is in fact later.
    fn sub(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
