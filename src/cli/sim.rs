//! `convbench sim`

use clap::{ArgMatches, Args, Command};

use super::arguments::own_flags;
use super::values;
use crate::base::error::{Exit, Result};
use crate::load::raise_open_file_limit;
use crate::model::{Model, Tokenizer};
use crate::report::console;
use crate::sim::{Router, SimConfig, Simulator, Tier};

#[derive(Args)]
struct SimFlags {
    /// 0 picks a free port; the URL is the first line of standard output
    #[arg(long, default_value_t = 8000)]
    port: u16,

    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,

    /// Use the tokenizer and chat template of this folder, tokenizer.json or Hugging Face id [default: built-in ones]
    #[arg(short, long)]
    model: Option<String>,

    /// The name that it lists; requests may use any [default: --model, or sim]
    #[arg(long, value_name = "NAME")]
    served_model_name: Option<String>,

    /// Tokens of prompt and answer that one request may hold
    #[arg(long, value_name = "N", default_value_t = SimConfig::default().context_length as usize, value_parser = values::count)]
    context_length: usize,

    /// The prefix cache's size, which running requests share; 0 turns it off
    #[arg(long, value_name = "N", default_value_t = SimConfig::default().cache_tokens as u64, value_parser = values::tokens)]
    cache_tokens: u64,

    /// The size of a second tier, which also holds all that the first does; 0 is none
    #[arg(long, value_name = "N", default_value_t = SimConfig::default().offload_tokens as u64, value_parser = values::tokens)]
    offload_tokens: u64,

    /// Make the second tier keep only prompts, in chunks of this many tokens, as LMCache does
    #[arg(long, value_name = "N", value_parser = values::count)]
    offload_chunk_size: Option<usize>,

    /// Let a prefix hit only up to a checkpoint, as with sliding-window or recurrent layers
    #[arg(long)]
    checkpoints: bool,

    /// Change every answer whose prompt hit this tier
    #[arg(long, value_name = "TIER")]
    corrupt: Option<Tier>,

    /// Servers behind a router, each with its own cache and slots; the header X-Replica names one
    #[arg(long, value_name = "N", default_value_t = SimConfig::default().replicas as u16, value_parser = clap::value_parser!(u16).range(1..=1024))]
    replicas: u16,

    /// How a replica is chosen
    #[arg(long, value_enum, default_value_t = SimConfig::default().router)]
    router: Router,

    /// Tokens in a cache block
    #[arg(long, value_name = "N", default_value_t = SimConfig::default().block_size, value_parser = values::count)]
    block_size: usize,

    /// Requests served at once; the rest wait in line
    #[arg(long, value_name = "N", default_value_t = SimConfig::default().slots, value_parser = values::count)]
    slots: usize,

    /// Time to the first token when the whole prompt is cached
    #[arg(long, value_name = "MS", default_value_t = SimConfig::default().base_ttft_ms, value_parser = values::not_negative)]
    base_ttft_ms: f64,

    /// Time added for each uncached prompt token
    #[arg(long, value_name = "US", default_value_t = SimConfig::default().prefill_us_per_token, value_parser = values::not_negative)]
    prefill_us_per_token: f64,

    /// Time added for each prompt token that comes from the second tier
    #[arg(long, value_name = "US", default_value_t = SimConfig::default().reload_us_per_token, value_parser = values::not_negative)]
    reload_us_per_token: f64,

    /// Time between output tokens
    #[arg(long, value_name = "MS", default_value_t = SimConfig::default().token_gap_ms, value_parser = values::not_negative)]
    token_gap_ms: f64,
}

impl SimFlags {
    fn bind(self) -> Result<Simulator> {
        let model = Model::load_if_named(self.model.as_deref())?;
        let template = model.as_ref().and_then(|model| model.usable_template().ok());
        let renderer = template.map(|(_, renderer)| renderer);
        let tokenizer =
            model.and_then(|model| model.tokenizer.ok()).unwrap_or_else(Tokenizer::builtin);
        let config = SimConfig {
            model_name: self
                .served_model_name
                .or(self.model.clone())
                .unwrap_or(SimConfig::default().model_name),
            model_root: self.model,
            context_length: self.context_length as u32,
            cache_tokens: self.cache_tokens as usize,
            offload_tokens: self.offload_tokens as usize,
            offload_chunk_size: self.offload_chunk_size,
            checkpoints: self.checkpoints,
            replicas: self.replicas.into(),
            router: self.router,
            corrupt: self.corrupt,
            reload_us_per_token: self.reload_us_per_token,
            block_size: self.block_size,
            slots: self.slots,
            base_ttft_ms: self.base_ttft_ms,
            prefill_us_per_token: self.prefill_us_per_token,
            token_gap_ms: self.token_gap_ms,
        };
        Simulator::bind(&self.host, self.port, config, tokenizer, renderer)
    }
}

pub fn command() -> Command {
    SimFlags::augment_args(Command::new("sim")).about("Serve a simulated model with a prefix cache")
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    raise_open_file_limit();
    let flags: SimFlags = own_flags(matches);
    let simulator = flags.bind()?;
    console::result(&simulator.url()?)?;
    console::note("Serving a simulated model. Ctrl-C stops it.");
    simulator.serve()?;
    Ok(Exit::Success)
}
