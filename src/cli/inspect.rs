//! `convbench inspect`

use std::path::PathBuf;

use super::flags::AuditFlags;
use super::prepare::Model;
use super::reading::{ReadingFlags, profile};
use super::values;
use crate::analysis::{Cache, cache::forecast};
use crate::base::conversation::Conversation;
use crate::base::error::{Exit, Result};
use crate::base::text::counted;
use crate::dialect::RequestOptions;
use crate::model::{TokenCache, Tokenizer};
use crate::plan::{Plan, Sampling};
use crate::prefix::{Layout, PrefixBuilder};
use crate::records::Run;
use crate::report::{WorkBar, console, forecast_text, print_json, profile_text};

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

    /// Predict the cache for a run with this many clients
    #[arg(short = 'p', long, value_name = "N", default_value = "1", value_parser = values::positive)]
    num_clients: usize,

    /// And this many conversations open at once [default: --num-clients]
    #[arg(short = 'k', long, value_name = "N", value_parser = values::positive)]
    max_active_conversations: Option<usize>,

    /// Which of its open conversations a client serves next
    #[arg(long, value_name = "ORDER", default_value = "round_robin")]
    conversation_sampling: Sampling,

    #[command(flatten)]
    audit: AuditFlags,

    /// An image is a token for each square of this many pixels a side
    #[arg(long, value_name = "N", default_value = "28", value_parser = values::positive)]
    image_patch_size: usize,

    /// Print the result as JSON in place of the table
    #[arg(long)]
    json: bool,
}

pub fn execute(flags: InspectFlags) -> Result<Exit> {
    let model = Model::named(flags.model.as_deref())?;
    let tokenizer = model.as_ref().and_then(|model| model.tokenizer.as_ref().ok());
    let dataset = flags.reading.begin(tokenizer, usize::MAX)?.dataset(&flags.input_file, false)?;
    let builtin = Tokenizer::builtin();
    let pieces = TokenCache::new(tokenizer.unwrap_or(&builtin));
    let mut profile = profile(&dataset, tokenizer.and(Some(&pieces)));

    let conversations = &dataset.conversations;
    let plan = flags.plan(conversations.len());
    // Generated and traced sizes are known without the model's tokenizer.
    let is_known = profile.unit == "tokens";
    let cache = profile.cache.insert(match is_known {
        true => flags.forecast(conversations, &plan, model.as_ref(), &pieces),
        false => Cache::unknown(),
    });
    let has_turns = conversations.iter().any(|conversation| conversation.turns.len() > 1);
    let order = match has_turns {
        true => format!(
            "That is with {} open at once. Sizes grow with their number, which -k sets.",
            counted(plan.num_open, "conversation")
        ),
        false => "That is with the requests in their order.".into(),
    };
    let forecast = if is_known {
        forecast_text(cache, order)
    } else {
        "To predict the hit rate, pass -m.".into()
    };
    match flags.json {
        true => print_json(&profile)?,
        false => console::result(&format!("{}\n\n{forecast}", profile_text(&profile, true)))?,
    }
    Ok(Exit::Success)
}

impl InspectFlags {
    fn plan(&self, num_conversations: usize) -> Plan {
        let num_open =
            self.max_active_conversations.unwrap_or(self.num_clients).min(num_conversations);
        Plan {
            num_conversations,
            num_clients: self.num_clients.min(num_open),
            num_open,
            sampling: self.conversation_sampling,
            seed: self.reading.seed,
            ..Plan::default()
        }
    }

    fn forecast(
        &self,
        conversations: &[Conversation],
        plan: &Plan,
        model: Option<&Model>,
        pieces: &TokenCache,
    ) -> Cache {
        let mut run = Run::default();
        self.audit.apply_to(&mut run.info.settings);
        let layout;
        (layout, run.info.cache.template_problem) = match model {
            // A trace's lengths already hold the template of the server that it came from.
            _ if conversations.iter().all(Conversation::is_traced) => (Layout::BareText, None),
            Some(model) => model.layout(&RequestOptions::default()),
            None => (Layout::ChatMl, None),
        };
        let builder = PrefixBuilder {
            layout,
            pieces,
            synthesizer: None,
            image_patch_size: self.image_patch_size,
            is_for_shard: false,
        };
        let mut bar = WorkBar::new("auditing the cache", false);
        forecast(run, conversations, &builder, plan, |done, total| bar.show(done, total))
    }
}
