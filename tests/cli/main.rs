//! The real binary against servers whose truth is known. Nothing here leaves loopback.

mod support;

mod bad_input;
mod clock;
mod hub;
mod load;
mod real_server;
mod requests;
mod results;
mod simulator;
