//! The cache audit: what could have hit, what did, and why not. `docs/cache.md` gives the method.

mod admission;
mod audit;
mod basis;
mod capacity;
mod cost;
mod counters;
mod curve;
mod forecast;
mod groups;
mod hit_rate;
mod method;
mod next_run;
mod regression;
mod replay;
mod replicas;
mod request;
mod summary;
mod tiers;
mod verdict;
mod waiting;
mod warnings;

pub use audit::audit;
pub use basis::Basis;
pub use capacity::Capacity;
pub use forecast::forecast;
pub use groups::Group;
pub use summary::Cache;
pub use tiers::TierSource;
pub(super) use warnings::START_COLD;

#[cfg(test)]
mod tests;
