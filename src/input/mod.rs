//! Reading the user's files into conversations.

mod api;
mod builtin;
mod dataset;
mod digest;
mod document;
mod encoding;
mod file;
mod filter;
mod folder;
mod formats;
mod generator;
mod images;
mod lines;
mod notes;
mod parquet;
mod parquet_parts;
mod plain;
mod reader;
mod record;
mod request_log;
mod size_limit;
mod source_file;
mod table;
mod timed_tree;
mod trace_scale;
mod unused;
mod values;
mod writer;

pub use api::whole_reply;
pub use dataset::Dataset;
pub use digest::digest;
pub use file::{read_text, unpack};
pub use filter::{Filter, FitAll};
pub use formats::{FormatName, PromptTemplate};
pub use generator::Generator;
pub use notes::{CUT_FOR_CONTEXT, Notes, SKIPPED_FOR_CONTEXT, WINDOWED};
pub use plain::make_plain;
pub use reader::{Input, Reader};
pub use request_log::{LoggedSession, is_other_endpoint, write_request_log};
pub use source_file::ReadingRule;
pub use writer::{write_conversations, write_trace};

#[cfg(test)]
mod tests;
