//! Replays multi-turn conversations against an LLM server and reports how it behaved.
//!
//! ```no_run
//! use convbench::{Benchmark, Conversation};
//!
//! let results = Benchmark::new("http://localhost:8000")
//!     .conversations([Conversation::new("greeting").user("Hello!")])
//!     .on_request(|request| println!("{:?} ms: {}", request.ttft_ms, request.answer))
//!     .run()?;
//! println!("{}", results.summary["cache"]["hit_rate"]);
//! # Ok::<(), convbench::Error>(())
//! ```

// The modules are listed in the order that data flows, and none imports a later one.

mod base;

mod model;

mod input;

mod dialect;

mod workload;

mod prefix;

mod plan;

mod transport;

mod server;

mod records;

mod load;

mod determinism;

mod analysis;

mod report;

mod sim;

mod cli;

mod library;

pub use base::cancel::CancelToken;
pub use base::error::ErrorKind;
pub use cli::main;
pub use dialect::own::{Delta, Dialect};
pub use library::{Benchmark, Conversation, Error, Request, Results};
pub use serde_json;
