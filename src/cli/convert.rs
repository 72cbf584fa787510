//! `convbench convert`

use std::path::PathBuf;

use clap::{ArgMatches, Args, Command, ValueEnum};
use rand::seq::SliceRandom;
use serde_json::json;

use super::arguments::{own_flags, read_options, with_flags};
use super::flags::input::reading_flags;
use super::values;
use crate::base::conversation::Conversation;
use crate::base::error::{Error, Exit, Result};
use crate::base::text::counted;
use crate::base::warning::WarningCode;
use crate::base::{files, seed};
use crate::dialect::RequestOptions;
use crate::input::{Dataset, Notes, make_plain, write_conversations, write_trace};
use crate::model::{Model, TokenCache, Tokenizer};
use crate::prefix::LayoutChoice;
use crate::report::{console, print_json};
use crate::run::InputReader;
use crate::spec::InputSpec;
use crate::workload::{Isolation, Synthesizer, Tracer, standalone_requests};

#[derive(Args)]
struct ConvertFlags {
    /// Anything that a run takes as its input
    #[arg(value_name = "IN")]
    input: PathBuf,

    /// The file to write, or - for stdout
    #[arg(value_name = "OUT")]
    output: PathBuf,

    /// What to write
    #[arg(long, value_name = "KIND", default_value = "conversations")]
    to: Target,

    /// A folder, tokenizer.json or Hugging Face id, for generated text, traces and prompt lengths
    #[arg(short, long, alias = "tokenizer")]
    model: Option<String>,

    /// Keep a random sample of this many conversations, in their order
    #[arg(long, value_name = "N", value_parser = values::count)]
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
    #[arg(long, conflicts_with = "to")]
    plain: bool,

    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Target {
    /// Conversations JSON
    Conversations,
    /// Only sizes, times and hashes, with no text
    Trace,
}

pub fn command() -> Command {
    let command = ConvertFlags::augment_args(Command::new("convert"));
    with_flags(command, &reading_flags())
        .about("Write any input as conversations JSON, or as a trace")
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let flags: ConvertFlags = own_flags(matches);
    let reading = read_options(&reading_flags(), matches)?.spec.input.reading;
    files::check_writable(&flags.output)?;
    let is_to_stdout = files::is_standard_stream(&flags.output);
    if is_to_stdout && flags.json {
        return Err(Error::usage("--json would print into the output").hint("name a file to write"));
    }
    if !is_to_stdout && files::resolve(&flags.output) == files::resolve(&flags.input) {
        return Err(Error::usage(format!("{} would overwrite the input", flags.output.display()))
            .hint("name another file"));
    }
    let model = Model::load_if_named(flags.model.as_deref())?;
    let tokenizer = model.as_ref().and_then(Model::tokenizer);
    let mut reader = InputReader::new(&reading, tokenizer, usize::MAX)?;
    reader.filter.min_messages = flags.min_turns;
    reader.filter.min_content_len = flags.min_content_len;
    reader.filter.max_content_len = flags.max_content_len;
    let Dataset { format, mut conversations, mut notes } = reader.dataset(&flags.input)?;

    let is_trace = conversations.iter().any(Conversation::is_traced);
    let changes_kind = if flags.to == Target::Trace { !is_trace } else { is_trace };
    if tokenizer.is_none() && (changes_kind || format == "generated") {
        console::warning(
            WarningCode::NoTokenizer,
            "The text has its sizes by the simulator's tokenizer. For a real model's, pass -m.",
        );
    }
    // The requests of a trace or a log are made whole only as they are written, and only then plain.
    let is_made_plain_late = is_trace || conversations.iter().any(Conversation::is_logged);
    if flags.plain && !is_made_plain_late {
        conversations = all_plain(conversations, &mut notes)?;
    }
    let conversations = sample(conversations, flags.max_items, reading.seed);
    let mut num_written = 0;
    if flags.to == Target::Trace {
        num_written = conversations.len();
        write_trace(&flags.output, traced(conversations, model.as_ref())?)?;
    } else {
        let synthesizer =
            Synthesizer::if_needed(&conversations, tokenizer, reading.seed, Isolation::default())?;
        let mut to_write = conversations
            .into_iter()
            .flat_map(|conversation| standalone_requests(conversation, synthesizer.as_ref()))
            .filter_map(|mut conversation| {
                if flags.plain && is_made_plain_late {
                    conversation = make_plain(conversation, &mut notes)?;
                }
                num_written += 1;
                Some(conversation)
            })
            .peekable();
        if flags.plain && to_write.peek().is_none() {
            return Err(nothing_is_plain());
        }
        write_conversations(&flags.output, to_write)?;
    }

    if flags.json {
        print_json(
            &json!({"format": format, "conversations": num_written, "notes": notes.lines()}),
        )?;
    } else {
        let written = counted(num_written, "conversation");
        console::note(&format!("Wrote {written} ({format}) to {}", flags.output.display()));
        for line in notes.lines() {
            console::note(&format!("  {line}"));
        }
    }
    Ok(Exit::Success)
}

fn traced(conversations: Vec<Conversation>, model: Option<&Model>) -> Result<Vec<Conversation>> {
    let layout = match model {
        Some(model) => LayoutChoice::of(model, &RequestOptions::default()).0,
        None => LayoutChoice::ChatMl,
    };
    let builtin = Tokenizer::builtin();
    let tokens = TokenCache::new(model.and_then(Model::tokenizer).unwrap_or(&builtin));
    let patch_size = InputSpec::default().image_patch_size;
    Tracer::new(&tokens, layout.compile()?.puts_tools_first(), patch_size).trace_all(conversations)
}

fn all_plain(conversations: Vec<Conversation>, notes: &mut Notes) -> Result<Vec<Conversation>> {
    let streams = conversations.into_iter().flat_map(Conversation::into_streams);
    let plain: Vec<Conversation> = streams.filter_map(|own| make_plain(own, notes)).collect();
    if plain.is_empty() {
        return Err(nothing_is_plain());
    }
    Ok(plain)
}

fn nothing_is_plain() -> Error {
    Error::usage("--plain leaves nothing: every conversation has tools or images")
}

/// The sample keeps the conversations' order.
fn sample(
    mut conversations: Vec<Conversation>,
    size: Option<usize>,
    seed: u64,
) -> Vec<Conversation> {
    let Some(size) = size else { return conversations };
    let mut is_kept: Vec<bool> = (0..conversations.len()).map(|index| index < size).collect();
    is_kept.shuffle(&mut seed::rng(seed, "sample", &[]));
    let mut is_kept = is_kept.into_iter();
    conversations.retain(|_| is_kept.next() == Some(true));
    conversations
}
