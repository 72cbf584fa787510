//! Who sends what, and when. No I/O happens here, so all of it is tested on virtual time.

mod breaker;
mod client_queue;
mod counters;
mod entry;
mod idle_watch;
mod ledger;
mod open_loop;
mod pacing;
mod phase;
mod progress;
mod rehearsal;
mod route;
mod spread;
mod timetable;
mod waits;

pub use breaker::{Breaker, Outage, SignsOfLife};
pub use client_queue::{ClaimedTurn, ClientQueue};
pub use counters::{Counters, Stage, TicketQueue};
pub use entry::{EntryRule, recorded_times};
pub use idle_watch::IdleWatch;
pub use ledger::{Account, Ledger};
pub use open_loop::{Arrivals, OpenLoop};
pub use pacing::{Pacing, ThinkRule};
pub use phase::{Plan, Repeat, Sampling, WARMUP_CLIENTS};
pub use rehearsal::Reply;
pub use route::{MOST_ROUTED_REPLICAS, ReplicaLoads, Route, RoutedRequest, Router};
pub use spread::Spread;

#[cfg(test)]
mod tests;
