//! The work on a load's text, which waits until the load is over so that it takes no time from a
//! worker: counting tokens, building the prefix tree, `--verify-output` and `-o`.
//!
//! It reads only the run folder, so it can be run again after a kill. `analysis::cache` then fits
//! the cache's models to the tree.

mod auditor;
mod count_check;
mod counting;
mod output_file;
mod server_prompts;
mod transcript;
mod verify;

pub use auditor::{AuditEnd, Auditor};
pub use server_prompts::ServerPrompts;
