//! What is written and shown.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::cli::values::{self, Percentages};
use crate::records::{ExportFormat, Settings};
use crate::report::VisualizerKind;

#[derive(Args, Serialize)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// The run folder [default: convbench-runs/<time>[-name]]
    #[arg(long, value_name = "DIR")]
    #[serde(skip)]
    pub out_dir: Option<PathBuf>,

    /// Take flags from this TOML file; those on the command line win
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub config: Option<PathBuf>,

    /// Print the plan, and send nothing
    #[arg(long)]
    #[serde(skip)]
    pub dry_run: bool,

    /// A label for the run and its folder
    #[arg(long)]
    pub name: Option<String>,

    /// Save the conversations with the server's answers, for use as --input-file
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub output_file: Option<PathBuf>,

    /// Compare each answer with the dataset's; exit code 3 if any differs
    #[arg(long)]
    pub verify_output: bool,

    /// A table for each share of the earliest requests to leave out, such as 0%,20%,50%
    #[arg(long, value_name = "LIST", default_value = "0%", value_parser = values::percentages)]
    pub warmup_percentages: Percentages,

    #[command(flatten)]
    #[serde(flatten)]
    pub results: ResultFlags,

    /// Save every request, response and chunk time, in payloads.jsonl
    #[arg(long)]
    pub save_payloads: bool,

    /// Send live figures and the summary to this client, which must be installed for python3
    #[arg(long, value_name = "CLIENT")]
    pub visualizer: Option<VisualizerKind>,

    /// Log each request, and add the time between turns to the table
    #[arg(short, long)]
    pub verbose: bool,

    /// Log prompts and answers, with their figures
    #[arg(long)]
    #[serde(skip)]
    pub print_content: bool,

    /// Log progress every N requests [default: every 5 s when not on a terminal]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    #[serde(skip)]
    pub log_every: Option<usize>,

    /// Show no progress or notes; warnings and errors remain
    #[arg(short, long)]
    #[serde(skip)]
    pub quiet: bool,
}

impl OutputFlags {
    /// For one of several runs with the same flags, which must not write over each other's files.
    pub fn move_into(&mut self, folder: PathBuf) {
        for path in
            [&mut self.output_file, &mut self.results.stats_json_output].into_iter().flatten()
        {
            *path = folder.join(path.file_name().unwrap_or_default());
        }
        if std::mem::take(&mut self.results.excel_output) {
            self.results.export.push(ExportFormat::Xlsx);
        }
        self.out_dir = Some(folder);
    }
}

// Shared by every command that ends in a summary.
#[derive(Args, Default, Serialize)]
pub struct ResultFlags {
    /// Also write these in the run folder
    #[arg(long, value_name = "FORMATS", value_delimiter = ',', ignore_case = true)]
    pub export: Vec<ExportFormat>,

    /// Show these percentiles in the tables, such as 50,66,95
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::percentile)]
    pub percentiles: Vec<f64>,

    /// Print the summary as JSON in place of the tables
    #[arg(long)]
    #[serde(skip)]
    pub json: bool,

    /// Write statistics_<clients>_clients__<time>.xlsx in the working directory
    #[arg(short, long)]
    #[serde(skip)]
    pub excel_output: bool,

    /// Write the successful measured requests as a JSON array
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub stats_json_output: Option<PathBuf>,

    /// For a sweep's point or a program's run, whose results someone else prints.
    #[arg(skip)]
    #[serde(skip)]
    pub is_silent: bool,
}

impl ResultFlags {
    pub fn apply_to(&self, settings: &mut Settings) {
        settings.export.extend(&self.export);
        if !self.percentiles.is_empty() {
            settings.percentiles.clone_from(&self.percentiles);
        }
    }
}
