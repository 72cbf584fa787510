//! The audit against caches that are simple enough to be plainly right, on virtual time.

use std::collections::HashMap;

use proptest::prelude::*;
use rand::RngExt;
use rand_distr::Exp1;

use super::verdict::Missed;
use super::*;
use crate::analysis::summarize;
use crate::base::seed::{self, property_config};
use crate::prefix::{Node, Path, Prefixes};
use crate::records::{Record, Run, Scrape, TokenSource, Verdict};
use crate::server::Metric;

/// A run under construction, whose tree has a node for every `unit` tokens.
struct RunBuilder {
    run: Run,
    unit: u32,
    nodes: HashMap<Vec<u32>, u32>,
    /// The most recent last.
    recency: Vec<u32>,
}

impl RunBuilder {
    fn new(unit: u32) -> Self {
        let prefixes =
            Some(Prefixes { nodes: vec![Node { parent: 0, length: 0 }], ..Prefixes::default() });
        Self {
            run: Run { prefixes, ..Run::default() },
            unit,
            nodes: HashMap::new(),
            recency: Vec::new(),
        }
    }

    fn path(&mut self, units: &[u32]) -> Vec<u32> {
        let (nodes, mut parent) = (&mut self.run.prefixes.as_mut().unwrap().nodes, 0);
        let node = |length: usize| {
            parent = *self.nodes.entry(units[..length].to_vec()).or_insert_with(|| {
                nodes.push(Node { parent, length: length as u32 * self.unit });
                nodes.len() as u32 - 1
            });
            parent
        };
        (1..=units.len()).map(node).collect()
    }

    /// What an LRU cache of each size would hit.
    fn hits<const N: usize>(&mut self, prompt: &[u32], sizes: [u32; N]) -> [u32; N] {
        let path = self.path(prompt);
        sizes.map(|size| {
            let held =
                &self.recency[self.recency.len().saturating_sub((size / self.unit) as usize)..];
            (path.iter().take_while(|node| held.contains(node)).count() as u32 * self.unit)
                .min(prompt.len() as u32 * self.unit - 1)
        })
    }

    /// The first `prompt` units are the request, and the rest its answer.
    fn send(&mut self, id: usize, units: &[u32], prompt: usize, cached: u32) -> &mut Record {
        let path = self.path(units);
        self.recency.retain(|node| !path.contains(node));
        self.recency.extend(path.iter().rev());
        let turns =
            self.run.prefixes.as_mut().unwrap().conversations.entry(id.to_string()).or_default();
        turns.push(Path {
            prompt: path[prompt - 1],
            answered: path[units.len() - 1],
            forfeited: None,
        });
        let start = 1e6 * self.run.records.len() as f64;
        self.run.records.push(Record {
            conversation_id: id.to_string(),
            turn: turns.len() as u32,
            start_time_ms: Some(start),
            ttft_ms: Some(10.0),
            end_time_ms: start + 5e5,
            input_num_tokens: Some(prompt as u32 * self.unit),
            token_source: Some(TokenSource::Server),
            cached_tokens: Some(cached),
            ..Record::default()
        });
        self.run.records.last_mut().unwrap()
    }

    fn verdicts(&mut self) -> Vec<Verdict> {
        audited(&mut self.run);
        self.run.records.iter().map(|record| record.cache_verdict.unwrap()).collect()
    }
}

/// 400 requests over 20 open conversations, with two tiers. `adjust` gets the first tier's hits.
fn chats(sizes: [u32; 2], mut adjust: impl FnMut(&mut Record, u32)) -> Run {
    let (mut builder, mut rng) = (RunBuilder::new(50), seed::rng(0, "chats", &[]));
    let mut open: Vec<(usize, Vec<u32>)> = (0..20).map(|id| (id, vec![0, 0])).collect();
    for number in 20..420 {
        let (id, units) = &mut open[rng.random_range(..20usize)];
        if units.len() > 25 {
            (*id, *units) = (number, vec![0, 0]);
        }
        units.extend(vec![number as u32; rng.random_range(2..8)]);
        let [first, both] = builder.hits(&units[..units.len() - 1], sizes);
        adjust(builder.send(*id, units, units.len() - 1, both), first);
    }
    builder.run.info.settings.max_active_conversations = Some(20);
    builder.run
}

