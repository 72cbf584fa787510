//! The range of each kind of number. Flags are checked against these as they are read, and so is a
//! spec that a program has filled in.

use crate::base::error::{Error, Result};
use crate::base::shard::Shard;
use crate::records::MOST_SHARDS;

#[derive(Clone, Copy)]
pub struct Limits {
    min: f64,
    max: f64,
    /// This follows the word "expected" in an error.
    expected: &'static str,
}

/// A year is far beyond any run, and far below where time arithmetic overflows.
const YEAR_SECONDS: f64 = 365.0 * 86_400.0;

pub const COUNT: Limits = Limits::new(1.0, u32::MAX as f64, "a whole number from 1 to 4294967295");
pub const BLOCK_SIZE: Limits = Limits::new(1.0, 1_048_576.0, "a whole number from 1 to 1048576");
pub const TOKENS: Limits = Limits::new(0.0, 1e15, "a number of tokens, such as 50000, 400k or 3M");
pub const FINITE: Limits = Limits::new(f64::MIN, f64::MAX, "a number");
pub const NOT_NEGATIVE: Limits = Limits::new(0.0, 1e9, "a number from 0 to 1e9");
pub const ABOVE_ZERO: Limits = Limits::new(1e-9, 1e9, "a number above 0, up to 1e9");
pub const SHARE: Limits = Limits::new(0.0, 1.0, "a share from 0 to 1, or a percentage such as 5%");
pub const PERCENTILE: Limits =
    Limits::new(0.0, 100.0, "percentiles from 0 to 100, such as 50,66,95");
pub const WARMUP_PERCENT: Limits =
    Limits::new(0.0, 100f64.next_down(), "percentages from 0 to below 100, such as 0%,20%,50%");
pub const BURSTINESS: Limits = Limits::new(
    0.001,
    f64::INFINITY,
    "a number from 0.001 up, or inf: 1 is Poisson, less is bursty, and inf is even",
);
pub const SECONDS: Limits = Limits::new(
    0.0,
    YEAR_SECONDS,
    "seconds, or a time such as 500ms, 90s or 5m, of at most a year",
);
pub const POSITIVE_SECONDS: Limits =
    Limits::new(1e-9, YEAR_SECONDS, "a time above zero, of at most a year");

impl Limits {
    const fn new(min: f64, max: f64, expected: &'static str) -> Self {
        Self { min, max, expected }
    }

    pub fn check(self, number: f64) -> Result<f64> {
        if (self.min..=self.max).contains(&number) { Ok(number) } else { Err(self.refusal()) }
    }

    pub fn refusal(self) -> Error {
        Error::usage(format!("expected {}", self.expected))
    }
}

pub fn check_shard(shard: Shard) -> Result<()> {
    if shard.index >= shard.count || shard.count > MOST_SHARDS {
        return Err(Error::usage(format!(
            "there is no shard {shard}: I counts from 0 to N - 1, and N is at most {MOST_SHARDS}"
        )));
    }
    Ok(())
}
