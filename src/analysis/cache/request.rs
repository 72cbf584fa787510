//! Each request beside what it could have hit, in the server's own count of tokens.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::replay::{Reach, Stretch, Visit, replay, shared_with_others};
use super::waiting::ServerPace;
use crate::analysis::totals::{claims_too_many_cached, share_of_sums};
use crate::base::failure::Outcome;
use crate::base::shard::gcd;
use crate::prefix::Prefixes;
use crate::records::{Record, Run, TokenSource};

/// A larger common factor of the hits is more likely the workload's than the server's.
const LARGEST_STEP: u32 = 1024;
/// A replica header with more values than this names requests, and not replicas.
pub const MOST_REPLICAS: usize = 1024;

pub struct AuditedRequest<'a> {
    /// The record's place in the run.
    pub index: usize,
    pub record: &'a Record,
    pub input: u32,
    /// None for a request that failed, or that the server gave no usable count for.
    pub cached: Option<u32>,
    pub ideal_hit: Option<IdealHit>,
}

pub struct IdealHit {
    /// By the local tokenizer and template.
    pub local_input: u32,
    /// The ideal: the tokens that a cache which forgets nothing would hit, in whole blocks.
    pub tokens: u32,
    /// The ideal in the steps that hits really come in, as are the figures after the next.
    pub attainable: u32,
    /// The ideal before it is rounded to a block.
    pub computed: u32,
    /// The ideal on the replica that answered, and the part of that which earlier prompts held.
    pub on_replica: u32,
    pub prompted: u32,
    /// They add up to `on_replica`.
    pub stretches: Vec<Stretch>,
    /// The ideal if requests in flight count: those sent before this one, and before its first token.
    pub with_earlier: u32,
    pub with_any: u32,
    /// By how much the ideal may be off.
    pub tolerance: u32,
}

impl AuditedRequest<'_> {
    pub fn is_measured_success(&self) -> bool {
        self.record.is_measured() && self.record.is_ok()
    }

    /// What it hit and what it could have, where both are known.
    pub fn cached_and_ideal(&self) -> Option<(u32, &IdealHit)> {
        self.cached.zip(self.ideal_hit.as_ref())
    }
}

impl IdealHit {
    /// The reuse distance of the prompt's n-th token, and the stretch that it is in.
    pub fn locate(&self, mut token: u32) -> Option<(u64, &Stretch)> {
        let stretch = self.stretches.iter().find(|stretch| {
            let is_within = token <= stretch.tokens;
            token -= if is_within { 0 } else { stretch.tokens };
            is_within
        })?;
        (token > 0).then_some((stretch.before + u64::from(token), stretch))
    }

    /// Of the deepest token. None where that was computed on another replica.
    pub fn distance(&self) -> Option<u64> {
        Some(self.locate(self.on_replica).filter(|_| self.on_replica == self.attainable)?.0)
    }

    /// What a GPU tier of this size would hold of it.
    pub fn held_within(&self, capacity: u64) -> u32 {
        let kept = self.stretches.iter().take_while(|stretch| !stretch.is_flushed);
        kept.map(|stretch| {
            capacity.saturating_sub(stretch.before).min(stretch.tokens.into()) as u32
        })
        .sum()
    }
}

/// The common factor of the server's hits, if that is coarser than the block size.
pub fn hit_step(records: &[Record], block_size: u32) -> Option<u32> {
    const FEWEST_SIZES: usize = 4;
    let sizes: BTreeSet<u32> = records
        .iter()
        .filter_map(|record| record.cached_tokens)
        .filter(|&cached| cached > 0)
        .collect();
    let step = sizes.iter().fold(0, |step, &size| gcd(step, size as usize)) as u32;
    Some(step)
        .filter(|&step| sizes.len() >= FEWEST_SIZES && step > block_size && step <= LARGEST_STEP)
}

/// The server's count of the input, where it gave one.
pub fn server_input(record: &Record) -> Option<u32> {
    record.input_num_tokens.filter(|_| record.token_source == Some(TokenSource::Server))
}

/// How the server is taken to work.
#[derive(Clone, Copy)]
pub struct Assumptions {
    pub block_size: u32,
    /// The block size, or the coarser step that hits were seen to come in.
    pub step: u32,
    /// With it, a request looks into the cache after its wait, and not when it is sent.
    pub queue: Option<ServerPace>,
}

/// One for each request that left, in the records' order.
pub fn audited_requests(run: &Run, assumptions: Assumptions) -> Vec<AuditedRequest<'_>> {
    let is_reported = run.records.iter().any(|record| record.cached_tokens.is_some());
    let sent = run.records.iter().enumerate().filter(|(_, record)| record.start_time_ms.is_some());
    let mut requests: Vec<AuditedRequest> = sent
        .map(|(index, record)| {
            let has_count = is_reported
                && record.is_ok()
                && server_input(record).is_some()
                && !claims_too_many_cached(record);
            let cached = has_count.then(|| record.cached_tokens.unwrap_or(0));
            AuditedRequest {
                index,
                record,
                input: server_input(record).unwrap_or(0),
                cached,
                ideal_hit: None,
            }
        })
        .collect();
    if let Some(prefixes) = run.whole_prefixes() {
        add_ideal_hits(&mut requests, prefixes, run, assumptions);
    }
    requests
}

