//! Carrying out a `RunSpec`: prepare, load, audit and publish. The command and the library both
//! call this, and it prints no results.

mod determinism;
mod execute;
mod finish;
mod offline;
mod prepare;
mod publish;
mod reading;
mod rebuild;
mod session;
mod settings;
pub mod sweep;

pub use determinism::{DEFAULT_PROMPTS, check_determinism};
pub use execute::{dry_run, execute, masked_spec};
pub use offline::{Offline, with_offline};
pub use publish::{Published, check_markdown_path};
pub use reading::{InputReader, profile};
pub use rebuild::{RebuildSpec, Rebuilt, rebuild};
pub use session::{Session, SessionState};
