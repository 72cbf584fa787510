//! Reading the user's files into conversations.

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
mod notes;
mod parquet;
mod plain;
mod reader;
mod size_limit;
mod source_file;
mod trace_scale;
mod writer;

pub use dataset::Dataset;
pub use digest::digest;
pub use file::read_text;
pub use filter::{Filter, FitAll};
pub use formats::FormatName;
pub use generator::Generator;
pub use notes::{CUT_FOR_CONTEXT, Notes, SKIPPED_FOR_CONTEXT, WINDOWED};
pub use plain::make_plain;
pub use reader::{Input, Reader};
pub use writer::write_conversations;

#[cfg(test)]
mod tests;
