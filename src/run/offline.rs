//! An input and a model without a server, as `inspect`, `diagnose` and `forecast -i` work on them.

use std::path::Path;

use super::reading::InputReader;
use crate::analysis::offline::prefixes_of;
use crate::base::conversation::Conversation;
use crate::base::error::Result;
use crate::dialect::RequestOptions;
use crate::input::Dataset;
use crate::model::{Model, TokenCache, Tokenizer};
use crate::plan::Plan;
use crate::prefix::{LayoutChoice, PromptRenderer};
use crate::records::{RecordTable, Run};
use crate::report::WorkBar;
use crate::spec::RunSpec;
use crate::workload::HistoryRule;

pub struct Offline<'a> {
    pub dataset: Dataset,
    pub renderer: PromptRenderer<'a>,
    /// Otherwise tokens are those of the built-in tokenizer.
    pub has_tokenizer: bool,
    /// Why the model's own chat template is not used.
    pub template_problem: Option<String>,
    spec: &'a RunSpec,
}

/// Reads the input and the model, and hands them to `work`.
pub fn with_offline<T>(
    input: &Path,
    model: Option<&str>,
    spec: &RunSpec,
    work: impl FnOnce(&Offline) -> Result<T>,
) -> Result<T> {
    let model = Model::load_if_named(model)?;
    let tokenizer = model.as_ref().and_then(Model::tokenizer);
    let mut reader = InputReader::new(&spec.input.reading, tokenizer, usize::MAX)?;
    reader.may_print_stats = false;
    let dataset = reader.dataset(input)?;
    let is_trace = dataset.conversations.iter().all(Conversation::is_traced);
    let (layout, template_problem) = match &model {
        // A trace's lengths already hold the template of the server that it came from.
        _ if is_trace => (LayoutChoice::BareText, None),
        Some(model) => LayoutChoice::of(model, &RequestOptions::default()),
        None => (LayoutChoice::ChatMl, None),
    };
    let builtin = Tokenizer::builtin();
    let renderer = PromptRenderer {
        layout: layout.compile()?,
        tokens: &TokenCache::new(tokenizer.unwrap_or(&builtin)),
        history_rule: HistoryRule::default(),
        synthesizer: None,
        image_patch_size: spec.input.image_patch_size,
    };
    work(&Offline { dataset, renderer, has_tokenizer: tokenizer.is_some(), template_problem, spec })
}

impl Offline<'_> {
    /// Whether the input is a file of prompts, and not a trace or generated.
    pub fn has_own_text(&self) -> bool {
        let Dataset { format, conversations, .. } = &self.dataset;
        *format != "generated" && !conversations.iter().any(Conversation::is_traced)
    }

    /// The closed loop that `-p` and `-k` describe.
    pub fn plan(&self) -> Plan {
        let RunSpec { load, input, .. } = self.spec;
        let num_conversations = self.dataset.conversations.len();
        let num_open = load.open_conversations().min(num_conversations);
        Plan {
            num_conversations,
            num_clients: load.clients().min(num_open),
            num_open,
            sampling: load.conversation_sampling,
            seed: input.reading.seed,
            ..Plan::default()
        }
    }

    /// A run of these records, with the prefixes of their prompts.
    pub fn run_of(&self, records: RecordTable) -> Run {
        let mut bar = WorkBar::new("auditing the cache", false);
        let on_progress = |done, total| bar.show(done, total);
        let prefixes = prefixes_of(&self.dataset.conversations, &self.renderer, on_progress);
        let mut run = Run { records, prefixes: Some(prefixes), ..Run::default() };
        run.info.settings.cache_block_size = self.spec.cache.audit.cache_block_size;
        run.info.settings.cache_sizes.clone_from(&self.spec.cache.audit.cache_sizes);
        run.info.cache.template_problem.clone_from(&self.template_problem);
        run.info.input.has_own_text = self.has_own_text();
        run
    }
}