fn add_ideal_hits(
    requests: &mut [AuditedRequest],
    prefixes: &Prefixes,
    run: &Run,
    assumptions: Assumptions,
) {
    let (mut requests, visits): (Vec<&mut AuditedRequest>, Vec<Visit>) = requests
        .par_iter_mut()
        .filter_map(|request| {
            visit(request.record, prefixes, assumptions.queue).map(|visit| (request, visit))
        })
        .unzip();
    let replay =
        |visits: &[Visit]| replay(prefixes, visits, assumptions.step, run.info.cache.reset_at_ms);
    let mut reaches = replay(&visits);
    let anywhere: Vec<u32> = reaches.iter().map(|reach| reach.tokens).collect();
    let mut by_replica = BTreeMap::<_, Vec<usize>>::new();
    for (place, request) in requests.iter().enumerate() {
        request
            .record
            .replica
            .iter()
            .for_each(|name| by_replica.entry(name).or_default().push(place));
    }
    if (2..=MOST_REPLICAS).contains(&by_replica.len()) {
        for places in by_replica.values() {
            let own: Vec<Visit> = places.iter().map(|&place| visits[place]).collect();
            places.iter().zip(replay(&own)).for_each(|(&place, reach)| reaches[place] = reach);
        }
    }

    let local_input = |visit: &Visit| prefixes.length(visit.path.prompt);
    let compared = requests
        .iter()
        .zip(&visits)
        .filter_map(|(request, visit)| Some((server_input(request.record)?, local_input(visit))));
    let (scale, shared) = (Scale::between(compared), shared_with_others(prefixes, &visits));
    requests.par_iter_mut().zip(reaches).enumerate().for_each(|(place, (request, reach))| {
        let local = local_input(&visits[place]);
        request.input = server_input(request.record).unwrap_or(local);
        request.ideal_hit = Some(scale.ideal_hit(
            assumptions,
            [request.input, local],
            anywhere[place],
            shared[place],
            reach,
        ));
    });
}

fn visit(record: &Record, prefixes: &Prefixes, queue: Option<ServerPace>) -> Option<Visit> {
    let (mut path, sent) =
        (prefixes.path(&record.conversation_id, record.turn)?, record.start_time_ms?);
    if !record.is_ok() {
        path.answered = path.prompt;
    }
    let computed =
        record.ttft_ms.map(|ttft| sent + ttft).or(record.is_ok().then_some(record.end_time_ms));
    let admitted = sent + queue.map_or(0.0, |pace| pace.wait_ms(record));
    let was_refused = matches!(record.outcome, Outcome::HttpError | Outcome::ConnectError);
    Some(Visit { path, sent, admitted, computed, ended: record.end_time_ms, was_refused })
}

/// From local tokens to the server's, where the two counts differ.
#[derive(Clone, Copy)]
pub enum Scale {
    /// Every prompt is longer by the same, as with an opening that the server adds. Being shared,
    /// it takes its room once.
    Offset(i32),
    /// Over the whole run.
    Ratio(f64),
}

impl Scale {
    /// From each request's count by the server, and the local one.
    pub fn between(counts: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut differences =
            counts.clone().map(|(server, local)| server.checked_signed_diff(local));
        let first = differences.next().unwrap_or(Some(0));
        match first.filter(|_| differences.all(|difference| difference == first)) {
            Some(offset) => Self::Offset(offset),
            None => Self::Ratio(share_of_sums(counts).unwrap_or(1.0)),
        }
    }

    fn ideal_hit(
        self,
        Assumptions { block_size, step, .. }: Assumptions,
        [input, local_input]: [u32; 2],
        anywhere: u32,
        shared: [u32; 2],
        reach: Reach,
    ) -> IdealHit {
        let scaled = |tokens: u32| match self {
            _ if tokens == 0 || input == local_input => tokens,
            Self::Offset(offset) => tokens.saturating_add_signed(offset),
            Self::Ratio(_) => {
                (f64::from(tokens) * f64::from(input) / f64::from(local_input.max(1))).round()
                    as u32
            }
        };
        // The last token of a prompt is always computed.
        let usable =
            |tokens: u32, step: u32| scaled(tokens).min(input.saturating_sub(1)) / step * step;
        let (mut stretches, on_replica) = (reach.stretches, usable(reach.tokens, step));
        let (mut local_end, mut start, last) = (0, 0, stretches.len().saturating_sub(1));
        for (index, stretch) in stretches.iter_mut().enumerate() {
            local_end += stretch.tokens;
            let end = if index == last { on_replica } else { scaled(local_end).min(on_replica) };
            stretch.tokens = end - std::mem::replace(&mut start, end);
            stretch.before = match self {
                Self::Offset(offset) => {
                    stretch.before.saturating_add_signed(if index > 0 { offset.into() } else { 0 })
                }
                Self::Ratio(ratio) => (stretch.before as f64 * ratio) as u64,
            };
        }
        let difference = input.abs_diff(local_input);
        IdealHit {
            local_input,
            tokens: usable(anywhere, block_size),
            attainable: usable(anywhere, step),
            computed: scaled(anywhere),
            on_replica,
            prompted: usable(reach.prompted, step),
            stretches,
            with_earlier: usable(shared[0], step),
            with_any: scaled(shared[1]),
            tolerance: if difference > 0 { difference.saturating_add(step) } else { 0 },
        }
    }
}
