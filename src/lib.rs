//! Replays multi-turn conversations against an LLM server and reports how it behaved.
//!
//! Fill in a [`RunSpec`], and give it to a [`Runner`]:
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use convbench::{RunSpec, Runner, Source};
//!
//! let mut spec = RunSpec::new("localhost:8000", Source::File("sharegpt.json".into()));
//! spec.load.num_clients = Some(16);
//! spec.load.duration = Some(Duration::from_secs(60));
//! spec.checks.slos.push("ttft_ms.p90<=500".parse()?);
//!
//! let summary = Runner::new(spec).run()?.summary;
//! if let Some(ttft) = summary.ttft_ms {
//!     println!("TTFT p90 is {:.0} ms; target met: {}", ttft.p90, summary.passed_checks);
//! }
//! # Ok::<(), convbench::Error>(())
//! ```
//!
//! A [`CancelToken`] stops a run, a [`Dialect`] speaks to a server with an API of its own, and
//! [`Benchmark`] sets a run up with the command's flags.
#![warn(missing_docs)]

// No module imports one that is listed after it. The blank lines keep rustfmt from sorting them.

mod base;

mod model;

mod input;

mod dialect;

mod workload;

mod prefix;

mod plan;

mod transport;

mod server;

mod recorder;
mod records;

mod load;

mod audit;

mod determinism;

mod analysis;

mod diagnosis;

mod report;

mod sim;

mod spec;

mod run;

mod cli;

mod library;

#[doc(hidden)]
pub mod fuzzing;

pub use analysis::{Goodput, Preset, Slo, TokenWeights};
pub use base::cancel::CancelToken;
pub use base::error::{Error, ErrorKind};
pub use base::shard::Shard;
pub use base::warning::{Warning, WarningCode};
pub use cli::main;
pub use dialect::Api;
pub use dialect::own::{Delta, Dialect};
pub use input::FormatName;
pub use library::{
    Benchmark, CacheFigures, Request, RequestCounts, Results, RunResults, RunSummary, Runner,
    SloOutcome, TimeDistribution, TokenFigures,
};
pub use plan::{Route, Sampling};
pub use records::{ExportFormat, Status};
pub use report::VisualizerKind;
pub use serde_json;
pub use spec::{
    AuditSpec, CacheSpec, ChecksSpec, ConversationBuilder as Conversation, DisplaySpec, InputSpec,
    JsonSource, LoadSpec, OutputSpec, ReadingSpec, RequestSpec, RunSpec, SamplingSpec, ServerSpec,
    Source, Spelled, StartAt, TextSource, ThinkTime,
};
pub use workload::{AnswerLength, FitContext, History, IsolationScope};
