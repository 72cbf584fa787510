//! Conversations with sub-agents, on virtual time.

use std::collections::{BTreeMap, BTreeSet};

use proptest::sample::Index;

use super::*;
use crate::base::tree::{Launch, SubAgent, TurnId};

fn launch(tree: &mut Conversation, delays: &[u64], after: (usize, usize), join: Option<usize>) {
    let launch = Launch { parent: TurnId { stream: after.0, turn: after.1 }, overlaps: false };
    tree.add_subagent(SubAgent { conversation: chat(delays.iter().copied()), launch }, join);
}

fn one_arrival() -> Plan {
    let arrivals = Arrivals::Rate { per_sec: 1.0, burstiness: f64::INFINITY };
    let open_loop = Some(OpenLoop { arrivals, most_in_flight: None, most_open: None });
    let mut plan = Plan { open_loop, ..plan(1, 1, 1) };
    plan.pacing.think_time = ThinkRule::Recorded { speed: 1.0 };
    plan
}

/// The seconds at which each stream sends its turns. A request takes one, and `failing` fails.
fn timing(plan: &Plan, tree: &Conversation, failing: Option<(usize, usize)>) -> Vec<Vec<u64>> {
    let mut times = vec![Vec::new(); tree.num_streams()];
    plan.rehearse(
        &[],
        |_| tree.outline(),
        |ClaimedTurn { turn, .. }, now| {
            times[turn.stream].push(now.as_secs());
            Reply { is_answer: failing != Some((turn.stream, turn.turn)), ..answer_after(1) }
        },
    );
    times
}

#[test]
fn a_held_turn_goes_at_the_later_of_its_wait_and_its_subagents_end() {
    for (own_wait, joined_at) in [(2, 7), (20, 22)] {
        let mut tree = chat([0, 0, own_wait]);
        launch(&mut tree, &[0, 1], (0, 0), Some(2));
        launch(&mut tree, &[2, 2], (0, 0), Some(2));
        launch(&mut tree, &[0, 30], (0, 1), None);
        assert_eq!(
            timing(&one_arrival(), &tree, None),
            [vec![0, 1, joined_at], vec![1, 3], vec![3, 6], vec![2, 33]]
        );
    }
}

#[test]
fn a_failed_subagent_releases_its_parent_and_a_failed_parent_launches_no_more() {
    let mut tree = chat([0, 0, 0]);
    launch(&mut tree, &[0, 9], (0, 0), Some(1));
    launch(&mut tree, &[0], (0, 2), None);
    assert_eq!(timing(&one_arrival(), &tree, Some((1, 0))), [vec![0, 2, 3], vec![1], vec![4]]);
    assert_eq!(timing(&one_arrival(), &tree, Some((0, 1))), [vec![0, 12], vec![1, 11], vec![]]);
}

#[test]
fn the_idle_cap_moves_all_waits_together_and_only_when_nothing_is_in_flight() {
    let mut tree = chat([0, 1000, 8]);
    launch(&mut tree, &[0, 1003], (0, 0), None);
    let mut plan = one_arrival();
    plan.pacing.idle_cap = Some(Duration::from_secs(5));
    assert_eq!(timing(&plan, &tree, None), [vec![0, 7, 16], vec![1, 11]]);
}

#[test]
fn a_client_of_a_closed_loop_sends_one_request_at_a_time() {
    let mut tree = chat([0, 0]);
    launch(&mut tree, &[0, 0], (0, 0), Some(1));
    launch(&mut tree, &[0, 0], (0, 0), Some(1));
    assert_eq!(timing(&plan(1, 1, 1), &tree, None), [[0, 5], [1, 3], [2, 4]]);
}

#[test]
fn users_start_evenly_over_the_time_of_their_conversations() {
    let plan = Plan { has_users: true, open_loop: None, ..one_arrival() };
    let starts = |delays: [u64; 4], from, to| {
        let mut counts = [0; 4];
        for user in 0..4000 {
            counts[plan
                .entry(EntryRule { from, to, ..EntryRule::default() }, user, &chat(delays))
                .primed_turns(0)
                .end] += 1;
        }
        counts.map(|count| (count + 20) / 40)
    };
    assert_eq!(starts([0; 4], 0.0, 1.0), [25; 4]);
    assert_eq!(starts([0, 1, 1, 1], 0.5, 0.5), [0, 0, 100, 0]);
    assert_eq!(starts([0, 1, 13, 1], 0.0, 1.0), [25, 5, 65, 5]);
}

#[test]
fn random_think_times_favour_no_turn_as_a_start() {
    let mut plan = Plan { has_users: true, open_loop: None, ..one_arrival() };
    plan.pacing.think_time = ThinkRule::Exponential { mean: 2.0 };
    let mut counts = [0u32; 4];
    for user in 0..4000 {
        let tree = Conversation { id: user.to_string(), ..chat([0; 4]) };
        let rule = EntryRule { to: 1.0, ..EntryRule::default() };
        counts[plan.entry(rule, user, &tree).primed_turns(0).end] += 1;
    }
    assert!(counts.iter().all(|count| count.abs_diff(1000) < 100), "{counts:?}");
}

