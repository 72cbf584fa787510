//! What people read: progress while a run goes, and its results afterwards.

mod cache;
mod charts;
mod comparison;
pub mod console;
mod content;
mod course;
mod determinism;
mod dry_run;
mod export;
mod findings;
mod forecast;
mod format;
mod headline;
mod html;
mod layout;
mod profile;
mod progress;
mod settings;
mod shards;
mod sweep;
mod table;
mod terminal;
mod value;
mod visualizer;

pub use comparison::comparison_text;
pub use determinism::determinism_text;
pub use dry_run::{DryRun, LoadEstimate, contents_text, dry_run_text, long_pause_text};
pub use export::{Export, StatsJson, SummaryJson, Workbook, exporter};
pub use forecast::{forecast_text, refusal_error};
pub use html::{Html, comparison_page, sweep_page};
pub use profile::{prediction_text, profile_text};
pub use progress::{Progress, Verbosity, WorkBar};
pub use sweep::sweep_text;
pub use terminal::{print_json, print_tables};
pub use visualizer::{Visualizer, VisualizerKind};