#[track_caller]
fn assert_near(found: Option<f64>, truth: f64, share: f64) {
    assert!(
        found.is_some_and(|found| (found - truth).abs() <= share * truth),
        "{found:?} for {truth}"
    );
}

fn size(capacity: &Capacity) -> Option<f64> {
    capacity.capacity_tokens.map(|tokens| tokens as f64)
}

#[test]
fn the_curve_is_what_an_lru_cache_of_each_size_hits() {
    const SIZES: [u32; 5] = [1, 3, 7, 15, 1000];
    let requests = prop::collection::vec((prop::collection::vec(0..2u32, 1..8), 0..3usize), 1..30);
    proptest!(property_config(), |(requests in requests)| {
        let (mut builder, mut totals, mut ideals, mut input) = (RunBuilder::new(1), [0; 5], Vec::new(), 0);
        for (id, (units, answer)) in requests.iter().enumerate() {
            let prompt = units.len().saturating_sub(*answer).max(1);
            let hits = builder.hits(&units[..prompt], SIZES);
            builder.send(id, units, prompt, 0).cached_tokens = None;
            totals.iter_mut().zip(hits).for_each(|(total, hit)| *total += hit);
            ideals.push(Some(hits[4]));
            input += prompt;
        }
        builder.run.info.settings.cache_sizes = SIZES.map(u64::from).into();
        let predicted = audited(&mut builder.run).curve.into_iter().filter(|point| point.is_asked_for).map(|point| point.hit_rate);
        prop_assert_eq!(Vec::from_iter(predicted), totals.map(|total| f64::from(total) / input as f64));
        prop_assert_eq!(Vec::from_iter(builder.run.records.iter().map(|record| record.ideal_cached_tokens)), ideals);
    });
}

#[test]
fn each_cause_has_its_verdict() {
    use Verdict::*;
    let mut builder = RunBuilder::new(100);
    builder.send(0, &[1, 2, 3], 2, 0);
    builder.send(0, &[1, 2, 3, 4, 5], 4, 300);
    builder.send(1, &[6, 7], 2, 150);
    builder.send(0, &[1, 2, 3, 4, 5, 6], 6, 0);
    // Sent together: one computes the shared part, and the other may or may not get it.
    for (id, cached) in [(2, 0), (3, 0), (4, 100)] {
        let record = builder.send(id, &[8, id as u32], 2, cached);
        (record.start_time_ms, record.end_time_ms) = (Some(9e6 + id as f64), 1e7);
    }
    let unreported = builder.send(2, &[8, 2, 9], 3, 0);
    (unreported.start_time_ms, unreported.end_time_ms, unreported.token_source) =
        (Some(2e7), 3e7, None);
    assert_eq!(
        builder.verdicts(),
        [NothingToReuse, Hit, Prewarmed, Evicted, NothingToReuse, InFlight, InFlight, Unknown]
    );
    let distances =
        Vec::from_iter(builder.run.records[..4].iter().map(|record| record.reuse_distance_tokens));
    assert_eq!(distances, [None, Some(300), None, Some(700)]);
}

#[test]
fn a_server_that_keeps_no_answers_is_not_said_to_evict() {
    let mut builder = RunBuilder::new(100);
    (1..6).for_each(|turn| {
        _ = builder.send(
            0,
            &Vec::from_iter(0..2 * turn),
            2 * turn as usize - 1,
            (200 * turn).saturating_sub(300),
        )
    });
    let cache = audited(&mut builder.run);
    assert_eq!(cache.missed_tokens, Some(Missed { answer_recomputed: 400, ..Missed::default() }));
    assert_eq!((cache.verdicts[&Verdict::Hit], cache.capacity.capacity_max_tokens), (4, None));
}

