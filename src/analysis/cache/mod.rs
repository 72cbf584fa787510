//! The cache audit: what could have hit, what did, and why not. `docs/cache.md` gives the method.

mod account;
mod audit;
mod basis;
mod capacity;
mod cost;
mod counters;
mod curve;
mod events;
mod fenwick;
pub mod forecast;
mod granularity;
mod groups;
mod growth;
mod hit_finder;
mod hit_rate;
mod ideal;
mod in_flight;
mod method;
mod models;
mod next_run;
mod pool;
mod regression;
mod replay;
mod replicas;
mod request;
mod series;
mod step_clock;
mod stretch;
mod summary;
mod tiers;
mod verdict;
mod visit;
mod warnings;

pub use account::TokenAccount;
pub use audit::audit;
pub use basis::Basis;
pub use capacity::Capacity;
pub use groups::Group;
pub use method::ModelSummary;
pub use models::{ModelKind, UNLIMITED};
pub use replay::{ComputedNodes, Held};
pub use summary::Cache;
pub use tiers::TierSource;
pub(super) use warnings::START_COLD;

#[cfg(test)]
mod tests;
