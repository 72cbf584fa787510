//! `convbench convert`

use std::path::PathBuf;

use rand::seq::SliceRandom;
use serde_json::json;

use super::prepare::Model;
use super::reading::ReadingFlags;
use super::values;
use crate::base::conversation::Conversation;
use crate::base::error::{Error, Exit, Result};
use crate::base::text::counted;
use crate::base::warning::WarningCode;
use crate::base::{files, seed};
use crate::input::{Dataset, make_plain, write_conversations};
use crate::report::{console, print_json};
use crate::workload::{Synthesizer, with_synthetic_text};

#[derive(clap::Args)]
pub struct ConvertFlags {
    /// Anything that a run takes as its input
    #[arg(value_name = "IN")]
    input: PathBuf,

    /// The conversations JSON to write
    #[arg(value_name = "OUT")]
    output: PathBuf,

    /// A folder, tokenizer.json or Hugging Face id, for generated text, traces and prompt lengths
    #[arg(short, long, alias = "tokenizer")]
    model: Option<String>,

    #[command(flatten)]
    reading: ReadingFlags,

    /// Keep a random sample of this many conversations, in their order
    #[arg(long, value_name = "N", value_parser = values::positive)]
    max_items: Option<usize>,

    /// Skip conversations with fewer messages, questions and answers together
    #[arg(long, value_name = "N")]
    min_turns: Option<usize>,

    /// Skip conversations with a message of fewer characters
    #[arg(long, value_name = "N")]
    min_content_len: Option<usize>,

    /// Skip conversations with a message of more characters
    #[arg(long, value_name = "N")]
    max_content_len: Option<usize>,

    /// Write only what vLLM's multi-turn script can run: text, a question and an answer by turns
    #[arg(long)]
    plain: bool,

    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
}

pub fn execute(flags: ConvertFlags) -> Result<Exit> {
    files::check_writable(&flags.output)?;
    if files::resolve(&flags.output) == files::resolve(&flags.input) {
        return Err(Error::usage(format!("{} would overwrite the input", flags.output.display()))
            .hint("name another file"));
    }
    let tokenizer = Model::named(flags.model.as_deref())?.and_then(|model| model.tokenizer.ok());
    let mut reading = flags.reading.begin(tokenizer.as_ref(), usize::MAX)?;
    reading.filter.min_messages = flags.min_turns;
    (reading.filter.min_content_len, reading.filter.max_content_len) =
        (flags.min_content_len, flags.max_content_len);
    let Dataset { format, mut conversations, mut notes } = reading.dataset(&flags.input, true)?;

    let synthesizer = Synthesizer::if_needed(
        &conversations,
        tokenizer.as_ref(),
        flags.reading.seed,
        Default::default(),
    )?;
    if tokenizer.is_none() && (synthesizer.is_some() || format == "generated") {
        console::warning(
            WarningCode::NoTokenizer,
            "The text has its sizes by the simulator's tokenizer. For a real model's, pass -m.",
        );
    }
    // A trace's requests have no text yet, and get it as they are written.
    let mut plain = |conversation: Conversation, is_due: bool| match flags.plain && is_due {
        true => make_plain(conversation, &mut notes),
        false => Some(conversation),
    };
    conversations = conversations
        .into_iter()
        .filter_map(|conversation| plain(conversation, synthesizer.is_none()))
        .collect();
    if conversations.is_empty() {
        return Err(Error::usage("--plain leaves nothing: every conversation has tools or images"));
    }
    let mut written = 0;
    let spelled = sample(conversations, flags.max_items, flags.reading.seed)
        .flat_map(|conversation| with_synthetic_text(conversation, synthesizer.as_ref()));
    let finished = spelled.filter_map(|conversation| plain(conversation, synthesizer.is_some()));
    write_conversations(&flags.output, finished.inspect(|_| written += 1))?;

    if flags.json {
        print_json(&json!({"format": format, "conversations": written, "notes": notes.lines()}))?;
    } else {
        console::note(&format!(
            "Wrote {} ({format}) to {}",
            counted(written, "conversation"),
            flags.output.display()
        ));
        notes.lines().iter().for_each(|line| console::note(&format!("  {line}")));
    }
    Ok(Exit::Success)
}

fn sample(
    conversations: Vec<Conversation>,
    most: Option<usize>,
    seed: u64,
) -> impl Iterator<Item = Conversation> {
    let mut is_kept: Vec<bool> =
        (0..conversations.len()).map(|index| most.is_none_or(|most| index < most)).collect();
    is_kept.shuffle(&mut seed::rng(seed, "sample", &[]));
    conversations
        .into_iter()
        .zip(is_kept)
        .filter_map(|(conversation, is_kept)| is_kept.then_some(conversation))
}
