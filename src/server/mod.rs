//! Reaching the server under test.

mod address;
mod connection;
mod info;
mod link;
mod lookout;
mod secrets;
mod socket;
mod system;
mod target;
mod tls;

pub use address::Address;
pub use info::ServerInfo;
pub use link::{Exchange, Link};
pub use secrets::{MASK, Secrets};
pub use system::keep_stamps_on;
pub use target::{Access, Target, parse_header};
