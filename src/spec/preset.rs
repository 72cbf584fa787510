//! The settings that a `--preset` stands for. `analysis/preset.rs` has the rules that judge them.

use std::time::Duration;

use super::load::StartAt;
use super::request::RequestSpec;
use super::run_spec::RunSpec;
use super::server::ServerSpec;
use crate::analysis::Preset;
use crate::workload::{AnswerLength, History, IsolationScope};

/// A long prompt can wait in a busy server's queue for minutes, and neither benchmark calls that a failure.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1800);

impl RunSpec {
    /// Fills in what the user has left open.
    pub(super) fn apply_preset(&mut self, preset: Preset) {
        let Self { load, request, server, cache, given_flags, .. } = self;
        let is_open = |flag: &str| !given_flags.iter().any(|given| given == flag);
        let defaults = RequestSpec::default();
        load.users.get_or_insert(1);
        if request.min_tokens == defaults.min_tokens && is_open("limit-min-tokens") {
            request.min_tokens = AnswerLength::NotSent;
        }
        if server.request_timeout == ServerSpec::default().request_timeout
            && is_open("request-timeout-sec")
        {
            server.request_timeout = REQUEST_TIMEOUT;
        }
        match preset {
            Preset::AgentX1 => {
                load.duration.get_or_insert(Duration::from_secs(3600));
                load.start_at.get_or_insert(StartAt { from: 0.25, to: 0.75 }.into());
                server.affinity_header.get_or_insert("X-Correlation-ID".into());
                request.sampling.ignore_eos = true;
            }
            Preset::MlperfAgentic1 => {
                server.affinity_header.get_or_insert("X-Session-ID".into());
                cache.cache_isolation.get_or_insert(IsolationScope::Run);
                request.sampling.temperature.get_or_insert(1.0);
                request.keep_reasoning = true;
                if request.max_tokens == defaults.max_tokens && is_open("limit-max-tokens") {
                    request.max_tokens = AnswerLength::Fixed(8192);
                }
                if is_open("history") {
                    request.history = History::Dataset;
                }
            }
        }
    }
}
