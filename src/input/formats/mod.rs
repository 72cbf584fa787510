//! The layouts of records, each in a file of its own, and telling which one a file has.

mod agent_log;
mod conversations;
mod detect;
mod fields;
mod format;
mod lines;
mod message;
mod mooncake;
mod name;
mod prompts;
mod questions;
mod request;
mod scraped;
mod sharegpt;
mod ultrachat;
mod weka;
mod wildchat;

pub use detect::{detect, detect_in_text};
pub use format::{Format, RecordGroup};
pub use lines::lines_to_json;
pub use name::FormatName;
pub use request::default_request_points;
