//! The result of the cache audit, as the summary's `cache` object holds it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::account::TokenAccount;
use super::basis::{Bases, Basis};
use super::capacity::Capacity;
use super::cost::Cost;
use super::counters::ServerCounters;
use super::curve::CurvePoint;
use super::groups::Group;
use super::method::{AuditMethod, Forfeit, ModelSummary};
use super::replicas::Routing;
use super::tiers::{TierSource, TierSummary};
use super::verdict::Missed;
use crate::base::warning::Warning;
use crate::records::Verdict;

/// The audit of a run's successful measured requests. The warm-up's requests are evidence of the
/// capacity too.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Cache {
    pub hit_rate: Option<f64>,
    pub ideal_hit_rate: Option<f64>,
    /// The capacity of all the tiers of one replica together.
    #[serde(flatten)]
    pub capacity: Capacity,
    /// What the server says that its GPU holds. The fit does not use it.
    pub stated_capacity_tokens: Option<u64>,
    /// The share of the requests whose cached tokens the best model gives, to within a block.
    pub explained_share: Option<f64>,
    /// That model, if it explains enough to be believed.
    pub model: Option<ModelSummary>,
    /// Whether a model explains the hits and misses.
    pub follows_reuse_distance: Option<bool>,
    /// The `-k` to try next, if the run's reuse distances did not straddle the capacity.
    pub suggested_max_active_conversations: Option<u64>,
    /// The suggested `-k`, with the other flags that it needs.
    pub suggested_flags: Option<String>,
    /// The size that would reach nearly all of the ideal hit rate.
    pub enough: Option<CurvePoint>,
    pub curve: Vec<CurvePoint>,
    /// The number of requests with each verdict.
    pub verdicts: BTreeMap<Verdict, u64>,
    pub missed_tokens: Option<Missed>,
    pub forfeited: Vec<Forfeit>,
    /// It is None without the prompts' tokens.
    pub token_account: Option<TokenAccount>,
    /// Whether the prompts are text that `diagnose` can read, and were free to share a prefix.
    #[serde(skip)]
    pub can_be_diagnosed: bool,
    pub by_turn: Vec<Group>,
    pub by_reuse_distance: Vec<Group>,
    #[serde(flatten)]
    pub cost: Cost,
    pub tiers: Vec<TierSummary>,
    pub tiers_from: Option<TierSource>,
    pub routing: Option<Routing>,
    pub counters: Option<ServerCounters>,
    /// How the audit was made. It is None without a tokenizer.
    pub audit: Option<AuditMethod>,
    pub basis: Bases,
    /// The audit's warnings, until they move to the run's summary.
    #[serde(skip)]
    pub(in crate::analysis) warnings: Vec<Warning>,
}

impl Cache {
    /// Works out the basis of each figure from whether it has a value.
    pub(super) fn bases(&self) -> Bases {
        use Basis::{Measured, Modelled};
        let Self { capacity, cost, .. } = self;
        let any_ttft = self.by_turn.iter().find_map(|group| group.ttft_p50_ms);
        Bases::from([
            ("hit_rate", Measured.if_known(self.hit_rate)),
            ("ttft_p50_ms", Measured.if_known(any_ttft)),
            ("routing", Measured.if_known(self.routing.as_ref())),
            ("counters", Measured.if_known(self.counters.as_ref())),
            ("ideal_hit_rate", Modelled.if_known(self.ideal_hit_rate)),
            ("capacity_tokens", Modelled.if_known(capacity.capacity_tokens)),
            ("capacity_min_tokens", Modelled.if_known(capacity.capacity_min_tokens)),
            ("capacity_max_tokens", Modelled.if_known(capacity.capacity_max_tokens)),
            ("stated_capacity_tokens", Measured.if_known(self.stated_capacity_tokens)),
            ("explained_share", Modelled.if_known(self.explained_share)),
            ("capacity_gb", Modelled.if_known(capacity.capacity_gb)),
            ("enough", Modelled.if_known(self.enough)),
            ("curve", Modelled.if_known(self.curve.first())),
            ("verdicts", Modelled.if_known(self.missed_tokens)),
            ("missed_tokens", Modelled.if_known(self.missed_tokens)),
            ("token_account", Modelled.if_known(self.token_account)),
            ("forfeited", Modelled.if_known(self.audit.as_ref())),
            ("uncached_ms_per_1k_tokens", Modelled.if_known(cost.uncached_ms_per_1k_tokens)),
            ("cached_ms_per_1k_tokens", Modelled.if_known(cost.cached_ms_per_1k_tokens)),
        ])
    }
}
