//! The timed path to the server: sockets, kernel receive stamps, HTTP/1.1 and TLS.
//!
//! From the top down, an `HttpClient` times one `Exchange` at a time on a `Connection`, which
//! speaks HTTP over a `Socket`. The thread's `Reactor` reads every socket into its `Inbox`.

mod address;
mod byte_stream;
mod client;
mod config;
mod connection;
mod debug_log;
mod exchange;
mod http1;
mod inbox;
mod nap_policy;
mod proxy;
mod reactor;
mod request_progress;
mod secrets;
mod socket;
mod socket_state;
mod system;
mod target;
pub mod tls;

pub use address::{Address, MASK};
pub use client::HttpClient;
pub use config::{HttpConfig, Replica, parse_header};
pub use exchange::{ConnectErrorKind, Exchange};
pub use http1::ResponseReader;
pub use proxy::Proxy;
pub use secrets::Secrets;
pub use system::keep_stamps_on;
pub use target::Target;
pub use tls::read_ca_file;
