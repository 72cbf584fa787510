//! `convbench sim`

use super::reading::named_tokenizer;
use super::values;
use crate::base::error::{Exit, Result};
use crate::coordinator::raise_open_file_limit;
use crate::report::console;
use crate::sim::{Config, Simulator};
use crate::tokenizer::Tokenizer;

#[derive(clap::Parser)]
pub struct SimFlags {
    /// 0 picks a free port; the URL is the first line of standard output
    #[arg(long, default_value_t = 8000)]
    port: u16,

    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,

    /// Count tokens as this folder, tokenizer.json or Hugging Face id does [default: a built-in tokenizer]
    #[arg(short, long)]
    model: Option<String>,

    /// The name that it lists; requests may use any [default: --model, or sim]
    #[arg(long, value_name = "NAME")]
    served_model_name: Option<String>,

    /// Tokens of prompt and answer that one request may hold
    #[arg(long, value_name = "N", default_value = "262144", value_parser = values::positive)]
    context_length: usize,

    /// The prefix cache's size; 0 turns it off
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    cache_tokens: usize,

    /// Tokens in a cache block
    #[arg(long, value_name = "N", default_value = "16", value_parser = values::positive)]
    block_size: usize,

    /// Requests served at once; the rest wait in line
    #[arg(long, value_name = "N", default_value = "256", value_parser = values::positive)]
    slots: usize,

    /// Time to the first token when the whole prompt is cached
    #[arg(long, value_name = "MS", default_value = "10", value_parser = values::not_negative)]
    base_ttft_ms: f64,

    /// Time added for each uncached prompt token
    #[arg(long, value_name = "US", default_value = "50", value_parser = values::not_negative)]
    prefill_us_per_token: f64,

    /// Time between output tokens
    #[arg(long, value_name = "MS", default_value = "5", value_parser = values::not_negative)]
    token_gap_ms: f64,
}

impl SimFlags {
    pub fn bind(self) -> Result<Simulator> {
        let tokenizer = named_tokenizer(self.model.as_deref())?.unwrap_or_else(Tokenizer::builtin);
        let config = Config {
            model_name: self.served_model_name.or(self.model.clone()).unwrap_or("sim".into()),
            model_root: self.model,
            context_length: self.context_length as u32,
            cache_tokens: self.cache_tokens,
            block_size: self.block_size,
            slots: self.slots,
            base_ttft_ms: self.base_ttft_ms,
            prefill_us_per_token: self.prefill_us_per_token,
            token_gap_ms: self.token_gap_ms,
        };
        Simulator::bind(&self.host, self.port, config, tokenizer)
    }
}

pub fn execute(flags: SimFlags) -> Result<Exit> {
    raise_open_file_limit();
    let simulator = flags.bind()?;
    console::result(&simulator.url()?)?;
    console::note("Serving a simulated model. Ctrl-C stops it.");
    simulator.serve().map(|()| Exit::Success)
}