#[test]
fn hits_in_unstated_blocks_or_other_counts_are_not_taken_for_evictions() {
    let mut in_blocks = chats([1_000_000; 2], |record, _| {
        record.cached_tokens = record.cached_tokens.map(|cached| cached / 128 * 128)
    });
    let mut with_preamble = chats([1_000_000; 2], |record, _| {
        [&mut record.cached_tokens, &mut record.input_num_tokens]
            .into_iter()
            .flatten()
            .for_each(|tokens| *tokens += 40);
    });
    let [in_blocks, with_preamble] = [&mut in_blocks, &mut with_preamble].map(audited);
    for cache in [&in_blocks, &with_preamble] {
        assert_eq!(
            Vec::from_iter(cache.verdicts.keys()),
            [&Verdict::Hit, &Verdict::NothingToReuse]
        );
    }
    let [in_blocks, with_preamble] = [in_blocks, with_preamble].map(|cache| cache.audit.unwrap());
    assert_eq!((in_blocks.hit_step, in_blocks.approximate), (Some(128), false));
    assert_eq!(
        (with_preamble.mean_difference_tokens, with_preamble.approximate),
        (Some(40.0), true)
    );
}

#[test]
fn an_opening_that_the_server_adds_takes_its_room_once() {
    let mut run = chats([10_000; 2], |record, _| {
        [&mut record.cached_tokens, &mut record.input_num_tokens]
            .into_iter()
            .flatten()
            .for_each(|tokens| *tokens += 100);
    });
    assert_near(size(&audited(&mut run).capacity), 10_100.0, 0.02);
}

/// Each turn is sent as soon as the one before has ended, and served much later.
fn queued(mut run: Run) -> Run {
    let mut answered = HashMap::new();
    for record in &mut run.records {
        let (served, sent) = (
            record.start_time_ms.unwrap(),
            answered.insert(record.conversation_id.clone(), record.end_time_ms),
        );
        (record.start_time_ms, record.ttft_ms) =
            (sent.or(Some(served)), Some(served + 10.0 - sent.unwrap_or(served)));
    }
    run
}

#[test]
fn behind_a_queue_requests_meet_the_cache_when_they_are_served() {
    let mut run = queued(chats([10_000; 2], |_, _| {}));
    assert_near(size(&audited(&mut run).capacity), 10_000.0, 0.01);
}

/// Sixteen chats take turns, so that every history hits or none does.
fn in_rotation(sizes: [u32; 2]) -> Run {
    let mut builder = RunBuilder::new(50);
    for turn in 1..=4 {
        for id in 1..=16 {
            let units = [vec![0], vec![id; 2 + 2 * turn]].concat();
            let [first, both] = builder.hits(&units[..units.len() - 1], sizes);
            let record = builder.send(id as usize, &units, units.len() - 1, both);
            (record.cached_gpu_tokens, record.cached_host_tokens) =
                (Some(first), Some(both - first));
        }
    }
    builder.run
}

fn unstreamed(mut run: Run) -> Run {
    for record in &mut run.records {
        (record.ttft_ms, record.output_num_tokens) = (None, Some(50));
        record.latency_ms = record.start_time_ms.map(|start| record.end_time_ms - start);
    }
    run
}

#[test]
fn a_queue_in_which_every_history_is_evicted_is_not_taken_for_a_tiny_cache() {
    let Capacity { capacity_tokens, capacity_min_tokens, capacity_max_tokens, .. } =
        audited(&mut queued(in_rotation([1500; 2]))).capacity;
    assert_eq!((capacity_tokens, capacity_min_tokens), (None, Some(50)));
    assert!(capacity_max_tokens >= Some(1500), "{capacity_max_tokens:?}");
}

