//! The verdict of each request.

use super::*;
use crate::analysis::cache::verdict::Missed;
use crate::analysis::summarize;

#[test]
fn each_cause_has_its_verdict() {
    use Verdict::*;
    let mut builder = RunBuilder::new(100);
    builder.send(0, &[1, 2, 3], 2, 0);
    builder.send(0, &[1, 2, 3, 4, 5], 4, 300);
    builder.send(1, &[6, 7], 2, 150);
    builder.send(5, &[10, 11, 12, 13, 14, 15], 6, 0);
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
        [
            NothingToReuse,
            Hit,
            Prewarmed,
            NothingToReuse,
            Evicted,
            NothingToReuse,
            InFlight,
            InFlight,
            Unknown
        ]
    );
    let distances = Vec::from_iter(builder.run.records.part(0, 5).map(Row::reuse_distance_tokens));
    assert_eq!(distances, [None, Some(300), None, None, Some(1300)]);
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
    let cache = builder.audited();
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
    in_blocks.info.server.cache.block_size = None;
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
fn an_attempt_that_was_turned_away_is_not_in_flight() {
    let mut builder = RunBuilder::new(100);
    let retry = builder.send(0, &[1, 2], 2, 0).clone();
    builder.records[0] = Record {
        outcome: crate::base::failure::Outcome::HttpError,
        ttft_ms: None,
        ..retry.clone()
    };
    builder.records.push(Record { start_time_ms: Some(1e6), end_time_ms: 2e6, ..retry });
    assert_eq!(builder.verdicts(), [Verdict::NothingToReuse; 2]);
}

#[test]
fn a_second_audit_leaves_no_values_of_the_first() {
    let mut builder = RunBuilder::new(100);
    builder.send(0, &[1, 2], 2, 0);
    builder.send(1, &[1, 2, 3], 3, 200);
    let mut run = builder.finish();
    let fields = |record: &Record| {
        (record.ideal_cached_tokens, record.reuse_distance_tokens, record.cache_verdict)
    };
    summarize(&mut run);
    assert_eq!(fields(&run.records.row(1).to_record()), (Some(200), Some(200), Some(Verdict::Hit)));

    // The second audit knows the prompt of the first record only.
    run.prefixes.as_mut().unwrap().conversations.shift_remove("1");
    summarize(&mut run);
    assert_eq!(
        fields(&run.records.row(0).to_record()),
        (Some(0), None, Some(Verdict::NothingToReuse))
    );
    assert_eq!(fields(&run.records.row(1).to_record()), (None, None, None));
}

#[test]
fn prompts_shorter_than_an_unstated_block_are_not_evicted() {
    for block in [128, 1024] {
        let mut builder = RunBuilder::new(20);
        builder.run.info.server.cache.block_size = None;
        for turn in 1..=8 {
            for id in 1..=6 {
                let units = vec![id; turn];
                builder.send(id as usize, &units, turn, 20 * (turn as u32 - 1) / block * block);
            }
        }
        let cache = builder.audited();
        assert_eq!(
            (count(&cache, Verdict::Evicted), cache.capacity.capacity_max_tokens),
            (0, None)
        );
    }
}

#[test]
fn hits_that_are_all_one_block_short_are_hits() {
    let mut run = chats([1_000_000; 2], |record, _| {
        record.cached_tokens = record.cached_tokens.map(|cached| cached.saturating_sub(50));
    });
    run.info.server.cache.block_size = Some(50);
    let cache = audited(&mut run);
    assert_eq!((count(&cache, Verdict::Hit), cache.explained_share), (399, Some(1.0)));
}

#[test]
fn a_server_without_a_cache_is_not_said_to_evict() {
    let mut builder = RunBuilder::new(100);
    for turn in 1..=8 {
        builder.send(0, &Vec::from_iter(0..turn), turn as usize, 0);
    }
    let cache = builder.audited();
    assert_eq!((count(&cache, Verdict::Unknown), cache.capacity), (7, Capacity::default()));
}
