//! The layouts of records, each in a file of its own, and telling which one a file has.

mod agent_log;
mod conversations;
mod detect;
mod format;
mod name;
mod prompts;
mod questions;
mod scraped;
mod sharegpt;
mod sizes;
mod subagents;
mod template;
mod trace;
mod transcripts;
mod ultrachat;
pub mod weka;
mod wildchat;

pub use detect::{MAX_RECORDS_CHECKED, detect, has_dataset_key, implementation};
pub use format::{Format, RecordGroup};
pub use name::FormatName;
pub use sizes::OUTPUT_KEYS;
pub use template::PromptTemplate;
pub use trace::TRACE_VERSION;
pub use transcripts::Filler;