#[test]
fn a_queue_changes_neither_the_curve_nor_the_bounds_where_hits_cannot_show_it() {
    let (small, ample) = (1500, 1_000_000);
    for sizes in [[small; 2], [small, ample], [ample; 2]] {
        for reply in [std::convert::identity, unstreamed] {
            let direct = audited(&mut reply(in_rotation(sizes)));
            let waited = audited(&mut reply(queued(in_rotation(sizes))));
            let assumes_queue = |cache: &Cache| cache.audit.as_ref().unwrap().assumes_queue;
            assert_eq!([assumes_queue(&direct), assumes_queue(&waited)], [false, true]);
            assert_eq!(waited.enough, direct.enough, "{sizes:?}");
            assert_eq!(waited.capacity, direct.capacity, "{sizes:?}");

            let first = waited.tiers[0].capacity;
            let bounds = first.capacity_min_tokens.unwrap_or(0)
                ..=first.capacity_max_tokens.unwrap_or(u64::MAX);
            assert!(bounds.contains(&sizes[0].into()), "{bounds:?} for {sizes:?}");
        }
    }
}

#[test]
fn an_attempt_that_was_turned_away_is_not_in_flight() {
    let mut builder = RunBuilder::new(100);
    let retry = builder.send(0, &[1, 2], 2, 0).clone();
    builder.run.records[0] = Record {
        outcome: crate::base::failure::Outcome::HttpError,
        ttft_ms: None,
        ..retry.clone()
    };
    builder.run.records.push(Record { start_time_ms: Some(1e6), end_time_ms: 2e6, ..retry });
    assert_eq!(builder.verdicts(), [Verdict::NothingToReuse; 2]);
}

#[test]
fn a_run_that_does_not_straddle_gives_a_bound_and_a_way_on() {
    let [ample, tiny] = [1_000_000, 0].map(|size| audited(&mut chats([size; 2], |_, _| {})));
    assert!(matches!(
        ample.capacity,
        Capacity {
            capacity_tokens: None,
            capacity_min_tokens: Some(20_000..),
            capacity_max_tokens: None,
            ..
        }
    ));
    assert!(matches!(
        tiny.capacity,
        Capacity {
            capacity_tokens: None,
            capacity_min_tokens: None,
            capacity_max_tokens: Some(_),
            ..
        }
    ));
    assert!(
        ample.suggested_max_active_conversations > Some(80)
            && tiny.suggested_max_active_conversations == Some(1)
    );
    assert_eq!(ample.basis["capacity_tokens"], Basis::Unknown);
}

#[test]
fn misses_at_random_give_no_capacity() {
    for lost in [0.3, 0.5, 0.85] {
        let mut rng = seed::rng(0, "router", &[]);
        let cache = audited(&mut chats([1_000_000; 2], |record, _| {
            record.cached_tokens = record
                .cached_tokens
                .map(|cached| if rng.random_bool(lost) { cached.min(100) } else { cached });
        }));
        assert_eq!(
            (cache.capacity.capacity_tokens, cache.follows_reuse_distance),
            (None, Some(false)),
            "{lost}"
        );
    }
}

/// 50 ms for 1,000 uncached tokens, 1 for cached and `reload` for reloaded ones, and a random wait.
fn timed(reload: f64, mean_wait_ms: f64) -> Run {
    let mut rng = seed::rng(0, "waits", &[]);
    chats([5000, 14_000], |record, first| {
        let [input, cached, first] =
            [record.input_num_tokens.unwrap(), record.cached_tokens.unwrap(), first]
                .map(|tokens| f64::from(tokens) / 1e3);
        record.ttft_ms = Some(
            20.0 + 50.0 * (input - cached)
                + first
                + reload * (cached - first)
                + mean_wait_ms * rng.sample::<f64, _>(Exp1),
        );
    })
}

