//! Running a benchmark from a Rust program.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::Dialect;
use crate::base::conversation::{self, Message, Role};
use crate::base::error;
use crate::cli::{self, Embedded};
use crate::dialect::OwnDialect;
use crate::load::Observer;
use crate::load::worker::Attempt;

/// A run, as the `convbench` command would make it.
///
/// Its workers are threads of this process. It prints nothing, leaves signals alone, and writes a run folder.
pub struct Benchmark<'a> {
    arguments: Vec<OsString>,
    conversations: Option<Vec<conversation::Conversation>>,
    dialect: Option<OwnDialect>,
    on_request: Callback<'a>,
}

struct Callback<'a>(Box<dyn FnMut(&Request) + 'a>);

impl<'a> Benchmark<'a> {
    /// Against the server at this URL.
    pub fn new(url: &str) -> Self {
        Self {
            arguments: vec![format!("--url={url}").into()],
            conversations: None,
            dialect: None,
            on_request: Callback(Box::new(|_| {})),
        }
    }

    /// Adds flags of `convbench run`, such as `["-p", "16"]`. `--launch` and `--dry-run` are refused.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Sends these, in place of `-i`.
    pub fn conversations(mut self, conversations: impl IntoIterator<Item = Conversation>) -> Self {
        let cut =
            |Conversation { id, messages }| conversation::Conversation::from_messages(id, messages);
        self.conversations = Some(conversations.into_iter().map(cut).collect());
        self
    }

    /// Speaks this, in place of `--api`.
    pub fn dialect(mut self, dialect: impl Dialect) -> Self {
        self.dialect = Some(OwnDialect(Arc::new(dialect)));
        self
    }

    /// Called for each attempt, about a tenth of a second after it ends, on the thread that calls
    /// [`run`](Self::run). The load does not wait for it.
    pub fn on_request(mut self, callback: impl FnMut(&Request) + 'a) -> Self {
        self.on_request = Callback(Box::new(callback));
        self
    }

    /// Blocks until the run has ended, so from async code it needs a thread of its own.
    ///
    /// # Errors
    ///
    /// If the flags or the input are wrong, or the server can't be used. Once requests have been
    /// sent, what went wrong is in the [`Results`].
    pub fn run(mut self) -> Result<Results, Error> {
        let embedded = Embedded {
            conversations: self.conversations,
            dialect: self.dialect,
            observer: &mut self.on_request,
        };
        let ended = cli::run_embedded(self.arguments, embedded).map_err(Error)?;
        Ok(Results {
            folder: ended.folder,
            summary: json!(ended.summary),
            exit_code: ended.exit.code(),
        })
    }
}

/// Messages in their order. A request is sent wherever the assistant would speak.
#[derive(Clone, Debug)]
pub struct Conversation {
    id: String,
    messages: Vec<Message>,
}

impl Conversation {
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), messages: Vec::new() }
    }

    pub fn system(self, text: impl Into<String>) -> Self {
        self.with(Role::System, text.into())
    }

    pub fn user(self, text: impl Into<String>) -> Self {
        self.with(Role::User, text.into())
    }

    /// A recorded answer. It sets the length to ask for, and the server's own takes its place.
    pub fn assistant(self, text: impl Into<String>) -> Self {
        self.with(Role::Assistant, text.into())
    }

    fn with(mut self, role: Role, text: String) -> Self {
        self.messages.push(Message::new(role, text));
        self
    }
}

/// An attempt that has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    pub conversation_id: &'a str,
    /// Counts from 1.
    pub turn: u32,
    /// Empty if it failed.
    pub answer: &'a str,
    pub error: Option<&'a str>,
    pub ttft_ms: Option<f64>,
    pub latency_ms: Option<f64>,
    attempt: &'a Attempt,
}

impl Request<'_> {
    /// Its line of `requests.jsonl`, in which fields that need the tokenizer are still null.
    pub fn record(&self) -> Value {
        json!(self.attempt.record)
    }
}

impl Observer for Callback<'_> {
    fn attempt_ended(&mut self, attempt: &Attempt, _: &conversation::Conversation) {
        let record = &attempt.record;
        self.0(&Request {
            conversation_id: &record.conversation_id,
            turn: record.turn,
            answer: &attempt.answer.content,
            error: record.error.as_deref(),
            ttft_ms: record.ttft_ms,
            latency_ms: record.latency_ms,
            attempt,
        });
    }
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Results {
    /// The run folder.
    pub folder: PathBuf,
    /// What `summary.json` holds.
    pub summary: Value,
    /// The command's: 0, 1 if the run broke, or 3 if a check failed.
    pub exit_code: u8,
}

/// Why a run could not start, and what to do about it.
#[derive(Debug)]
pub struct Error(error::Error);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        self.0.hint.iter().try_for_each(|hint| write!(f, " ({hint})"))
    }
}

impl std::error::Error for Error {}
