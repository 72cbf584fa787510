//! Running a benchmark from a Rust program. These types are what stays stable between releases, so
//! they copy from the inner ones and expose none of them.

mod benchmark;
mod request;
mod runner;
mod summary;

pub use benchmark::{Benchmark, Results};
pub use request::Request;
pub use runner::{RunResults, Runner};
pub use summary::{
    CacheFigures, RequestCounts, RunSummary, SloOutcome, TimeDistribution, TokenFigures,
};