#[test]
fn a_step_in_ttft_shows_both_tiers() {
    let cache = audited(&mut timed(15.0, 2.0));
    let ([gpu, offload], Some(TierSource::TtftStep)) = (&cache.tiers[..], cache.tiers_from) else {
        panic!("{cache:?}")
    };
    assert_near(size(&gpu.capacity), 5000.0, 0.1);
    assert_near(size(&offload.capacity), 14_000.0, 0.01);
    assert_near(cache.cost.uncached_ms_per_1k_tokens, 50.0, 0.03);
    assert_near(offload.reload_ms_per_1k_tokens, 15.0, 0.1);
    assert_eq!(offload.basis["share_of_hits"], Basis::Modelled);
}

#[test]
fn noise_makes_no_tier_and_a_long_queue_no_cost() {
    for wait in [0.0, 2.0, 500.0] {
        let cache = audited(&mut timed(1.0, wait));
        assert_eq!(
            (cache.tiers.len(), cache.cost.uncached_ms_per_1k_tokens.is_some()),
            (1, wait < 500.0),
            "{wait}"
        );
    }
}

#[test]
fn counters_add_up_through_a_restart_and_are_checked() {
    let mut builder = RunBuilder::new(100);
    builder.send(0, &[1, 2], 2, 0);
    builder.send(0, &[1, 2, 3], 3, 200);
    let mut counters = |last_hits: f64| {
        let scrape = |time_ms, readings: &[(Metric, f64)]| Scrape {
            time_ms,
            source: 0,
            readings: Some(readings.iter().copied().collect()),
        };
        builder.run.scrapes = vec![
            scrape(0.0, &[(Metric::PromptTokens, 1000.0), (Metric::Waiting, 0.0)]),
            scrape(1.0, &[(Metric::PromptTokens, 1200.0), (Metric::Waiting, 7.0)]),
            Scrape { readings: None, ..scrape(2.0, &[]) },
            scrape(
                1e9,
                &[
                    (Metric::PromptTokens, 300.0),
                    (Metric::HitTokens, last_hits),
                    (Metric::Waiting, 1.0),
                ],
            ),
        ];
        let cache = audited(&mut builder.run);
        let counters = cache.counters.unwrap();
        (
            counters.hit_rate,
            counters.peak[&Metric::Waiting],
            counters.agrees_with_usage,
            cache.warnings.len(),
        )
    };
    assert_eq!(
        [200.0, 250.0].map(&mut counters),
        [(Some(0.4), 7.0, Some(true), 0), (Some(0.5), 7.0, Some(false), 1)]
    );

    builder.run.scrapes[3].time_ms = builder.run.records[0].end_time_ms;
    let partial = audited(&mut builder.run).counters.unwrap();
    assert_eq!((partial.hit_rate, partial.agrees_with_usage), (None, None));
}

#[test]
fn a_second_audit_leaves_no_values_of_the_first() {
    let mut builder = RunBuilder::new(100);
    builder.send(0, &[1, 2], 2, 0);
    builder.send(1, &[1, 2, 3], 3, 200);
    let mut run = builder.run;
    let fields = |record: &Record| {
        (record.ideal_cached_tokens, record.reuse_distance_tokens, record.cache_verdict)
    };
    summarize(&mut run);
    assert_eq!(fields(&run.records[1]), (Some(200), Some(200), Some(Verdict::Hit)));

    // The second audit knows the prompt of the first record only.
    run.prefixes.as_mut().unwrap().conversations.remove("1");
    summarize(&mut run);
    assert_eq!(fields(&run.records[0]), (Some(0), None, Some(Verdict::NothingToReuse)));
    assert_eq!(fields(&run.records[1]), (None, None, None));
}

fn audited(run: &mut Run) -> Cache {
    let (cache, record_audits) = audit(run);
    for record_audit in record_audits {
        record_audit.write_to(&mut run.records);
    }
    cache
}
