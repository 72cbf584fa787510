use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::base::conversation::Role;
use crate::base::seed::property_config;
use crate::base::traced_prompt::TracedMessage;
use crate::base::tree::TurnId;
use crate::input::document::Origin;

fn read(trace: &str) -> Result<Conversation> {
    let mut trace = trace.to_owned();
    super::prepare_text(&mut trace);
    let document = Document::parse(&trace, Origin::Text)?;
    Ok(Weka.read(&document, &[0], &Notes::default())?.unwrap())
}

/// Blocks have 4 tokens, and the system prompt has 5.
fn trace(entries: &[Value]) -> Value {
    json!({"block_size": 4, "tool_tokens": 2, "system_tokens": 3, "requests": entries})
}

/// It takes a second, and has a tail of one token.
fn request(t: u64, hashes: &[u64]) -> Value {
    json!({"t": t, "api_time": 1, "in": 4 * hashes.len() + 1, "out": 5, "hash_ids": hashes})
}

fn tree(entries: &[Value]) -> Conversation {
    read(&trace(entries).to_string()).unwrap()
}

fn prompts(stream: &Conversation) -> Vec<Vec<TracedMessage>> {
    let mut messages = Vec::new();
    let mut prompts = Vec::new();
    for traced in stream.turns.iter().flat_map(|turn| &turn.traced_prompt) {
        messages.truncate(traced.kept);
        messages.extend(traced.added.iter().cloned());
        prompts.push(messages.clone());
    }
    prompts
}

fn delays(stream: &Conversation) -> Vec<u64> {
    stream.turns.iter().map(|turn| turn.delay.unwrap().as_secs()).collect()
}

#[test]
fn prompts_are_a_growing_history_that_an_edit_cuts_back() {
    let lists: [&[u64]; 4] = [&[1, 2, 3], &[1, 2, 3, 4, 5, 6], &[1, 2, 3, 4, 7], &[1, 8, 9]];
    let entries = Vec::from_iter((0..).zip(lists).map(|(index, list)| request(9 * index, list)));
    let described = |messages: &Vec<TracedMessage>| {
        Vec::from_iter(messages.iter().map(|own| format!("{:?} {}", own.role, own.tokens())))
            .join(", ")
    };
    assert_eq!(
        Vec::from_iter(prompts(&tree(&entries)).iter().map(described)),
        [
            "System 8, User 5",
            "System 8, User 4, Assistant 8, User 5",
            "System 8, User 4, Assistant 4, Assistant 4, User 1",
            "System 4, User 9"
        ]
    );
}

#[test]
fn a_subagent_holds_back_the_first_turn_after_its_end_and_its_wait_counts_once() {
    let marker = |t, name, inner: [u64; 2]| {
        let requests = inner.map(|t| request(t, &[50 + t, 51]));
        json!({"t": t, "agent_id": name, "duration_ms": 20_000, "requests": requests})
    };
    let mut joining = request(40, &[1, 2, 3]);
    joining["think_time"] = json!(39);
    let tree = tree(&[
        request(0, &[1]),
        marker(10, "relative", [0, 15]),
        marker(12, "absolute", [13, 16]),
        request(20, &[1, 2]),
        joining,
        marker(50, "background", [0, 2]),
    ]);
    assert_eq!(
        Vec::from_iter(tree.streams().map(delays)),
        [vec![0, 19, 19], vec![0, 14], vec![3, 2], vec![0, 1]]
    );
    assert_eq!(Vec::from_iter(tree.subagents.iter().map(|own| own.launch.parent.turn)), [0, 0, 2]);
    let joins = Vec::from_iter(tree.joins.iter().map(|join| (join.held.turn, join.awaited.stream)));
    assert_eq!(joins, [(2, 1), (2, 2)]);
}

#[test]
fn an_agent_without_a_marker_is_told_from_an_edit_by_whether_the_context_goes_on() {
    let turns =
        |entries: &[Value]| Vec::from_iter(tree(entries).streams().map(|own| own.turns.len()));
    let opening = [request(0, &[1, 2, 3]), request(5, &[1, 7])];
    assert_eq!(turns(&opening), [2]);
    assert_eq!(turns(&[&opening[..], &[request(9, &[1, 2, 3, 4])]].concat()), [2, 1]);
    assert_eq!(turns(&[request(0, &[1, 2, 3]), request(4000, &[1, 7])]), [1, 1]);
    assert_eq!(turns(&[request(0, &[1]), request(0, &[1, 2])]), [1, 1]);
    assert_eq!(turns(&[request(0, &[9]), request(5, &[1]), request(9, &[1, 2])]), [3]);
}

