//! Caches that count conversations or time. Those that count tokens meet real engines' runs in the
//! command's tests.

use std::collections::HashSet;

use super::*;

/// Chats in which a history hits if `is_kept` says so, given the requests since its last turn.
fn chats_that_keep(is_kept: impl Fn(&[String]) -> bool) -> Run {
    let mut order: Vec<String> = Vec::new();
    chats([1_000_000; 2], |record, _| {
        if let Some(last) = order.iter().rposition(|id| *id == record.conversation_id)
            && !is_kept(&order[last + 1..])
        {
            record.cached_tokens = Some(100);
        }
        order.push(record.conversation_id.clone());
    })
}

#[test]
fn slots_hold_a_number_of_conversations() {
    let mut run = chats_that_keep(|since| since.iter().collect::<HashSet<_>>().len() < 8);
    run.info.server.engine = Some("llama.cpp".into());
    let cache = audited(&mut run);
    let model = cache.model.as_ref().unwrap();
    assert_eq!((model.min_conversations, model.max_conversations), (Some(8), Some(8)));
    assert_eq!((cache.explained_share, cache.capacity), (Some(1.0), Capacity::default()));
    assert!(count(&cache, Verdict::Evicted) > 100);
}

#[test]
fn a_cache_that_expires_has_a_time_and_no_size() {
    // A request starts every 1,000 seconds and takes 500, so the eleventh finds 10,500 idle seconds.
    let mut run = chats_that_keep(|since| since.len() < 10);
    for index in 0..run.records.len() {
        run.records.update(index, |record| {
            // A long opening makes the shortest hit that of a hosted API.
            for tokens in
                [&mut record.cached_tokens, &mut record.input_num_tokens].into_iter().flatten()
            {
                *tokens += if *tokens > 0 { 1024 } else { 0 };
            }
        });
    }
    for node in &mut run.prefixes.as_mut().unwrap().nodes[1..] {
        node.length += 1024;
    }
    let cache = audited(&mut run);
    let model = cache.model.as_ref().unwrap();
    assert_eq!(kind(&cache), Some(ModelKind::Expiry));
    assert_near(model.min_expiry_sec, 9500.0, 1e-4);
    assert_near(model.max_expiry_sec, 10_500.0, 1e-4);
    assert_eq!((count(&cache, Verdict::Evicted), cache.capacity), (0, Capacity::default()));
    assert!(count(&cache, Verdict::Expired) > 100);
}
