//! Carrying out a typed spec.

use std::path::PathBuf;
use std::sync::Arc;

use super::request::{Callback, Request};
use super::summary::RunSummary;
use crate::base::cancel::CancelToken;
use crate::base::error::{Error, Exit};
use crate::dialect::OwnDialect;
use crate::dialect::own::Dialect;
use crate::run::{self, Session};
use crate::spec::RunSpec;

/// Carries out a [`RunSpec`], as the `convbench` command would.
///
/// Its workers are threads of this process. It writes a run folder, leaves signals alone, and
/// prints nothing unless the spec's `display` asks it to.
#[must_use = "nothing is sent until `run` is called"]
pub struct Runner<'a> {
    pub(super) spec: RunSpec,
    cancel: CancelToken,
    on_request: Callback<'a>,
}

/// What a run has measured, and where it is saved.
#[derive(Debug)]
#[non_exhaustive]
pub struct RunResults {
    /// The run folder.
    pub folder: PathBuf,
    /// The run's figures, and how it ended.
    pub summary: RunSummary,
    /// An error for each file that could not be written.
    pub write_errors: Vec<Error>,
    pub(super) exit: Exit,
}

impl<'a> Runner<'a> {
    /// A runner with no callback, which nothing cancels.
    pub fn new(spec: RunSpec) -> Self {
        Self { spec, cancel: CancelToken::new(), on_request: Callback(Box::new(|_| {})) }
    }

    /// Lets this token stop the run. Before the first request, it takes effect between steps, so
    /// a download or a probe that is under way is waited for.
    pub fn cancel_token(mut self, token: CancelToken) -> Self {
        self.cancel = token;
        self
    }

    /// Speaks this dialect, in place of the spec's `api`.
    pub fn dialect(mut self, dialect: impl Dialect) -> Self {
        self.spec.server.own_dialect = Some(OwnDialect(Arc::new(dialect)));
        self
    }

    /// Calls this for each attempt, shortly after it ends, on the thread that calls
    /// [`run`](Self::run).
    ///
    /// Neither the load nor the saving waits for it. `run` returns once it has seen every attempt,
    /// unless the run was cancelled.
    pub fn on_request(mut self, callback: impl FnMut(&Request) + 'a) -> Self {
        self.on_request = Callback(Box::new(callback));
        self
    }

    /// Blocks until the run has ended, so from async code it needs a thread of its own.
    ///
    /// # Errors
    ///
    /// It fails if the spec or the input is wrong, if the server can't be used, or if the run is
    /// cancelled before its load. [`Error::kind`] tells which. Once requests have been sent, what
    /// went wrong is in the results.
    pub fn run(mut self) -> Result<RunResults, Error> {
        let session = Session::for_library(self.cancel);
        let mut finished = run::execute(self.spec, &session, Some(&mut self.on_request))?;
        finished.upload(&session.cancel);
        Ok(RunResults {
            exit: finished.exit(&session.cancel),
            summary: RunSummary::new(&finished.summary),
            folder: finished.folder,
            write_errors: finished.published.errors,
        })
    }
}
