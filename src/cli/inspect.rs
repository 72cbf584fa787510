//! `convbench inspect`

use std::path::PathBuf;

use clap::{ArgMatches, Args, Command};

use super::arguments::{own_flags, read_options, with_flags};
use super::flags::{Flag, cache, input, load};
use crate::analysis::cache::audit;
use crate::analysis::offline::records_by_plan;
use crate::analysis::{Cache, SizeUnit};
use crate::base::conversation::Conversation;
use crate::base::error::{Exit, Result};
use crate::base::text::counted;
use crate::plan::Plan;
use crate::report::{console, prediction_text, print_json, profile_text};
use crate::run::{Offline, profile, with_offline};

#[derive(Args)]
struct InspectFlags {
    /// Anything that a run takes as its input
    #[arg(short, long, value_name = "FILE")]
    input_file: PathBuf,

    /// A folder, tokenizer.json or Hugging Face id [default: sizes in characters]
    #[arg(short, long, alias = "tokenizer")]
    model: Option<String>,

    /// Print the result as JSON in place of the table
    #[arg(long)]
    json: bool,
}

fn shared_flags() -> Vec<Flag> {
    let mut flags = input::reading_flags();
    flags.extend([
        load::num_clients().help("Predict the cache for a run with this many clients [default: 1]"),
        load::max_active_conversations()
            .help("And this many conversations open at once [default: --num-clients]"),
        load::conversation_sampling(),
    ]);
    flags.extend(cache::audit_flags());
    flags.push(
        input::image_patch_size()
            .help("An image is a token for each square of this many pixels a side"),
    );
    flags
}

pub fn command() -> Command {
    let command = InspectFlags::augment_args(Command::new("inspect"));
    with_flags(command, &shared_flags())
        .about("Show what an input holds, and how well it would cache")
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let own: InspectFlags = own_flags(matches);
    let spec = read_options(&shared_flags(), matches)?.spec;
    with_offline(&own.input_file, own.model.as_deref(), &spec, |offline| inspect(offline, own.json))
}

fn inspect(offline: &Offline, json: bool) -> Result<Exit> {
    let tokens = if offline.has_tokenizer { Some(offline.renderer.tokens) } else { None };
    let mut profile = profile(&offline.dataset, tokens);

    let conversations = &offline.dataset.conversations;
    // Generated and traced sizes are in tokens even without the model's tokenizer.
    let (cache, prediction) = if profile.unit == SizeUnit::Tokens {
        let plan = offline.plan();
        let (mut cache, _) = audit(&offline.run_of(records_by_plan(conversations, &plan)));
        // Nothing was measured, so there is nothing to judge.
        cache.verdicts.clear();
        let prediction = prediction_text(&cache, describe_order(conversations, &plan));
        (cache, prediction)
    } else {
        (Cache::unknown(), "To predict the hit rate, pass -m.".into())
    };
    profile.cache = Some(cache);
    if json {
        print_json(&profile)?;
    } else {
        console::result(&format!("{}\n\n{prediction}", profile_text(&profile, true)))?;
    }
    Ok(Exit::Success)
}

fn describe_order(conversations: &[Conversation], plan: &Plan) -> String {
    if conversations.iter().all(|conversation| conversation.turns.len() <= 1) {
        return "That is with the requests in their order.".into();
    }
    format!(
        "That is with {} open at once. Sizes grow with their number, which -k sets.",
        counted(plan.num_open, "conversation")
    )
}
