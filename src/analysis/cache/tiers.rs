//! The cache's tiers: from the server's split of each request, from the chunks that hits come in,
//! from the server's counters, or from TTFT.

use serde::Serialize;

use super::basis::{Bases, Basis};
use super::capacity::Capacity;
use super::cost::{Cost, TtftSamples, reloaded_beyond};
use super::granularity::Granularity;
use super::models::{Chunks, Lookups, fit_one_tier};
use super::request::{AuditedRequest, AuditedRequests};
use crate::analysis::totals::share_of_sums;
use crate::records::{Fields, Run};

/// The tiers that a server's split of a request can name, from the fastest.
const SPLIT_NAMES: [&str; 3] = ["gpu", "host", "storage"];
/// How far the counters and the model may be apart, as a share of the hits.
const COUNTER_SLACK: f64 = 0.01;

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
    Chunks,
    Counters,
    TtftStep,
}

pub struct TierEvidence<'a> {
    pub run: &'a Run,
    pub requests: &'a AuditedRequests<'a>,
    pub granularity: Granularity,
    /// The capacity of all tiers together.
    pub capacity: Capacity,
    pub chunks: Option<&'a Chunks>,
    /// The second tier's share of the hits by the server's counters, over the whole run.
    pub offload_share: Option<f64>,
}

pub struct Tiers {
    pub list: Vec<TierSummary>,
    pub source: Option<TierSource>,
    pub cost: Cost,
}

/// What is known of the GPU tier, where the server does not split its hits.
struct FirstTier {
    source: TierSource,
    capacity: Capacity,
    /// The size that fits best, even where the bounds are far apart.
    size: u64,
}