#[test]
fn users_start_in_long_conversations_as_often_as_a_long_run_has_them_there() {
    let first_conversations = |users| {
        let plan = Plan { has_users: true, num_clients: users, num_open: users, ..one_arrival() };
        let plan = Plan { open_loop: None, num_conversations: 2000, ..plan };
        let plan = Plan { repeat: Some(Repeat::new(InputShare::whole(2000))), ..plan };
        let lap = Vec::from_iter((0..2000).map(|number| chat(vec![5; 2 + number % 2 * 4])));
        let indexes = plan.draw_first_conversations(&lap);
        assert_eq!(indexes.iter().collect::<BTreeSet<_>>().len(), users);
        indexes
    };
    let drawn = first_conversations(4000);
    let num_long = drawn.iter().filter(|number| !number.is_multiple_of(2)).count();
    assert!(num_long.abs_diff(3000) <= 40, "{num_long}");
    assert_eq!(first_conversations(100), drawn[..100]);
}

prop_compose! {
    /// Sub-agents nest, overlap their parent's turn, join it or stay in the background.
    fn any_tree()(
        main in prop::collection::vec(0..9u64, 1..5),
        subagents in prop::collection::vec(
            (prop::collection::vec(0..9u64, 1..4), any::<[Index; 3]>(), any::<bool>()),
            0..5,
        ),
    ) -> Conversation {
        let mut tree = chat(main);
        for (delays, [stream, turn, join], overlaps) in subagents {
            let stream = stream.index(tree.num_streams());
            let turns = tree.stream(stream).turns.len();
            let turn = turn.index(turns);
            let join = Some(turn + 1 + join.index(turns - turn)).filter(|&join| join < turns);
            launch(&mut tree, &delays, (stream, turn), join);
            tree.subagents.last_mut().unwrap().launch.overlaps = overlaps;
        }
        tree
    }
}

prop_compose! {
    fn any_load()(
        trees in prop::collection::vec(any_tree(), 1..8),
        [clients, open, shards] in any::<[Index; 3]>(),
        kind in 0..3,
        idle_cap in prop::option::of(0..4u64),
        (random, seed) in any::<(bool, u64)>(),
    ) -> (Plan, usize, Vec<Conversation>) {
        let num_open = open.index(trees.len()) + 1;
        let mut whole = Plan { seed, ..plan(trees.len(), clients.index(num_open) + 1, num_open) };
        whole.sampling = if random { Sampling::Random } else { Sampling::RoundRobin };
        whole.pacing = Pacing { idle_cap: idle_cap.map(Duration::from_secs), ..one_arrival().pacing };
        if kind == 1 {
            whole.open_loop = one_arrival().open_loop;
        } else {
            whole.spread = Spread::of(&whole.pacing, &trees);
        }
        if kind == 2 {
            whole = Plan { has_users: true, num_open: whole.num_clients, ..whole };
        }
        (whole, shards.index(whole.num_clients) + 1, trees)
    }
}

struct SentTurn {
    start: Duration,
    end: Duration,
    is_answered: bool,
}

/// What all the shards of a run sent, by the conversation's number in the whole run.
struct PlayedRun {
    sent: BTreeMap<usize, BTreeMap<TurnId, SentTurn>>,
    ledgers: Vec<Ledger>,
}

/// `replies` has the latency of each request and whether it fails, in rotation.
fn play_shards(
    whole: &Plan,
    count: usize,
    trees: &[Conversation],
    replies: &[(u64, bool)],
) -> PlayedRun {
    let mut run = PlayedRun { sent: BTreeMap::new(), ledgers: Vec::new() };
    let mut replies = replies.iter().cycle();
    for index in 0..count {
        let plan = whole.share(Shard { index, count });
        let tree_of = |own: usize| &trees[plan.shard.global(own) % trees.len()];
        let mut ledger =
            Ledger::new((0..plan.num_conversations).map(|own| tree_of(own).num_turns()).collect());
        plan.rehearse(
            &[],
            |own| tree_of(own).outline(),
            |ClaimedTurn { conversation, turn }, start| {
                let &(seconds, fails) = replies.next().unwrap();
                let account =
                    Account { index: conversation, turns: tree_of(conversation).num_turns() };
                ledger.add_sent(account);
                if fails {
                    ledger.abandon(account, tree_of(conversation).turns_lost_with(turn));
                }
                let reply = Reply { is_answer: !fails, ..answer_after(seconds) };
                let sent = SentTurn { start, end: start + reply.latency, is_answered: !fails };
                let of_conversation = run.sent.entry(plan.shard.global(conversation)).or_default();
                assert!(of_conversation.insert(turn, sent).is_none(), "a turn was sent twice");
                reply
            },
        );
        run.ledgers.push(ledger);
    }
    run
}

