//! A run that is set up with the command's own flags.

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::Value;

use super::request::Request;
use super::runner::Runner;
use crate::base::error::Error;
use crate::cli::parse_run_flags;
use crate::dialect::own::Dialect;
use crate::report::console;
use crate::spec::{ConversationBuilder, RunSpec, Source};

/// A run that is set up with the flags of `convbench run`, and gives its summary as JSON.
///
/// This suits a program that passes its user's flags on. [`Runner`] has typed settings and results,
/// and can be cancelled.
pub struct Benchmark<'a> {
    url: String,
    arguments: Vec<OsString>,
    /// Its spec holds only what the program brings, until the flags are read.
    runner: Runner<'a>,
}

/// What a [`Benchmark`] has measured, and where it is saved.
#[derive(Debug)]
#[non_exhaustive]
pub struct Results {
    /// The run folder.
    pub folder: PathBuf,
    /// What `summary.json` holds.
    pub summary: Value,
    /// The command's exit code: 0, or 1 if the run failed, or 3 if a check did.
    pub exit_code: u8,
}

impl<'a> Benchmark<'a> {
    /// A run against the server at this URL.
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), arguments: Vec::new(), runner: Runner::new(RunSpec::default()) }
    }

    /// Adds flags of `convbench run`, such as `["-p", "16"]`. `--launch` and `--dry-run` are refused.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Sends these conversations, in place of `-i`.
    pub fn conversations(
        mut self,
        conversations: impl IntoIterator<Item = ConversationBuilder>,
    ) -> Self {
        let conversations = conversations.into_iter().collect();
        self.runner.spec.input.source = Some(Source::Conversations(conversations));
        self
    }

    /// Speaks this dialect, in place of `--api`.
    pub fn dialect(mut self, dialect: impl Dialect) -> Self {
        self.runner = self.runner.dialect(dialect);
        self
    }

    /// Calls this for each attempt, as [`Runner::on_request`] does.
    pub fn on_request(mut self, callback: impl FnMut(&Request) + 'a) -> Self {
        self.runner = self.runner.on_request(callback);
        self
    }

    /// Blocks until the run has ended, so from async code it needs a thread of its own.
    ///
    /// # Errors
    ///
    /// It fails if the flags or the input are wrong, or if the server can't be used. Once requests
    /// have been sent, what went wrong is in the [`Results`].
    pub fn run(self) -> Result<Results, Error> {
        let options = parse_run_flags(&self.url, &self.arguments)?;
        if options.spec.server.launch.is_some() || options.dry_run {
            return Err(Error::usage("--launch and --dry-run are for the command alone"));
        }
        let mut runner = self.runner;
        let brought = std::mem::replace(&mut runner.spec, options.spec);
        runner.spec.display.progress = false;
        runner.spec.server.own_dialect = brought.server.own_dialect;
        if brought.input.source.is_some() {
            runner.spec.input.source = brought.input.source;
        }

        let results = runner.run()?;
        // These results have no place for them.
        for error in &results.write_errors {
            console::error(error);
        }
        Ok(Results {
            folder: results.folder,
            summary: results.summary.json,
            exit_code: results.exit.code(),
        })
    }
}
