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

    /// Converts a wall-clock stamp by way of its age, so that a clock set during the run can
    /// touch only the bytes that were waiting at that moment.
    #[cfg(target_os = "linux")]
    pub fn from_wall_clock(stamp: Duration) -> Self {
        let (now, wall) = both_clocks();
        Self(now.0.saturating_sub(wall.saturating_sub(stamp).as_nanos() as u64))
    }

    /// For a time that machines have agreed on.
    pub fn from_unix_ns(unix_ns: i64) -> Self {
        let (now, wall) = both_clocks();
        Self(now.0.saturating_add_signed(unix_ns.saturating_sub(wall.as_nanos() as i64)))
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

/// This clock and the wall clock, at one moment.
fn both_clocks() -> (Time, Duration) {
    const SAME_MOMENT: Duration = Duration::from_micros(20);
    let mut tries = 0;
    loop {
        let (before, wall) = (Time::now(), read(ClockId::CLOCK_REALTIME));
        tries += 1;
        // Losing the core between the two would set them apart by the pause.
        if Time::now() - before < SAME_MOMENT || tries == 3 {
            return (before, wall);
        }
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
