//! What is sent.

use std::path::{Path, PathBuf};

use super::values::TextSource;
use crate::base::conversation::{Conversation, Message, Role};
use crate::input::FormatName;
use crate::workload::FitContext;

/// What is sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InputSpec {
    /// Where the conversations come from. A run needs one.
    pub source: Option<Source>,
    /// The model's folder, `tokenizer.json` or Hugging Face id. The default is the server's only model.
    pub model: Option<String>,
    /// Another folder, `tokenizer.json` or Hugging Face id to count tokens with.
    pub tokenizer: Option<String>,
    /// How the input is read and filtered.
    pub reading: ReadingSpec,
    /// Start over when the input runs out, until the number of requests or the duration is met.
    pub repeat: bool,
    /// What to do with a conversation that outgrows the server's context. By default it is sent.
    pub fit_context: Option<FitContext>,
    /// Where the server gives no count, an image is a token for each square of this many pixels a side.
    pub image_patch_size: usize,
}

impl Default for InputSpec {
    fn default() -> Self {
        Self {
            source: None,
            model: None,
            tokenizer: None,
            reading: ReadingSpec::default(),
            repeat: false,
            fit_context: None,
            image_patch_size: 28,
        }
    }
}

impl InputSpec {
    /// The input as `--input-file` names it.
    pub(crate) fn path(&self) -> Option<&Path> {
        match self.source.as_ref()? {
            Source::File(path) => Some(path),
            Source::Builtin(name) => Some(Path::new(name)),
            Source::Prompt(_) | Source::Conversations(_) => None,
        }
    }

    pub(crate) fn prompt(&self) -> Option<&TextSource> {
        match self.source.as_ref()? {
            Source::Prompt(prompt) => Some(prompt),
            _ => None,
        }
    }
}

/// Where a run's conversations come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Source {
    /// A dataset, a trace, a generator config or a folder of them (`--input-file`). If there is no
    /// such path, it is taken for the name of a built-in workload.
    File(PathBuf),
    /// A built-in workload, such as `chat`, whatever files the working directory has.
    Builtin(String),
    /// One prompt, which is sent once for each client or as often as the load says (`--prompt`).
    Prompt(TextSource),
    /// The program's own conversations.
    Conversations(Vec<ConversationBuilder>),
}

/// How an input is read and filtered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadingSpec {
    /// The input's format, which is otherwise detected.
    pub format: Option<FormatName>,
    /// Build each prompt from a record's fields, as in `{context}\n\n{question}`.
    pub prompt_template: Option<String>,
    /// Refuse an irregular record, in place of mending or skipping it.
    pub strict: bool,
    /// Open every conversation with this, in place of its own system prompt.
    pub system_prompt: Option<TextSource>,
    /// Use at most this many messages of a conversation, questions and answers together.
    pub max_turns: Option<usize>,
    /// Skip conversations whose first prompt has fewer tokens.
    pub min_prompt_length: Option<usize>,
    /// Skip conversations whose first prompt has more tokens, and cut those that grow past it.
    pub max_prompt_length: Option<usize>,
    /// Multiply a trace's token counts by this, keeping what its requests share.
    pub trace_scale: Option<f64>,
    /// The seed of generated text, of the order of conversations, and of pauses.
    pub seed: u64,
}

impl ReadingSpec {
    pub(crate) fn needs_tokenizer(&self) -> bool {
        self.min_prompt_length.is_some() || self.max_prompt_length.is_some()
    }
}

/// Messages in their order. A request is sent wherever the assistant would speak.
#[derive(Clone, Debug)]
pub struct ConversationBuilder {
    id: String,
    messages: Vec<Message>,
}

impl ConversationBuilder {
    /// A conversation with no messages yet. Its records carry this id.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), messages: Vec::new() }
    }

    /// Adds a system prompt.
    pub fn system(self, text: impl Into<String>) -> Self {
        self.with(Role::System, text.into())
    }

    /// Adds a user's message.
    pub fn user(self, text: impl Into<String>) -> Self {
        self.with(Role::User, text.into())
    }

    /// Adds a recorded answer. It sets the length to ask for, and the server's own takes its place.
    pub fn assistant(self, text: impl Into<String>) -> Self {
        self.with(Role::Assistant, text.into())
    }

    fn with(mut self, role: Role, text: String) -> Self {
        self.messages.push(Message::new(role, text));
        self
    }

    pub(crate) fn build(&self) -> Conversation {
        Conversation::from_messages(self.id.clone(), self.messages.clone())
    }
}
