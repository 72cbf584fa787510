//! The flags of a run. They serialise as the run's settings, so a secret must be skipped here.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::reading::ReadingFlags;
use super::values::{self, Percentages, Spelled};
use crate::analysis::{Goodput, Slo, TokenWeights};
use crate::base::shard::Shard;
use crate::dialect::{Api, OwnDialect};
use crate::plan::{Sampling, ThinkTime};
use crate::records::{ExportFormat, Settings, shard_folder};
use crate::report::Tracker;
use crate::server::Address;
use crate::workload::{History, Scope};

#[derive(Args, Serialize)]
pub struct RunFlags {
    #[command(flatten)]
    #[serde(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub server: ServerFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub load: LoadFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub request: RequestFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub cache: CacheFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub checks: CheckFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    #[serde(skip)]
    pub machines: MachineFlags,
    /// A program's own, in place of --api.
    #[arg(skip)]
    #[serde(skip)]
    pub own_dialect: Option<OwnDialect>,
}

impl RunFlags {
    /// What one flag implies for others.
    pub fn fill_in(&mut self) {
        let load = &mut self.load;
        self.input.repeat |= self.input.prompt.is_some();
        if self.input.prompt.is_some() && load.duration.is_none() {
            load.max_num_requests.get_or_insert(load.num_clients.unwrap_or(1));
        }
        if let Some((shard, out_dir)) = self.machines.shard.zip(self.output.out_dir.as_deref()) {
            self.output.move_into(shard_folder(out_dir, shard));
        }
    }

    /// For arguments that this program wrote itself.
    pub fn parse<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Self {
        let matches = Self::augment_args(clap::Command::new("").no_binary_name(true))
            .get_matches_from(arguments);
        clap::FromArgMatches::from_arg_matches(&matches)
            .expect("they were matched against these flags")
    }
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Input")]
pub struct InputFlags {
    /// A dataset, trace or generator config, a folder of them, or a built-in workload: chat,
    /// small-chat, long-document, coding-agent, shared-prefix, prefill-ladder
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub input_file: Option<PathBuf>,

    /// Send this one prompt in place of a file, once for each client or -n times
    #[arg(long, value_name = "TEXT|@FILE", conflicts_with = "input_file")]
    #[serde(skip)]
    pub prompt: Option<String>,

    /// The model's folder, tokenizer.json or Hugging Face id [default: the server's only model]
    #[arg(short, long)]
    pub model: Option<String>,

    /// A folder, tokenizer.json or Hugging Face id to count tokens with [default: --model]
    #[arg(long, value_name = "MODEL")]
    pub tokenizer: Option<String>,

    #[command(flatten)]
    #[serde(flatten)]
    pub reading: ReadingFlags,

    /// Start over when the input runs out, until -n or --duration is met
    #[arg(long)]
    pub repeat: bool,

    /// Where the server gives no count, an image is a token for each square of this many pixels a side
    #[arg(long, value_name = "N", default_value = "28", value_parser = values::positive)]
    pub image_patch_size: usize,

    /// Accepted for vLLM's script; no code is ever run
    #[arg(long)]
    #[serde(skip)]
    pub trust_remote_code: bool,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Server")]
pub struct ServerFlags {
    /// The server, with or without the scheme, /v1 or the endpoint's path
    #[arg(short, long, default_value = "http://localhost:8000")]
    #[serde(skip)]
    pub url: String,

    /// The server's dialect [default: that of the endpoint in --url, or chat]
    #[arg(long)]
    api: Option<Api>,

    /// The model's name in the API [default: --model]
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    pub served_model_name: Option<String>,

    /// The server's key [default: $OPENAI_API_KEY]
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    #[serde(skip)]
    pub api_key: Option<String>,

    /// An extra header, as 'Name: value' or Name=value; repeatable
    #[arg(long)]
    #[serde(skip)]
    pub header: Vec<String>,

    /// Send the conversation's id in this header, for a router
    #[arg(long, value_name = "NAME")]
    pub affinity_header: Option<String>,

    /// Trust the certificates in this PEM file too
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub ca_file: Option<PathBuf>,

    /// Accept any certificate
    #[arg(long)]
    pub insecure: bool,

    /// An http:// proxy; '' for none [default: the proxy variables, except for this machine]
    #[arg(long, value_name = "URL")]
    #[serde(skip)]
    pub proxy: Option<String>,

    /// Start the server with this shell command, keep its log, and stop it afterwards
    #[arg(long, value_name = "COMMAND")]
    pub launch: Option<String>,

    /// How long to wait for the server to come up [default: 30s, or 10m with --launch]
    #[arg(long, value_name = "TIME", value_parser = values::seconds)]
    pub ready_timeout: Option<f64>,

    /// Send no probe request before the run
    #[arg(long)]
    pub no_test_connection: bool,

    /// Time to open a connection
    #[arg(long, value_name = "TIME", default_value = "10", value_parser = values::positive_seconds)]
    pub connect_timeout: f64,

    /// Longest silence within a request [default: none]
    #[arg(long, value_name = "TIME", value_parser = values::positive_seconds)]
    pub read_timeout: Option<f64>,

