//! A sweep: one run after another with different settings, and a table of their results.

mod folder;
mod runner;
mod search;
mod spec;

pub use runner::{PublishedSweep, SweepEnd, execute, publish};
pub use search::{FURTHER_SEEDS, most_runs};
pub use spec::{SweepPoint, SweepSpec, label};

#[cfg(test)]
pub use search::Bisection;
