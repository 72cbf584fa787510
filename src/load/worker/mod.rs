//! A worker: many clients on one thread, which do nothing but send, stamp and decode.

mod attempt;
mod availability;
mod client;
mod limiter;
mod protocol;
mod serve;
mod servers;
mod shared;
mod state;
mod turn;

pub use availability::Pulse;
pub use protocol::{Batch, StartPhase, WorkerMessage, WorkerSetup};
pub use serve::serve;
pub use shared::{ScriptTable, SharedState};