impl TierEvidence<'_> {
    pub fn tiers(&self) -> Tiers {
        let samples = TtftSamples::of(self.requests);
        let cost = |reloaded: &dyn Fn(AuditedRequest) -> [u32; 2]| {
            samples.as_ref().map_or(Cost::default(), |samples| samples.cost(reloaded))
        };
        if self.requests.iter().any(|request| request.record().cached_gpu_tokens().is_some()) {
            return self.by_usage(cost(&|request| [hits_of(request, 1), hits_of(request, 2)]));
        }
        if self.offload_share == Some(0.0) {
            return self.single("gpu", Some(TierSource::Counters), cost(&|_| [0, 0]));
        }
        match self.first_tier(samples.as_ref()) {
            Some(first) => {
                self.pair(&first, cost(&|request| [reloaded_beyond(first.size, request), 0]))
            }
            None => self.single("all", None, cost(&|_| [0, 0])),
        }
    }

    fn first_tier(&self, samples: Option<&TtftSamples>) -> Option<FirstTier> {
        if let Some(chunks) = self.chunks {
            let source = TierSource::Chunks;
            return Some(FirstTier {
                source,
                capacity: chunks.gpu_capacity,
                size: chunks.gpu_size,
            });
        }
        if let Some(offload_share) = self.offload_share {
            return Some(self.by_counters(offload_share));
        }
        let (capacity, size) = samples?.find_step()?;
        Some(FirstTier { source: TierSource::TtftStep, capacity, size })
    }

    fn single(&self, name: &'static str, source: Option<TierSource>, cost: Cost) -> Tiers {
        let mut list = Vec::new();
        if let Some(whole) = self.share_of_hits(|request| request.cached().unwrap_or(0)) {
            let share = (Some(whole), Basis::Measured);
            list.push(self.tier(name, self.capacity, share, cost.cached_ms_per_1k_tokens));
        }
        Tiers { list, source, cost }
    }

    fn pair(&self, first: &FirstTier, cost: Cost) -> Tiers {
        let (offload, basis) = match self.offload_share {
            Some(offload) => (Some(offload), Basis::Measured),
            None => (
                self.share_of_hits(|request| reloaded_beyond(first.size, request)),
                Basis::Modelled,
            ),
        };
        let on_gpu = offload.map(|offload| 1.0 - offload);
        let list = vec![
            self.tier("gpu", first.capacity, (on_gpu, basis), cost.cached_ms_per_1k_tokens),
            self.tier("offload", self.capacity, (offload, basis), cost.reload_ms_per_1k_tokens[0]),
        ];
        Tiers { list, source: Some(first.source), cost }
    }

    fn by_usage(&self, cost: Cost) -> Tiers {
        let [from_host, from_storage] = cost.reload_ms_per_1k_tokens;
        let costs = [cost.cached_ms_per_1k_tokens, from_host, from_storage];
        let is_used = |tier: usize| self.requests.iter().any(|request| hits_of(request, tier) > 0);
        let lowest = (1..SPLIT_NAMES.len()).rfind(|&tier| is_used(tier)).unwrap_or(0);
        let mut list = Vec::new();
        for tier in (0..=lowest).filter(|&tier| tier == 0 || is_used(tier)) {
            let capacity = if tier == lowest { self.capacity } else { self.capacity_down_to(tier) };
            let share = (self.share_of_hits(|request| hits_of(request, tier)), Basis::Measured);
            list.push(self.tier(SPLIT_NAMES[tier], capacity, share, costs[tier]));
        }
        Tiers { list, source: Some(TierSource::Usage), cost }
    }

    /// The capacity of a tier together with those above it.
    fn capacity_down_to(&self, lowest: usize) -> Capacity {
        let hit_of = |request: AuditedRequest| {
            request.cached()?;
            Some((0..=lowest).map(|tier| hits_of(request, tier)).fold(0, u32::saturating_add))
        };
        match Lookups::of(self.run, self.requests, self.granularity, &hit_of) {
            Some(lookups) => fit_one_tier(&lookups, self.run.info.server.eviction_unit()).capacity,
            None => Capacity::default(),
        }
    }

    /// The first tier is as large as it takes to leave the counted share of hits to the second.
    fn by_counters(&self, offload_share: f64) -> FirstTier {
        let distances = self.requests.iter().filter_map(|request| request.ideal_hit()?.distance());
        let largest = distances.max().unwrap_or(0);
        let size_for = |share: f64| self.size_that_leaves(share, largest);
        let best = size_for(offload_share);
        let min = size_for(offload_share + COUNTER_SLACK);
        let max = size_for(offload_share - COUNTER_SLACK);
        FirstTier {
            source: TierSource::Counters,
            capacity: Capacity::roughly(min, best, max),
            size: best.unwrap_or(largest),
        }
    }

    /// Searches the sizes below `largest` for the one that leaves this share of the hits to reloads.
    fn size_that_leaves(&self, share: f64, largest: u64) -> Option<u64> {
        let hits: u64 =
            self.requests.iter().filter_map(|request| request.cached()).map(u64::from).sum();
        let mut low = 0;
        let mut high = largest;
        while low + high / 1000 < high {
            let middle = low.midpoint(high);
            let reloads = self.requests.iter().map(|request| reloaded_beyond(middle, request));
            if reloads.map(f64::from).sum::<f64>() > share * hits as f64 {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        if high > 0 && high < largest { Some(high) } else { None }
    }

    fn share_of_hits(&self, tokens: impl Fn(AuditedRequest) -> u32) -> Option<f64> {
        share_of_sums(
            self.requests
                .measured_successes()
                .filter_map(|request| Some((tokens(request), request.cached()?))),
        )
    }

    fn tier(
        &self,
        name: &'static str,
        capacity: Capacity,
        (share_of_hits, share_basis): (Option<f64>, Basis),
        reload: Option<f64>,
    ) -> TierSummary {
        let capacity = capacity.sized(self.run.info.cache.bytes_per_token);
        let basis = Bases::from([
            ("capacity_tokens", Basis::Modelled.if_known(capacity.capacity_tokens)),
            ("capacity_gb", Basis::Modelled.if_known(capacity.capacity_gb)),
            ("share_of_hits", share_basis.if_known(share_of_hits)),
            ("reload_ms_per_1k_tokens", Basis::Modelled.if_known(reload)),
        ]);
        TierSummary { name, capacity, share_of_hits, reload_ms_per_1k_tokens: reload, basis }
    }
}

/// The tokens that one tier supplied, by the server's split of the request.
fn hits_of(request: AuditedRequest, tier: usize) -> u32 {
    let from_host = request.record().cached_host_tokens().unwrap_or(0);
    let from_storage = request.record().cached_storage_tokens().unwrap_or(0);
    let from_gpu =
        request.cached().unwrap_or(0).saturating_sub(from_host).saturating_sub(from_storage);
    [from_gpu, from_host, from_storage][tier]
}
