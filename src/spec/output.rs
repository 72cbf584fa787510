//! What a run is judged by, what it writes, and what it shows.

use std::path::PathBuf;

use super::values::Spelled;
use crate::analysis::{Goodput, Slo, TokenWeights};
use crate::records::ExportFormat;
use crate::report::VisualizerKind;

/// What the run is judged by.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ChecksSpec {
    /// The targets that the run must meet (`--slo`), such as `"ttft_ms.p90<=500".parse()?`.
    pub slos: Vec<Spelled<Slo>>,
    /// Count the requests that meet all of these bounds.
    pub goodput: Option<Spelled<Goodput>>,
    /// The weights for a sum of token rates.
    pub token_weights: Option<Spelled<TokenWeights>>,
    /// The number of GPUs that serve the model, for the tokens a second of each.
    pub gpus: Option<usize>,
    /// What one GPU costs for an hour, in any currency.
    pub gpu_hour_cost: Option<f64>,
    /// Compare each answer with the dataset's.
    pub verify_output: bool,
}

impl ChecksSpec {
    pub(crate) fn slo_texts(&self) -> Vec<String> {
        self.slos.iter().map(|slo| slo.text.clone()).collect()
    }
}

/// What is written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputSpec {
    /// The run folder. The default is a new one under `convbench-runs`.
    pub out_dir: Option<PathBuf>,
    /// A label for the run and its folder.
    pub name: Option<String>,
    /// Save the conversations with the server's answers, for use as an input.
    pub output_file: Option<PathBuf>,
    /// The summary has a window for each of these percentages, which leaves out that share of the
    /// earliest requests.
    pub warmup_percentages: Vec<f64>,
    /// Also write the records in these formats, in the run folder.
    pub export: Vec<ExportFormat>,
    /// The percentiles for tables to show.
    pub percentiles: Vec<f64>,
    /// Write the workbook of vLLM's script in the working directory.
    pub excel_output: bool,
    /// Write the successful measured requests as a JSON array.
    pub stats_json_output: Option<PathBuf>,
    /// Write the verdict and the main figures as Markdown.
    pub markdown: Option<PathBuf>,
    /// Save every request, response and chunk time, in `payloads.jsonl`.
    pub save_payloads: bool,
    /// Send live figures and the summary to this client, which must be installed for Python.
    pub visualizer: Option<VisualizerKind>,
}

impl Default for OutputSpec {
    fn default() -> Self {
        Self {
            out_dir: None,
            name: None,
            output_file: None,
            warmup_percentages: vec![0.0],
            export: Vec::new(),
            percentiles: Vec::new(),
            excel_output: false,
            stats_json_output: None,
            markdown: None,
            save_payloads: false,
            visualizer: None,
        }
    }
}

impl OutputSpec {
    /// Puts every output in this folder, for one of several runs that have the same settings and
    /// must not write over each other's files.
    pub(crate) fn move_into(&mut self, folder: PathBuf) {
        for path in [&mut self.output_file, &mut self.stats_json_output, &mut self.markdown]
            .into_iter()
            .flatten()
        {
            *path = folder.join(path.file_name().unwrap_or_default());
        }
        if self.excel_output {
            self.excel_output = false;
            self.export.push(ExportFormat::Xlsx);
        }
        self.out_dir = Some(folder);
    }
}

/// What is shown on standard error while the run goes.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DisplaySpec {
    /// Show progress and notes. The command does so unless it is given `--quiet`.
    pub progress: bool,
    /// Log each request, and show the whole summary on a terminal, with the time between turns.
    pub verbose: bool,
    /// Log prompts and answers, with their figures.
    pub print_content: bool,
    /// Log every request and each event of its reply.
    pub debug: bool,
    /// Log progress after this many requests, in place of every five seconds.
    pub log_every: Option<usize>,
}