    /// Time for a whole request; raised to 0.2 s for each requested token
    #[arg(long, value_name = "TIME", default_value = "120", value_parser = values::positive_seconds)]
    pub request_timeout_sec: f64,

    /// Try a failed request again, with back-off; every attempt is a record
    #[arg(
        long,
        value_name = "N",
        default_value_t = 0,
        env = "MULTITURN_BENCH_MAX_RETRIES",
        hide_env = true
    )]
    pub max_retries: u32,

    /// Stop with exit code 1 when over this share of requests fails, such as 0.05 or 5%
    #[arg(long, value_name = "SHARE", value_parser = values::share)]
    pub max_error_rate: Option<f64>,

    /// Log every request and each event of its reply
    #[arg(long)]
    pub debug: bool,
}

impl ServerFlags {
    pub fn api(&self) -> Api {
        self.api.or_else(|| Address::parse(&self.url).ok()?.named_api()).unwrap_or_default()
    }
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Load")]
pub struct LoadFlags {
    /// Clients, each with one request in flight; in an open loop, a limit on those [default: 1]
    #[arg(short = 'p', long, value_name = "N", value_parser = values::positive)]
    pub num_clients: Option<usize>,

    /// Conversations open at once, over all clients [default: --num-clients]
    #[arg(short = 'k', long, value_name = "N", value_parser = values::positive)]
    pub max_active_conversations: Option<usize>,

    /// Send exactly N measured requests, if the input holds them [default: all]
    #[arg(short = 'n', long, value_name = "N", value_parser = values::positive)]
    pub max_num_requests: Option<usize>,

    /// Start no request after this long, such as 90s
    #[arg(long, value_name = "TIME", value_parser = values::positive_seconds)]
    pub duration: Option<f64>,

    /// An open loop: start this many conversations a second, however slow the server is
    #[arg(long, value_name = "RATE", value_parser = values::above_zero)]
    pub arrival_rate: Option<f64>,

    /// The gaps between arrivals: 1 is Poisson, less is bursty, and inf is even [default: 1]
    #[arg(long, value_name = "X", value_parser = values::burstiness)]
    pub burstiness: Option<Spelled<f64>>,

    /// From an answer to its conversation's next turn: 2s, exp:2s or 1s..5s [default: the input's own, or none]
    #[arg(long, value_name = "TIME", value_parser = values::think_time)]
    pub think_time: Option<Spelled<ThinkTime>>,

    /// Raise the rate, or the number of clients, from nothing over this long
    #[arg(long, value_name = "TIME", value_parser = values::seconds)]
    pub ramp_up: Option<f64>,

    /// Play the times of a trace or agent log this many times as fast [default: 1]
    #[arg(long, value_name = "X", value_parser = values::above_zero)]
    pub trace_speed: Option<f64>,

    /// Which of its open conversations a client serves next
    #[arg(long, value_name = "ORDER", default_value = "round_robin")]
    pub conversation_sampling: Sampling,

    /// After each answer a client pauses for a random time, 1/RATE seconds on average; 0 is no pause
    #[arg(long, value_name = "RATE", default_value = "0", value_parser = values::not_negative)]
    pub request_rate: f64,

    /// First send every conversation's first request, unmeasured
    #[arg(long)]
    pub warmup_step: bool,

    /// Cap the answers of the warm-up step
    #[arg(long, value_name = "N", requires = "warmup_step", value_parser = values::positive)]
    pub warmup_max_tokens: Option<usize>,

    /// Send every turn; by default the run ends when a finished conversation can't be replaced
    #[arg(long)]
    pub no_early_stop: bool,

    /// Processes that share the clients [default: the cores, at most 16]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub workers: Option<usize>,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Request")]
pub struct RequestFlags {
    /// min_tokens; 0 is the length of the dataset's answer, and a negative number sends none
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub limit_min_tokens: i32,

    /// max_tokens; 0 is the length of the dataset's answer, and a negative number sends none
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub limit_max_tokens: i32,

    /// Ask for whole replies; TTFT and TPOT are then unknown
    #[arg(long)]
    pub no_stream: bool,

    /// Send the conversation's id as the field conversation_id and the header X-Session-ID
    #[arg(long)]
    pub send_conversation_id: bool,

    /// Whose answers go into the history; dataset gives two runs identical prompts
    #[arg(long, default_value = "live")]
    pub history: History,

    /// Send the model's reasoning back in the history
    #[arg(long)]
    pub keep_reasoning: bool,

    /// With --api completions, send the messages' bare text
    #[arg(long)]
    pub no_chat_template: bool,

    /// Fields to merge into every body; null removes one
    #[arg(long, value_name = "JSON|@FILE")]
    #[serde(skip)]
    pub extra_args: Option<String>,

    /// A body to start from; with %p or %messages in it, the whole body
    #[arg(long, value_name = "JSON|@FILE")]
    #[serde(skip)]
    pub query_template: Option<String>,

