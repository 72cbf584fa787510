//! `convbench inspect`

use std::path::PathBuf;

use super::reading::{ReadingFlags, named_tokenizer, profile};
use crate::base::error::{Exit, Result};
use crate::report::{console, print_json, profile_text};

#[derive(clap::Args)]
pub struct InspectFlags {
    /// Anything that a run takes as its input
    #[arg(short, long, value_name = "FILE")]
    input_file: PathBuf,

    /// A folder, tokenizer.json or Hugging Face id [default: sizes in characters]
    #[arg(short, long, alias = "tokenizer")]
    model: Option<String>,

    #[command(flatten)]
    reading: ReadingFlags,

    /// Print the result as JSON in place of the table
    #[arg(long)]
    json: bool,
}

pub fn execute(flags: InspectFlags) -> Result<Exit> {
    let tokenizer = named_tokenizer(flags.model.as_deref())?;
    let dataset =
        flags.reading.begin(tokenizer.as_ref(), usize::MAX)?.dataset(&flags.input_file, false)?;
    let profile = profile(&dataset, tokenizer.as_ref());
    if flags.json { print_json(&profile) } else { console::result(&profile_text(&profile, true)) }
        .map(|()| Exit::Success)
}
