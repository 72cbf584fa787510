//! `convbench inspect`

use std::path::PathBuf;

use clap::{ArgMatches, Args, Command};

use super::arguments::{own_flags, read_options, with_flags};
use super::flags::{Flag, cache, input, load};
use crate::analysis::{Cache, SizeUnit, cache::forecast};
use crate::base::conversation::Conversation;
use crate::base::error::{Exit, Result};
use crate::base::text::counted;
use crate::dialect::RequestOptions;
use crate::model::{Model, TokenCache, Tokenizer};
use crate::plan::Plan;
use crate::prefix::{LayoutChoice, PromptRenderer};
use crate::records::Run;
use crate::report::{WorkBar, console, forecast_text, print_json, profile_text};
use crate::run::{InputReader, profile};
use crate::spec::RunSpec;
use crate::workload::HistoryRule;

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
    let model = Model::load_if_named(own.model.as_deref())?;
    let tokenizer = model.as_ref().and_then(Model::tokenizer);
    let mut reader = InputReader::new(&spec.input.reading, tokenizer, usize::MAX)?;
    reader.may_print_stats = false;
    let dataset = reader.dataset(&own.input_file)?;
    let builtin = Tokenizer::builtin();
    let tokens = TokenCache::new(tokenizer.unwrap_or(&builtin));
    let mut profile = profile(&dataset, tokenizer.and(Some(&tokens)));

    let conversations = &dataset.conversations;
    // Generated and traced sizes are in tokens even without the model's tokenizer.
    let (cache, prediction) = if profile.unit == SizeUnit::Tokens {
        let plan = plan(&spec, conversations.len());
        let cache = predict_cache(&spec, conversations, &plan, model.as_ref(), &tokens)?;
        let prediction = forecast_text(&cache, describe_order(conversations, &plan));
        (cache, prediction)
    } else {
        (Cache::unknown(), "To predict the hit rate, pass -m.".into())
    };
    profile.cache = Some(cache);
    if own.json {
        print_json(&profile)?;
    } else {
        console::result(&format!("{}\n\n{prediction}", profile_text(&profile, true)))?;
    }
    Ok(Exit::Success)
}

fn plan(spec: &RunSpec, num_conversations: usize) -> Plan {
    let num_open = spec.load.open_conversations().min(num_conversations);
    Plan {
        num_conversations,
        num_clients: spec.load.clients().min(num_open),
        num_open,
        sampling: spec.load.conversation_sampling,
        seed: spec.input.reading.seed,
        ..Plan::default()
    }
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

fn predict_cache(
    spec: &RunSpec,
    conversations: &[Conversation],
    plan: &Plan,
    model: Option<&Model>,
    tokens: &TokenCache,
) -> Result<Cache> {
    let (layout, template_problem) = match model {
        // A trace's lengths already hold the template of the server that it came from.
        _ if conversations.iter().all(Conversation::is_traced) => (LayoutChoice::BareText, None),
        Some(model) => LayoutChoice::of(model, &RequestOptions::default()),
        None => (LayoutChoice::ChatMl, None),
    };
    let mut run = Run::default();
    run.info.settings.cache_block_size = spec.cache.audit.cache_block_size;
    run.info.settings.cache_sizes.clone_from(&spec.cache.audit.cache_sizes);
    run.info.cache.template_problem = template_problem;
    let renderer = PromptRenderer {
        layout: layout.compile()?,
        tokens,
        history_rule: HistoryRule::default(),
        synthesizer: None,
        image_patch_size: spec.input.image_patch_size,
    };
    let mut bar = WorkBar::new("auditing the cache", false);
    Ok(forecast(run, conversations, &renderer, plan, |done, total| bar.show(done, total)))
}
