//! The real binary against servers whose truth is known. Nothing here leaves loopback.

mod support;

mod bad_input;
mod cache;
mod cache_flags;
mod clock;
mod determinism;
mod dialects;
mod faults;
mod hub;
mod inputs;
mod launch;
mod load;
mod network;
mod probe;
mod real_server;
mod requests;
mod results;
mod simulator;
mod streams;
mod templates;
