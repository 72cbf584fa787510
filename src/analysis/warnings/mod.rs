//! Reasons to doubt a run. Each warning says what happened, and what to do about it.

mod chain;
mod interruptions;
mod opening;
mod saturation;
mod server;
mod shards;
mod shortfall;
mod summarized_run;

pub use shortfall::NOT_SUSTAINED;

use super::summary::Summary;
use crate::base::warning::Warning;
use crate::records::Run;
use summarized_run::SummarizedRun;

/// The checks, in the order in which a summary lists their warnings.
const CHECKS: &[fn(&SummarizedRun) -> Option<Warning>] = &[
    shortfall::run_unfinished,
    shortfall::conversations_abandoned,
    interruptions::server_outage,
    interruptions::server_restarted,
    interruptions::server_stalled,
    saturation::client_saturated,
    shards::shard_late,
    shards::clocks_differ,
    shards::shards_uneven,
    shortfall::fewer_requests,
    shortfall::warmup_failed,
    shortfall::shorter_run,
    shortfall::requests_queued,
    shortfall::arrivals_unserved,
    shortfall::brief_arrivals,
    shortfall::ramp_unfinished,
    shortfall::mostly_idle,
    shortfall::rates_overstated,
    preset_rule_broken,
    opening::no_steady_state,
    opening::judged_before_steady,
    opening::opening_burst,
    server::cache_unreported,
    server::cache_warm,
    server::usage_missing,
    server::usage_impossible,
    server::not_streamed,
    server::stream_buffered,
    server::output_length_differs,
    chain::forgotten,
    chain::unused,
    server::prompt_truncated,
    server::hidden_reasoning,
    server::answers_replaced,
];

fn preset_rule_broken(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<Warning> {
    let verdict = summary.preset.as_ref()?;
    verdict.name.warning(&verdict.broken_rules)
}

/// The warnings to add to the run's summary, which must already hold those of the cache audit.
pub fn find(run: &Run, summary: &Summary) -> Vec<Warning> {
    let summarized = SummarizedRun::new(run, summary);
    CHECKS.iter().filter_map(|check| check(&summarized)).collect()
}
