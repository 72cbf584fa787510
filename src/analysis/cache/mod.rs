//! The cache audit: what could have hit, what did, and why not. `docs/cache.md` gives the method.

mod admission;
mod capacity;
mod case;
mod cost;
mod counters;
mod curve;
mod doubts;
mod forecast;
mod groups;
mod method;
mod next_run;
mod regression;
mod replay;
mod replicas;
mod tiers;
mod verdict;
mod waiting;

use std::collections::BTreeMap;

use serde::Serialize;

pub use capacity::Capacity;
pub use curve::CurvePoint;
pub(super) use doubts::START_COLD;
pub use forecast::forecast;
pub use groups::Group;
pub use tiers::{Tier, TierSource};

use admission::Explanation;
use case::Case;
use curve::Curve;
use verdict::{Judge, Missed};

use crate::base::warning::Warning;
use crate::records::{Record, Run, Verdict};

/// Of the successful measured requests, though the warm-up's tell of the capacity too.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Cache {
    pub hit_rate: Option<f64>,
    pub ideal_hit_rate: Option<f64>,
    /// Of all tiers together, and of one replica.
    #[serde(flatten)]
    pub capacity: Capacity,
    /// Whether one LRU cache explains the hits and misses.
    pub follows_reuse_distance: Option<bool>,
    /// Where the run did not straddle the capacity.
    pub suggested_max_active_conversations: Option<u64>,
    pub suggested_flags: Option<String>,
    /// The size that would reach nearly all of the ideal.
    pub enough: Option<CurvePoint>,
    pub curve: Vec<CurvePoint>,
    pub verdicts: BTreeMap<Verdict, u64>,
    pub missed_tokens: Option<Missed>,
    pub forfeited: Vec<method::Forfeit>,
    pub by_turn: Vec<Group>,
    pub by_reuse_distance: Vec<Group>,
    #[serde(flatten)]
    pub cost: cost::Cost,
    pub tiers: Vec<Tier>,
    pub tiers_from: Option<TierSource>,
    pub routing: Option<replicas::Routing>,
    pub counters: Option<counters::Counters>,
    /// None without a tokenizer.
    pub audit: Option<method::Method>,
    pub basis: Bases,
    #[serde(skip)]
    pub(super) warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Measured,
    Modelled,
    Unknown,
}

/// By the figure's name.
pub type Bases = BTreeMap<&'static str, Basis>;

impl Basis {
    fn if_known<T>(self, figure: Option<T>) -> Self {
        figure.map_or(Basis::Unknown, |_| self)
    }
}

impl Cache {
    pub fn unknown() -> Self {
        audit(&Run::default()).0
    }
}

/// What the audit has to say of one record.
pub struct Finding {
    index: usize,
    ideal: u32,
    distance: Option<u64>,
    verdict: Option<Verdict>,
}

impl Finding {
    pub fn enter(self, records: &mut [Record]) {
        let record = &mut records[self.index];
        record.ideal_cached_tokens = Some(self.ideal);
        record.reuse_distance_tokens = self.distance;
        record.cache_verdict = self.verdict;
    }
}

pub fn audit(run: &Run) -> (Cache, Vec<Finding>) {
    let explanation = admission::explain(run, block_size(run));
    let mut cache = describe(run, &explanation);
    let Explanation { cases, judge, .. } = explanation;

    let mut verdicts = Vec::with_capacity(cases.len());
    for case in &cases {
        let judged = judge.judge(case);
        verdicts.push(judged.map(|(verdict, _)| verdict));
        if let Some((verdict, missed)) = judged.filter(|_| case.counts()) {
            *cache.verdicts.entry(verdict).or_default() += 1;
            if case.cached.is_some() {
                cache.missed_tokens = Some(missed.plus(cache.missed_tokens.unwrap_or_default()));
            }
        }
    }
    cache.basis = bases(&cache);
    cache.warnings = doubts::find(run, &cache, &cases, &verdicts);

    let finding = |(case, verdict): (&Case, _)| {
        let chance = case.chance.as_ref()?;
        Some(Finding {
            index: case.index,
            ideal: chance.ideal,
            distance: chance.distance(),
            verdict,
        })
    };
    (cache, cases.iter().zip(verdicts).filter_map(finding).collect())
}

fn block_size(run: &Run) -> u32 {
    run.info.settings.cache_block_size.or(run.info.server.cache.block_size).unwrap_or(1).max(1)
}

