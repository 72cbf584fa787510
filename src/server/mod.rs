//! Reaching the server under test.

mod access;
mod address;
mod connection;
mod exchange;
mod gpu;
mod info;
mod launch;
mod link;
mod lookout;
mod probe;
mod proxy;
mod secrets;
mod socket;
mod system;
mod target;
mod tls;
mod trace;

pub use access::{Access, parse_header};
pub use address::Address;
pub use exchange::Exchange;
pub use gpu::{GpuMemory, GpuWatch};
pub use info::ServerInfo;
pub use launch::{GUARD_COMMAND, Launched, serve_as_guard};
pub use link::Link;
pub use probe::Probe;
pub use proxy::Proxy;
pub use secrets::{MASK, Secrets};
pub use system::keep_stamps_on;
pub use target::Target;
pub use tls::read_ca_file;
