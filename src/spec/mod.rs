//! `RunSpec`: everything that defines a run.
//!
//! The command line, config files, sweeps and the library all make one, and `run` carries it out.
//! A field has the name and the default of its flag, unless its comment names another flag.

mod cache;
mod check;
mod input;
pub mod limits;
mod load;
mod output;
mod preset;
mod request;
mod run_spec;
mod server;
mod values;

pub use cache::{AuditSpec, CacheSpec};
pub use check::check_enough_for_shards;
pub use input::{ConversationBuilder, InputSpec, ReadingSpec, Source};
pub use load::{LoadSpec, StartAt, ThinkTime};
pub use output::{ChecksSpec, DisplaySpec, OutputSpec};
pub use request::{RequestSpec, SamplingSpec};
pub use run_spec::RunSpec;
pub use server::ServerSpec;
pub use values::{JsonSource, Spelled, TextSource};
