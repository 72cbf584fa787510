//! The real binary against servers whose truth is known. Nothing here leaves loopback.

mod support;

mod arrivals;
mod bad_input;
mod cache;
mod cache_flags;
mod clock;
mod compare;
mod config;
mod determinism;
mod dialects;
mod exports;
mod faults;
mod help;
mod hub;
mod inputs;
mod launch;
mod library;
mod load;
mod lost_work;
mod network;
mod probe;
mod real_server;
mod real_slurm;
mod real_tools;
mod released;
mod requests;
mod results;
mod shards;
mod simulator;
mod streams;
mod sweep;
mod templates;
mod visualizer;
