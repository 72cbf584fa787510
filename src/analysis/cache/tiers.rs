//! The cache's tiers: from the server's split of each request, from its counters, or from TTFT.

use serde::Serialize;

use super::basis::{Bases, Basis};
use super::capacity::{Capacity, Exemptions, fit};
use super::cost::{Cost, TtftSamples, reloaded_beyond};
use super::request::AuditedRequest;
use crate::analysis::totals::share_of_sums;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TierSummary {
    /// `gpu`, then `host`, `storage` or `offload`. `all` where no tiers can be told apart.
    pub name: &'static str,
    /// How far back it reaches, with the tiers above it.
    #[serde(flatten)]
    pub capacity: Capacity,
    pub share_of_hits: Option<f64>,
    pub reload_ms_per_1k_tokens: Option<f64>,
    pub basis: Bases,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TierSource {
    Usage,
    Counters,
    TtftStep,
}

pub struct TierEvidence<'a> {
    pub requests: &'a [AuditedRequest<'a>],
    pub measured: &'a [&'a AuditedRequest<'a>],
    pub exemptions: Exemptions,
    /// Of all tiers together.
    pub capacity: Capacity,
    /// By the server's counters, over the whole run.
    pub offload_share: Option<f64>,
    pub bytes_per_token: Option<u64>,
}

pub struct Tiers {
    pub list: Vec<TierSummary>,
    pub source: Option<TierSource>,
    pub cost: Cost,
}

fn split(request: &AuditedRequest) -> [u32; 2] {
    [request.record.cached_host_tokens, request.record.cached_storage_tokens]
        .map(|tokens| tokens.unwrap_or(0))
}

impl TierEvidence<'_> {
    pub fn tiers(&self) -> Tiers {
        let samples = TtftSamples::of(self.measured);
        let cost = |reloaded: &dyn Fn(&AuditedRequest) -> [u32; 2]| {
            samples.as_ref().map_or(Cost::default(), |samples| samples.cost(reloaded))
        };
        if self.requests.iter().any(|request| request.record.cached_gpu_tokens.is_some()) {
            return self.by_usage(cost(&split));
        }
        let (source, first, size) = match self.offload_share {
            Some(0.0) => return self.single("gpu", Some(TierSource::Counters), cost(&|_| [0, 0])),
            Some(offload) => {
                let (first, size) = self.by_counters(offload);
                (TierSource::Counters, first, size)
            }
            None => match samples.as_ref().and_then(TtftSamples::find_step) {
                Some((first, size)) => (TierSource::TtftStep, first, size),
                None => return self.single("all", None, cost(&|_| [0, 0])),
            },
        };
        let cost = cost(&|request| [reloaded_beyond(size, request), 0]);
        let (offload, basis) = match self.offload_share {
            Some(offload) => (Some(offload), Basis::Measured),
            None => (self.share_of_hits(|request| reloaded_beyond(size, request)), Basis::Modelled),
        };
        let list = vec![
            self.tier(
                "gpu",
                first,
                (offload.map(|offload| 1.0 - offload), basis),
                cost.cached_ms_per_1k_tokens,
            ),
            self.tier("offload", self.capacity, (offload, basis), cost.reload_ms_per_1k_tokens[0]),
        ];
        Tiers { list, source: Some(source), cost }
    }

    fn single(&self, name: &'static str, source: Option<TierSource>, cost: Cost) -> Tiers {
        let whole = self.share_of_hits(|request| request.cached.unwrap_or(0));
        let tier = whole.map(|whole| {
            self.tier(
                name,
                self.capacity,
                (Some(whole), Basis::Measured),
                cost.cached_ms_per_1k_tokens,
            )
        });
        Tiers { list: tier.into_iter().collect(), source, cost }
    }

    fn by_usage(&self, cost: Cost) -> Tiers {
        // The hits of the tiers down to this one.
        let through = |request: &AuditedRequest, tier: usize| {
            Some(
                split(request)[tier..]
                    .iter()
                    .fold(request.cached?, |hit, &lower| hit.saturating_sub(lower)),
            )
        };
        let own = |request: &AuditedRequest, tier: usize| match tier {
            0 => through(request, 0).unwrap_or(0),
            _ => split(request)[tier - 1],
        };
        let costs = [
            cost.cached_ms_per_1k_tokens,
            cost.reload_ms_per_1k_tokens[0],
            cost.reload_ms_per_1k_tokens[1],
        ];
        let in_use = (0..3).filter(|&tier| {
            tier == 0 || self.requests.iter().any(|request| own(request, tier) > 0)
        });
        let tier = |tier: usize| {
            let capacity = fit(self.requests, self.exemptions, |request| through(request, tier));
            let share = (self.share_of_hits(|request| own(request, tier)), Basis::Measured);
            self.tier(["gpu", "host", "storage"][tier], capacity, share, costs[tier])
        };
        Tiers { list: in_use.map(tier).collect(), source: Some(TierSource::Usage), cost }
    }

    /// The first tier is as large as it takes to leave the counted share of hits to the second.
    fn by_counters(&self, offload: f64) -> (Capacity, u64) {
        /// How far the counters and the model may be apart, as a share of the hits.
        const SLACK: f64 = 0.01;
        let all: u64 =
            self.requests.iter().filter_map(|request| request.cached).map(u64::from).sum();
        let reloaded = |size| {
            self.requests
                .iter()
                .map(|request| u64::from(reloaded_beyond(size, request)))
                .sum::<u64>()
        };
        let distances =
            self.requests.iter().filter_map(|request| request.ideal_hit.as_ref()?.distance());
        let largest = distances.max().unwrap_or(0);
        let size_for = |share: f64| {
            let (mut low, mut high) = (0, largest);
            while low + high / 1000 < high {
                let middle = low.midpoint(high);
                match reloaded(middle) as f64 > share * all as f64 {
                    true => low = middle + 1,
                    false => high = middle,
                }
            }
            Some(high).filter(|&size| size > 0 && size < largest)
        };
        let best = size_for(offload);
        (
            Capacity::between(size_for(offload + SLACK), best, size_for(offload - SLACK)),
            best.unwrap_or(largest),
        )
    }

    fn share_of_hits(&self, tokens: impl Fn(&AuditedRequest) -> u32) -> Option<f64> {
        share_of_sums(
            self.measured.iter().filter_map(|request| Some((tokens(request), request.cached?))),
        )
    }

    fn tier(
        &self,
        name: &'static str,
        capacity: Capacity,
        (share_of_hits, share_basis): (Option<f64>, Basis),
        reload: Option<f64>,
    ) -> TierSummary {
        let capacity = capacity.sized(self.bytes_per_token);
        let basis = Bases::from([
            ("capacity_tokens", Basis::Modelled.if_known(capacity.capacity_tokens)),
            ("capacity_gb", Basis::Modelled.if_known(capacity.capacity_gb)),
            ("share_of_hits", share_basis.if_known(share_of_hits)),
            ("reload_ms_per_1k_tokens", Basis::Modelled.if_known(reload)),
        ]);
        TierSummary { name, capacity, share_of_hits, reload_ms_per_1k_tokens: reload, basis }
    }
}
