//! Models of the kinds of cache that servers have, and the choice among them.
//!
//! Each model has one unknown, its size. For each request it says which sizes would have given the
//! hit that the server reported, and the size that suits the most requests is the fitted one.

mod block_pool;
mod checkpoints;
mod choice;
mod chunked_tier;
mod expiry;
mod fit;
mod lookups;
mod model;
mod radix_tree;
mod slots;

pub use choice::{Chunks, FittedModel, choose, fit_one_tier};
pub use chunked_tier::replay_chunks;
pub use lookups::Lookups;
pub use model::{ModelKind, Prediction, UNLIMITED};
