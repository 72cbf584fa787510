//! Sending the load: starting workers, taking them through the phases, and saving what they measure.
//!
//! It ends when the run folder says how the load ended.

mod collector;
mod coordinator;
mod ending;
mod error_rate;
mod follower;
mod job;
mod pool;
mod rendezvous;
mod scraping;
mod server_watch;
mod staging;
mod tally;
mod worker;

pub use coordinator::{SavedLoad, send_load};
pub use follower::{Announcer, Observer, PhasePlan, follow};
pub use job::{Job, WorkerKind};
pub use pool::{WORKER_COMMAND, raise_open_file_limit, serve_as_worker};
pub use rendezvous::{Rendezvous, Waiter};
pub use server_watch::Trouble;
