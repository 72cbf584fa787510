//! Replays multi-turn conversations against an LLM server and reports how it behaved.
//!
//! The modules are listed in the order that data flows, and none imports a later one.

mod base;

mod tokenizer;

mod input;

mod dialect;

mod workload;

mod prefix;

mod plan;

mod server;

mod records;

mod worker;

mod coordinator;

mod determinism;

mod analysis;

mod report;

mod sim;

mod cli;

pub use cli::main;
