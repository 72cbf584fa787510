//! `convbench record`: a proxy that saves the requests which pass through it as a request log.
//!
//! The application must never suffer for it. So the proxy only copies bytes as they pass, and all
//! parsing and writing happen on another thread, whose failures lose nothing but lines of the log.

mod capture;
mod credentials;
mod line;
mod log_file;
mod proxy;

pub use log_file::{LogCounts, LogFile};
pub use proxy::Proxy;
