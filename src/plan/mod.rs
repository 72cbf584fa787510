//! Who sends what, and when. No I/O happens here, so all of it is tested on virtual time.

mod client_queue;
mod counters;
mod open_loop;
mod pacing;
mod phase;
mod rehearsal;
mod timetable;
mod waits;

pub use client_queue::{ClientQueue, OpenConversation};
pub use counters::{Counters, Stage, TicketQueue};
pub use open_loop::{Arrivals, OpenLoop};
pub use pacing::{Pacing, ThinkRule};
pub use phase::{Plan, Repeat, Sampling};

#[cfg(test)]
mod tests;
