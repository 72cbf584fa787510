//! Turns a run's records into its summary. Nothing here needs the dataset, the model or the server.

mod bound;
pub mod cache;
mod column;
pub mod compare;
mod failures;
mod figure;
mod goodput;
mod interruptions;
mod interval;
mod load;
mod metrics;
pub mod offline;
mod preset;
mod profile;
mod running_slo;
mod shards;
mod slo;
mod statistic;
mod stats;
mod steady;
mod summarize;
mod summary;
pub mod sweep;
mod token_weights;
mod totals;
mod value;
mod warnings;
mod window;

pub use bound::Bound;
pub use cache::Cache;
pub use failures::{FailureCause, FailureGroup};
pub use figure::Figure;
pub use goodput::Goodput;
pub use interruptions::{Interruption, InterruptionKind};
pub use load::{LoadSummary, TimelineStep};
pub use metrics::ITL;
pub use preset::Preset;
pub use profile::{Profile, SizeUnit};
pub use running_slo::{RunningSlo, SloState};
pub use slo::{GivenFlags, Slo, SloVerdict};
pub use statistic::{Statistic, in_ms, weighted_statistic};
pub use stats::Stats;
pub use steady::Steady;
pub use summarize::summarize;
pub use summary::{Clock, Summary};
pub use token_weights::TokenWeights;
pub use totals::{ReportedCounts, cached_and_input};
pub use window::{Window, WindowRequests, successes};

#[cfg(test)]
mod tests;
