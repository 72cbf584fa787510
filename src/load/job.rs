//! Everything that decides a load, once the input is read and the server is ready.

use std::sync::Arc;
use std::time::Duration;

use super::rendezvous::Rendezvous;
use crate::dialect::Codec;
use crate::plan::{Plan, Route};
use crate::server::{Reset, Scraper, ServerProcess, ServerTokenizer};
use crate::transport::{HttpConfig, Secrets};
use crate::workload::Workload;

pub struct Job {
    pub workload: Workload,
    pub plan: Plan,
    pub warmup_step: bool,
    pub warmup_max_tokens: Option<u32>,
    pub max_error_rate: Option<f64>,
    /// The plan goes on past the end of the input only to meet `-n`.
    pub early_stop_waived: bool,
    /// Whether the server has answered a test request.
    pub was_probed: bool,
    /// How long clients wait for a server that has gone away.
    pub longest_outage: Duration,
    pub num_workers: usize,
    pub worker_kind: WorkerKind,
    pub http: HttpConfig,
    pub route: Route,
    pub secrets: Secrets,
    pub codec: Codec,
    pub scraper: Scraper,
    /// Each of these empties one server's GPU tier between the phases.
    pub resets_after_warmup: Vec<Reset>,
    /// The audit turns to this after the load, if its own tokens are not the server's.
    pub server_tokenizer: Option<ServerTokenizer>,
    pub launched: Option<Arc<ServerProcess>>,
    pub rendezvous: Option<Arc<Rendezvous>>,
}

impl Job {
    /// Whether there is a phase of unmeasured requests.
    pub fn has_warmup(&self) -> bool {
        self.warmup_step || !self.workload.entries.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum WorkerKind {
    Process,
    /// A program that uses the library can't be started again as a worker.
    Thread,
}
