//! The curve, the capacity and the tiers, with one request at a time.

use proptest::prelude::*;
use rand::RngExt;
use rand_distr::Exp1;

use super::*;
use crate::base::seed::{self, property_config};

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
        let predicted = builder.audited().curve.into_iter().filter(|point| point.is_asked_for).map(|point| point.hit_rate);
        prop_assert_eq!(Vec::from_iter(predicted), totals.map(|total| f64::from(total) / input as f64));
        prop_assert_eq!(Vec::from_iter(builder.run.records.iter().map(Row::ideal_cached_tokens)), ideals);
    });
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

#[test]
fn a_run_that_does_not_straddle_gives_a_bound_and_a_way_on() {
    let ample = audited(&mut chats([1_000_000; 2], |_, _| {}));
    assert!(matches!(
        ample.capacity,
        Capacity {
            capacity_tokens: None,
            capacity_min_tokens: Some(20_000..),
            capacity_max_tokens: None,
            ..
        }
    ));
    assert!(ample.suggested_max_active_conversations > Some(80));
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
        assert_eq!(count(&cache, Verdict::Evicted), 0, "{lost}");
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
fn the_stated_size_is_shown_and_not_used() {
    let mut run = chats([10_000; 2], |_, _| {});
    let unstated = audited(&mut run);
    run.info.server.cache.capacity_tokens = Some(12_345);
    let stated = audited(&mut run);
    assert_eq!((stated.capacity, stated.stated_capacity_tokens), (unstated.capacity, Some(12_345)));
    assert_near(size(&stated.capacity), 10_000.0, 0.01);
}