/// Checks that no turn went before what it depends on, and returns the number that were never sent
/// although no failure stood in their way.
fn check_order(tree: &Conversation, sent: &BTreeMap<TurnId, SentTurn>) -> u64 {
    let mut is_doomed: BTreeMap<TurnId, bool> = BTreeMap::new();
    let mut unsent = 0;
    for (stream, outline) in tree.outline().streams.into_iter().enumerate() {
        for turn in outline.to_send {
            let id = TurnId { stream, turn };
            let follows = match turn.checked_sub(1) {
                Some(turn) => Some(Launch { parent: TurnId { stream, turn }, overlaps: false }),
                None => outline.launch,
            };
            let mut doomed = false;
            if let Some(Launch { parent, overlaps }) = follows {
                let before = sent.get(&parent);
                doomed =
                    is_doomed[&parent] || before.is_some_and(|own| !own.is_answered && !overlaps);
                if let Some(own) = sent.get(&id) {
                    let before = before.expect("the turn before it was sent");
                    assert!(
                        !doomed && own.start >= if overlaps { before.start } else { before.end }
                    );
                }
            }
            is_doomed.insert(id, doomed);
            unsent += u64::from(!doomed && !sent.contains_key(&id));
        }
    }
    for join in tree.joins.iter().filter(|join| sent.contains_key(&join.held)) {
        match sent.get(&join.awaited) {
            Some(awaited) => assert!(sent[&join.held].start >= awaited.end),
            None => assert!(is_doomed[&join.awaited]),
        }
    }
    unsent
}

fn any_replies() -> impl Strategy<Value = Vec<(u64, bool)>> {
    prop::collection::vec((1..9u64, prop::bool::weighted(0.15)), 1..20)
}

proptest! {
    #![proptest_config(property_config())]

    #[test]
    fn no_tree_deadlocks_under_failures_and_shards((plan, shards, trees) in any_load(), replies in any_replies()) {
        let run = play_shards(&plan, shards, &trees, &replies);
        for (number, tree) in trees.iter().enumerate() {
            prop_assert_eq!(check_order(tree, &run.sent[&number]), 0);
        }
        prop_assert!(run.ledgers.iter().all(|ledger| ledger.left() == 0));
    }

    #[test]
    fn turns_add_up_under_any_load_failures_and_stop(
        (plan, shards, trees) in any_load(),
        replies in any_replies(),
        (early_stop, repeats) in any::<(bool, bool)>(),
        (requests, seconds) in (prop::option::of(8..90u64), 1..120u64),
    ) {
        let plan = Plan {
            early_stop: early_stop && plan.open_loop.is_none(),
            repeat: repeats.then_some(Repeat::new(InputShare::whole(trees.len()))),
            max_requests: requests,
            duration: requests.is_none().then_some(Duration::from_secs(seconds)),
            ..plan
        };
        let mut run = play_shards(&plan, shards, &trees, &replies);
        for number in 0..trees.len() {
            run.sent.entry(number).or_default();
        }
        let [mut sent, mut left, mut all] = [0; 3];
        for (number, own) in &run.sent {
            let tree = &trees[number % trees.len()];
            sent += own.len() as u64;
            left += check_order(tree, own);
            all += tree.num_turns();
        }
        let total = |count: fn(&Ledger) -> u64| run.ledgers.iter().map(count).sum::<u64>();
        prop_assert_eq!([total(|own| own.sent), total(Ledger::left)], [sent, left]);
        prop_assert_eq!(total(|own| own.abandoned), all - sent - left);
        prop_assert_eq!(total(|own| own.repeated) + trees.iter().map(Conversation::num_turns).sum::<u64>(), all);
        if repeats && let Some(requests) = requests {
            prop_assert_eq!(sent, requests);
        }
    }

    #[test]
    fn a_tree_that_is_entered_anywhere_plays_to_its_end(tree in any_tree(), share in 0.0..=1.0) {
        let plan = Plan { has_users: true, open_loop: None, ..one_arrival() };
        let entry = plan.entry(EntryRule { from: share, to: share, ..EntryRule::default() }, 0, &tree);
        let mut outline = tree.outline();
        entry.resume(&mut outline);
        let mut sent = Vec::new();
        plan.rehearse(&[], |_| outline.clone(), |claimed, now| {
            sent.push((claimed.turn, now));
            answer_after(1)
        });
        prop_assert_eq!(sent[0].1, Duration::ZERO);
        for (stream, own) in tree.streams().enumerate() {
            let turns = Vec::from_iter(sent.iter().filter(|(id, _)| id.stream == stream).map(|(id, _)| id.turn));
            let primed = entry.primed_turns(stream);
            prop_assert_eq!(&turns, &Vec::from_iter(primed.end..own.turns.len()));
            prop_assert_eq!(primed.len(), usize::from(turns.first() > Some(&0)));
        }
    }

    #[test]
    fn a_tree_that_is_cut_anywhere_plays_to_its_end(mut tree in any_tree(), cuts in any::<[Index; 5]>()) {
        for (stream, cut) in cuts.iter().enumerate().take(tree.num_streams()) {
            let turns = &mut tree.stream_mut(stream).turns;
            turns.truncate(cut.index(turns.len() + 1).max(usize::from(stream == 0)));
        }
        tree.prune();
        let run = play_shards(&one_arrival(), 1, std::slice::from_ref(&tree), &[(1, false)]);
        prop_assert_eq!(check_order(&tree, &run.sent[&0]), 0);
    }
}