    #[command(flatten)]
    #[serde(flatten)]
    pub sampling: SamplingFlags,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingFlags {
    /// Randomness of the answers [default: 0]
    #[arg(long, value_name = "X", value_parser = values::not_negative)]
    pub temperature: Option<f64>,

    /// Sample from the likeliest tokens that add up to this share
    #[arg(long, value_name = "X", value_parser = values::share)]
    pub top_p: Option<f64>,

    /// Sample from this many of the likeliest tokens
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub top_k: Option<i64>,

    /// Discourage tokens by how often they have appeared
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = values::finite)]
    pub frequency_penalty: Option<f64>,

    /// Discourage tokens that have appeared at all
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = values::finite)]
    pub presence_penalty: Option<f64>,

    /// Scale down tokens that have appeared; 1 is neutral
    #[arg(long, value_name = "X", value_parser = values::not_negative)]
    pub repetition_penalty: Option<f64>,

    /// Ask for log probabilities, with N alternatives for each token
    #[arg(long, value_name = "N")]
    pub logprobs: Option<Option<u32>>,

    /// Answers for each request; the first goes into the history
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub n_choices: Option<usize>,

    /// End an answer at any of these texts
    #[arg(long, value_name = "TEXT", num_args = 1..)]
    pub stop: Vec<String>,

    /// End an answer at any of these tokens
    #[arg(long, value_name = "ID", num_args = 1.., value_delimiter = ',')]
    pub stop_token_ids: Vec<u32>,

    /// The seed that the server samples with [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub request_seed: Option<i64>,

    /// Generate past the end of the answer, up to max_tokens
    #[arg(long)]
    pub ignore_eos: bool,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Cache")]
pub struct CacheFlags {
    #[command(flatten)]
    #[serde(flatten)]
    pub audit: AuditFlags,

    /// Start prompts with a few random words, so that they share a cache only within this scope [default: none]
    #[arg(long, value_name = "SCOPE")]
    pub cache_isolation: Option<Scope>,

    /// Empty every tier of the server's cache before the run, and check that it worked
    #[arg(long)]
    pub reset_cache: bool,

    /// Empty the GPU tier after the warm-up step, so that later turns reload from offload
    #[arg(long, requires = "warmup_step")]
    pub reset_after_warmup: bool,

    /// A Prometheus page to read each second; repeatable; '' for none [default: the server's own]
    #[arg(long, value_name = "URL")]
    #[serde(skip)]
    pub metrics_url: Vec<String>,

    /// The response header in which a router names the replica that answered
    #[arg(long, value_name = "NAME", value_parser = values::header_name)]
    pub replica_header: Option<String>,
}

// Shared by every command that judges a run.
#[derive(Args, Serialize)]
#[command(next_help_heading = "Checks")]
pub struct CheckFlags {
    /// A target such as 'ttft_ms.p90<=5000' or 'success_rate>=99%'; repeatable; exit code 3 if one is missed
    #[arg(long, value_name = "TARGET", value_delimiter = ',', value_parser = values::checked::<Slo>)]
    pub slo: Vec<String>,

    /// Count the requests that meet all of these, such as 'ttft_ms<=500,tpot_ms<=50'
    #[arg(long, value_name = "BOUNDS", value_parser = values::checked::<Goodput>)]
    pub goodput: Option<String>,

    /// For a weighted sum of token rates, such as output=16.8,input=2.8,cached=0.56
    #[arg(long, value_name = "WEIGHTS", value_parser = values::checked::<TokenWeights>)]
    pub token_weights: Option<String>,
}

impl CheckFlags {
    pub fn apply_to(&self, settings: &mut Settings) {
        if !self.slo.is_empty() {
            settings.slo.clone_from(&self.slo);
        }
        settings.goodput = self.goodput.clone().or(settings.goodput.take());
        settings.token_weights = self.token_weights.clone().or(settings.token_weights.take());
    }
}

// Shared by every command that makes a cache audit.
#[derive(Args, Serialize)]
pub struct AuditFlags {
    /// The step in which the server's cache hits [default: the server's own figure, or 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    pub cache_block_size: Option<u32>,

    /// Also predict the hit rate of caches of these sizes, such as 400k,3M
    #[arg(long, value_name = "TOKENS", value_delimiter = ',', value_parser = values::tokens)]
    pub cache_sizes: Vec<usize>,
}

impl AuditFlags {
    pub fn apply_to(&self, settings: &mut Settings) {
        settings.cache_block_size = self.cache_block_size.or(settings.cache_block_size);
        settings.cache_sizes.extend(self.cache_sizes.iter().map(|&size| size as u64));
    }
}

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
    pub visualizer: Option<Tracker>,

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

#[derive(Args, Default)]
#[command(next_help_heading = "Machines")]
pub struct MachineFlags {
    /// Send this machine's share of the run: I/N with I from 0, auto under srun, or auto/N in a Kubernetes
    /// Indexed Job. All shards name one shared --out-dir, and -p, -k, -n and rates are totals
    #[arg(long, value_name = "I/N|auto", value_parser = values::shard)]
    pub shard: Option<Shard>,
    /// How long to wait for a shard that has not joined, or has fallen silent [default: --ready-timeout, or 1m]
    #[arg(long, value_name = "TIME", requires = "shard", value_parser = values::positive_seconds)]
    pub shard_timeout: Option<f64>,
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