/// All but the verdicts.
fn describe(run: &Run, explanation: &Explanation) -> Cache {
    let Explanation { ref cases, judge: Judge { capacity, exemptions }, .. } = *explanation;
    let (info, prefixes) = (&run.info, run.whole_prefixes());
    let measured: Vec<&Case> = cases.iter().filter(|case| case.counts()).collect();
    let counters = counters::Counters::of(&run.scrapes, cases).filter(|_| !run.is_partial);
    let (offload_share, bytes_per_token) = (
        counters.as_ref().and_then(|counters| counters.offload_share()),
        info.cache.bytes_per_token,
    );
    let tiers = tiers::Evidence {
        cases,
        measured: &measured,
        exemptions,
        capacity,
        offload_share,
        bytes_per_token,
    }
    .tiers();
    let capacities: Vec<u64> =
        tiers.list.iter().filter_map(|tier| tier.capacity.capacity_tokens).collect();
    let curve = Curve::of(&measured);
    let has_evidence = capacity.is_erratic
        || capacity.capacity_min_tokens.or(capacity.capacity_max_tokens).is_some();
    let stated = info.server.cache.capacity_tokens;
    let suggested = (info.settings.max_active_conversations)
        .filter(|_| info.offered.is_none())
        .and_then(|open| next_run::open_conversations(cases, &capacity, stated, open))
        .map(|open| open.max(next_run::machines(run)));
    Cache {
        hit_rate: hit_rate(&measured),
        ideal_hit_rate: ideal_hit_rate(&measured),
        capacity: capacity.sized(bytes_per_token),
        follows_reuse_distance: has_evidence.then_some(!capacity.is_erratic),
        suggested_max_active_conversations: suggested,
        suggested_flags: suggested.map(|open| next_run::flags(open, run)),
        enough: curve.as_ref().and_then(Curve::enough),
        curve: curve.map_or(Vec::new(), |curve| {
            curve.points(capacity.capacity_tokens, &info.settings.cache_sizes)
        }),
        forfeited: prefixes.map_or(Vec::new(), |prefixes| method::forfeits(prefixes, &measured)),
        by_turn: groups::by_turn(&measured),
        by_reuse_distance: groups::by_distance(&measured, &capacities),
        cost: tiers.cost,
        tiers: tiers.list,
        tiers_from: tiers.source,
        routing: replicas::Routing::of(cases),
        counters,
        audit: prefixes
            .map(|prefixes| method::Method::of(run, prefixes, explanation, block_size(run))),
        ..Cache::default()
    }
}

fn bases(cache: &Cache) -> Bases {
    use Basis::{Measured, Modelled};
    let Cache { capacity, cost, .. } = cache;
    Bases::from([
        ("hit_rate", Measured.if_known(cache.hit_rate)),
        (
            "ttft_p50_ms",
            Measured.if_known(cache.by_turn.iter().find_map(|group| group.ttft_p50_ms)),
        ),
        ("routing", Measured.if_known(cache.routing.as_ref())),
        ("counters", Measured.if_known(cache.counters.as_ref())),
        ("ideal_hit_rate", Modelled.if_known(cache.ideal_hit_rate)),
        ("capacity_tokens", Modelled.if_known(capacity.capacity_tokens)),
        ("capacity_min_tokens", Modelled.if_known(capacity.capacity_min_tokens)),
        ("capacity_max_tokens", Modelled.if_known(capacity.capacity_max_tokens)),
        ("capacity_gb", Modelled.if_known(capacity.capacity_gb)),
        ("enough", Modelled.if_known(cache.enough)),
        ("curve", Modelled.if_known(cache.curve.first())),
        ("verdicts", Modelled.if_known(cache.missed_tokens)),
        ("missed_tokens", Modelled.if_known(cache.missed_tokens)),
        ("forfeited", Modelled.if_known(cache.audit.as_ref())),
        ("uncached_ms_per_1k_tokens", Modelled.if_known(cost.uncached_ms_per_1k_tokens)),
        ("cached_ms_per_1k_tokens", Modelled.if_known(cost.cached_ms_per_1k_tokens)),
    ])
}

/// The sum of the parts over the sum of the wholes.
fn share(pairs: impl Iterator<Item = (u32, u32)>) -> Option<f64> {
    let (part, whole) =
        pairs.fold((0, 0), |sums, pair| (sums.0 + u64::from(pair.0), sums.1 + u64::from(pair.1)));
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn hit_rate(cases: &[&Case]) -> Option<f64> {
    share(cases.iter().filter_map(|case| Some((case.cached?, case.input))))
}

fn ideal_hit_rate(cases: &[&Case]) -> Option<f64> {
    share(cases.iter().filter_map(|case| Some((case.chance.as_ref()?.ideal, case.input))))
}

fn median(values: Vec<f64>) -> Option<f64> {
    super::stats::quantile(values, 0.5)
}

#[cfg(test)]
mod tests;
