//! A sweep: one run after another with different settings, and a table of their results.

mod folder;
mod publish;
mod runner;
mod search;
mod spec;

pub use publish::{PublishedSweep, publish};
pub use runner::{SweepEnd, execute};
pub use spec::{SweepPoint, SweepSpec, label};

#[cfg(test)]
pub use search::Bisection;
