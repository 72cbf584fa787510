//! The timed path to the server: sockets, kernel receive stamps, HTTP/1.1 and TLS.

mod access;
mod address;
mod connection;
mod debug_log;
mod exchange;
mod http1;
mod inbox;
mod link;
mod proxy;
mod reactor;
mod secrets;
mod socket;
mod system;
mod target;
pub mod tls;

pub use access::{HttpConfig, parse_header};
pub use address::Address;
pub use exchange::{Exchange, Obstacle};
pub use link::HttpClient;
pub use proxy::Proxy;
pub use secrets::{MASK, Secrets};
pub use system::keep_stamps_on;
pub use target::Target;
pub use tls::read_ca_file;