#[test]
fn requests_without_a_start_follow_one_another() {
    let untimed = |hashes: &[u64]| json!({"api_time": 2, "think_time": 5, "in": 4 * hashes.len(), "out": 5, "hash_ids": hashes});
    let tree = tree(&[untimed(&[1]), untimed(&[1, 2]), untimed(&[1, 2, 3])]);
    let waits = Vec::from_iter(tree.turns.iter().map(|turn| turn.delay.map(|wait| wait.as_secs())));
    assert_eq!(waits, [None, Some(5), Some(5)]);
}

#[test]
fn a_fault_names_its_request() {
    for (key, value, problem) in [
        ("hash_ids", json!([1, "x"]), "request 2: `hash_ids` is not a list"),
        ("hash_ids", json!(12), "request 2: `hash_ids` is not a list"),
        ("in", json!(-1), "request 2: `in` is not a number of tokens"),
        ("in", json!(1e9), "request 2: a request may have up to"),
        ("t", json!("noon"), "request 2: `t` is not a time"),
    ] {
        let mut faulty = request(5, &[1, 2]);
        faulty[key] = value;
        let message = read(&trace(&[request(0, &[1]), faulty]).to_string()).unwrap_err().message;
        assert!(message.contains(problem), "{message}");
    }
}

/// Requests whose times, hashes and lengths follow no rule, with sub-agents among them.
fn any_entry() -> impl Strategy<Value = Value> {
    let hashes = prop::collection::vec(prop::sample::select(vec![1_000_000_000_001u64, 7]), 0..9);
    let request = (0..12, prop::option::of(0..4), 0..40, 0..12, hashes).prop_map(|(t, api_time, input, out, hashes)| {
        json!({"t": t, "api_time": api_time, "in": input, "out": out, "hash_ids": hashes})
    });
    request.prop_recursive(2, 12, 4, |inner| {
        (0..12, prop::collection::vec(inner, 0..4))
            .prop_map(|(t, requests)| json!({"t": t, "requests": requests}))
    })
}

fn input_lengths(entry: &Value, lengths: &mut Vec<u32>) {
    lengths.extend(entry["in"].as_u64().map(|tokens| tokens.max(1) as u32));
    for inner in entry["requests"].as_array().into_iter().flatten() {
        input_lengths(inner, lengths);
    }
}

proptest! {
    #![proptest_config(property_config())]

    #[test]
    fn any_trace_keeps_its_requests_and_can_be_played(entries in prop::collection::vec(any_entry(), 1..12)) {
        let trace = trace(&entries);
        let tree = read(&trace.to_string()).unwrap();
        prop_assert_eq!(&tree, &read(&format!("{trace:#}")).unwrap());

        let mut lengths = Vec::new();
        for prompt in tree.streams().flat_map(prompts) {
            prop_assert_eq!(prompt.last().unwrap().role, Role::User);
            prop_assert!(prompt.iter().all(|message| message.tokens() > 0));
            prop_assert_eq!(prompt.iter().filter(|message| message.is_first_question).count(), 1);
            lengths.push(prompt.iter().map(TracedMessage::tokens).sum::<u32>());
        }
        let mut expected = Vec::new();
        input_lengths(&trace, &mut expected);
        lengths.sort();
        expected.sort();
        prop_assert_eq!(lengths, expected);

        // Turns are sent while any has nothing left to wait for, so a cycle would leave some unsent.
        let outline = tree.outline();
        let mut sent = vec![0; tree.num_streams()];
        for _ in 0..tree.num_turns() {
            let has_ended = |id: TurnId| sent[id.stream] > id.turn;
            let is_free = |&stream: &usize| {
                let next = TurnId { stream, turn: sent[stream] };
                outline.streams[stream].to_send.contains(&next.turn)
                    && outline.streams[stream].launch.is_none_or(|launch| has_ended(launch.parent))
                    && outline.joins.iter().all(|join| join.held != next || has_ended(join.awaited))
            };
            let stream = (0..sent.len()).find(is_free).expect("a turn is free");
            sent[stream] += 1;
        }
    }

    #[test]
    fn a_prompt_has_the_blocks_of_its_hashes(lists in prop::collection::vec(prop::collection::vec(1_000_000_000..1_000_000_002u64, 1..9), 1..9)) {
        let entries = Vec::from_iter((0..).zip(&lists).map(|(index, list)| request(index, list)));
        let tree = tree(&entries);
        let mut seed_of = std::collections::HashMap::new();
        let mut found = Vec::new();
        for (hash, seed) in lists[0].iter().zip(prompts(&tree)[0].iter().flat_map(|own| own.blocks.iter())) {
            seed_of.insert(seed.0, *hash);
        }
        prop_assume!(seed_of.len() == 2);
        for prompt in tree.streams().flat_map(prompts) {
            let blocks = prompt.iter().flat_map(|own| own.blocks.iter()).filter(|block| block.1 == 4);
            found.push(Vec::from_iter(blocks.map(|block| seed_of[&block.0])));
        }
        let mut lists = lists;
        lists.sort();
        found.sort();
        prop_assert_eq!(found, lists);
    }
}
