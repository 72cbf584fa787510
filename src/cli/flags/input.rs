//! What is sent.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::cli::reading::ReadingFlags;
use crate::cli::values;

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
