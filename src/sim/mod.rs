//! A simulated LLM server whose every figure is known in advance.
//!
//! It shares no protocol or cache code with the client, so that tests of one by the other mean
//! something.

mod block_pool;
mod cache;
mod config;
mod counters;
mod endpoints;
mod engine;
mod http;
mod metrics;
mod model;
mod replica;
mod request;
mod response_store;
mod server;

pub use config::{Router, SimConfig, Tier};
pub use server::Simulator;
