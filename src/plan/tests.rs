mod trees;

use std::collections::HashSet;
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::base::conversation::{Conversation, Turn};
use crate::base::seed::property_config;
use crate::base::shard::{InputShare, Shard};

/// A conversation whose turns have these recorded waits, in seconds.
fn chat(delays: impl IntoIterator<Item = u64>) -> Conversation {
    let turn = |delay| Turn { delay: Some(Duration::from_secs(delay)), ..Turn::default() };
    Conversation { turns: delays.into_iter().map(turn).collect(), ..Conversation::default() }
}

fn answer_after(seconds: u64) -> Reply {
    Reply { latency: Duration::from_secs(seconds), is_answer: true }
}

fn plan(num_conversations: usize, num_clients: usize, num_open: usize) -> Plan {
    let pacing = Pacing { request_timeout: Duration::from_secs(120), ..Pacing::default() };
    Plan { num_conversations, num_clients, num_open, pacing, ..Plan::default() }
}

struct Played {
    /// Conversation and turn, in the order sent.
    sent: Vec<(usize, u64)>,
    most_in_flight: usize,
    most_open: usize,
}

/// Plays the plan on virtual time, with requests that take `durations` in rotation.
fn play(plan: &Plan, turns: &[u64], durations: &[u64]) -> Played {
    let mut played = Played { sent: Vec::new(), most_in_flight: 0, most_open: 0 };
    let mut ends = Vec::new();
    let mut open = HashSet::new();
    let outline_of = |position: usize| chat((0..turns[position]).map(|_| 0)).outline();
    plan.rehearse(&[], outline_of, |ClaimedTurn { conversation, turn }, now| {
        let reply = answer_after(durations[played.sent.len() % durations.len()]);
        let turn = turn.turn as u64 + 1;
        played.sent.push((conversation, turn));
        ends.push(now + reply.latency);
        ends.retain(|&end| end > now);
        played.most_in_flight = played.most_in_flight.max(ends.len());
        open.insert(conversation);
        played.most_open = played.most_open.max(open.len());
        if turn == turns[plan.locate(conversation).0] {
            open.remove(&conversation);
        }
        reply
    });
    played
}

prop_compose! {
    fn any_plan()(turns in prop::collection::vec(1..6u64, 1..30), a: prop::sample::Index, b: prop::sample::Index, random: bool, seed: u64)
    -> (Plan, Vec<u64>) {
        let num_open = a.index(turns.len()) + 1;
        let sampling = if random { Sampling::Random } else { Sampling::RoundRobin };
        (Plan { sampling, seed, ..plan(turns.len(), b.index(num_open) + 1, num_open) }, turns)
    }
}

proptest! {
    #![proptest_config(property_config())]

    #[test]
    fn every_turn_is_sent_once_within_the_limits((plan, turns) in any_plan(), durations in prop::collection::vec(1..50u64, 1..9)) {
        let mut played = play(&plan, &turns, &durations);
        played.sent.sort_by_key(|&(conversation, _)| conversation);
        let all: Vec<_> = turns.iter().enumerate().flat_map(|(c, &count)| (1..=count).map(move |turn| (c, turn))).collect();
        prop_assert_eq!(played.sent, all);
        prop_assert_eq!(played.most_in_flight, plan.num_clients);
        prop_assert!(played.most_open <= plan.num_open);
    }

    #[test]
    fn the_request_count_is_exact((plan, turns) in any_plan(), count in 1..100u64, durations in prop::collection::vec(1..50u64, 1..9)) {
        let played = play(&Plan { max_requests: Some(count), ..plan }, &turns, &durations);
        prop_assert_eq!(played.sent.len() as u64, count.min(turns.iter().sum()));
    }
}

#[test]
fn round_robin_is_first_in_first_out() {
    let sent = play(&plan(3, 1, 2), &[1, 3, 2], &[1]).sent;
    assert_eq!(sent, [(0, 1), (1, 1), (2, 1), (1, 2), (2, 2), (1, 3)]);
}

#[test]
fn open_conversations_are_not_rounded_to_the_clients() {
    assert_eq!(play(&plan(20, 3, 8), &[5; 20], &[1]).most_open, 8);
}

#[test]
fn the_run_stops_when_a_conversation_cannot_be_replaced() {
    let (plan, turns) = (Plan { early_stop: true, ..plan(3, 1, 2) }, [1, 9, 2]);
    assert_eq!(play(&plan, &turns, &[1]).sent, [(0, 1), (1, 1), (2, 1), (1, 2), (2, 2)]);
    assert_eq!(plan.expected_requests(|position| chat(0..turns[position]).outline()), Some(5));
}

#[test]
fn random_sampling_follows_the_seed() {
    let order = |seed| {
        play(&Plan { sampling: Sampling::Random, seed, ..plan(6, 1, 6) }, &[4; 6], &[1]).sent
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn a_pause_depends_on_seed_conversation_and_turn_alone() {
    let mut one = plan(1, 1, 1);
    one.pacing.request_rate = 4.0;
    let pause = one.pause_after("a", 1);
    assert_eq!(pause, Plan { num_clients: 9, ..one }.pause_after("a", 1));
    assert!(
        ![
            one.pause_after("b", 1),
            one.pause_after("a", 2),
            Plan { seed: 1, ..one }.pause_after("a", 1)
        ]
        .contains(&pause)
    );

    let pauses: Vec<f64> =
        (0..20_000).map(|turn| one.pause_after("a", turn).as_secs_f64()).collect();
    assert!((pauses.iter().sum::<f64>() / 20_000.0 - 0.25).abs() < 0.005);
    let above_mean = pauses.iter().filter(|&&pause| pause > 0.25).count() as f64 / 20_000.0;
    assert!((above_mean - (-1f64).exp()).abs() < 0.01);
}

#[test]
fn retries_back_off_and_obey_the_server() {
    let mut plan = plan(1, 1, 1);
    plan.pacing.max_retries = 100;
    for (attempt, least) in [(1, 0.5), (3, 2.0), (100, 30.0)] {
        let wait = plan.backoff("a", 1, attempt, None).unwrap().as_secs_f64();
        assert!((least..least * 1.2).contains(&wait), "{wait} after attempt {attempt}");
    }
    let asked = |id: usize, seconds| {
        plan.backoff(&id.to_string(), 1, 1, Some(Duration::from_secs(seconds)))
    };
    assert_eq!(asked(0, 86_400), None);
    let mut waits: Vec<f64> = (0..16).map(|id| asked(id, 5).unwrap().as_secs_f64()).collect();
    waits.sort_by(f64::total_cmp);
    assert!(waits[0] >= 5.0 && waits[15] < 6.0 && waits[15] - waits[0] > 0.5, "{waits:?}");
    assert_eq!(plan.backoff("a", 1, 101, None), None);
}

#[test]
fn the_timeout_grows_with_the_answer() {
    let pacing = plan(1, 1, 1).pacing;
    assert_eq!(
        [None, Some(100), Some(1000)].map(|tokens| pacing.timeout(tokens).as_secs()),
        [120, 120, 200]
    );
}

#[test]
fn a_repeated_input_fills_any_number_of_open_conversations() {
    let repeat = Some(Repeat::new(InputShare::whole(2)));
    let plan = Plan { repeat, max_requests: Some(5), ..plan(2, 1, usize::MAX) };
    let places = play(&plan, &[9; 5], &[1]).sent.into_iter().map(|(number, _)| plan.locate(number));
    let places = places.map(|(place, rerun)| (place, rerun.map_or(0, |rerun| rerun.pass)));
    assert_eq!(places.collect::<Vec<_>>(), [(0, 0), (1, 0), (0, 1), (1, 1), (0, 2)]);
}

fn arriving(arrivals: Arrivals, seconds: u64) -> Plan {
    Plan {
        open_loop: Some(OpenLoop { arrivals, most_in_flight: None, most_open: None }),
        repeat: Some(Repeat::new(InputShare::whole(1))),
        duration: Some(Duration::from_secs(seconds)),
        ..plan(1, 1, 1)
    }
}

fn seconds(plan: &Plan, starts: &[u64]) -> Vec<f64> {
    let starts = Vec::from_iter(starts.iter().copied().map(Duration::from_secs));
    plan.timetable(&starts).map(|time| time.as_secs_f64()).collect()
}

#[test]
fn gaps_have_the_rate_and_the_burstiness_to_the_last_minute() {
    for burstiness in [0.25, 1.0, f64::INFINITY] {
        let times = seconds(&arriving(Arrivals::Rate { per_sec: 200.0, burstiness }, 1800), &[]);
        let gaps = Vec::from_iter(times.windows(2).map(|pair| 200.0 * (pair[1] - pair[0])));
        let variance = gaps.iter().map(|gap| (gap - 1.0).powi(2)).sum::<f64>() / gaps.len() as f64;
        assert!((variance - 1.0 / burstiness).abs() <= 0.02 / burstiness + 1e-6, "{variance}");
        let last_minute = times.iter().filter(|&&time| time >= 1740.0).count() as f64;
        assert!(
            (last_minute - 12_000.0).abs() <= 3.0 * (12_000.0 / burstiness).sqrt(),
            "{last_minute}"
        );
    }
}

#[test]
fn a_ramp_raises_the_rate_or_the_clients_in_a_straight_line() {
    let ramp_up = Duration::from_secs(4);
    let even =
        Plan { ramp_up, ..arriving(Arrivals::Rate { per_sec: 8.0, burstiness: f64::INFINITY }, 6) };
    let mut each_second = [0; 6];
    seconds(&even, &[]).iter().for_each(|&time| each_second[time as usize] += 1);
    assert_eq!(each_second, [1, 3, 5, 7, 8, 8]);
    assert_eq!(
        [0, 1, 3].map(|client| Plan { ramp_up, ..plan(4, 4, 4) }.client_start(client).as_secs()),
        [0, 1, 3]
    );
}

#[test]
fn a_trace_keeps_its_gaps_from_pass_to_pass() {
    let starts = [100, 100, 104];
    let recorded = Arrivals::recorded(&starts.map(Duration::from_secs), 2.0).unwrap();
    let repeat = Some(Repeat::new(InputShare::whole(3)));
    assert_eq!(
        seconds(&Plan { num_conversations: 3, repeat, ..arriving(recorded, 7) }, &starts),
        [0.0, 0.0, 2.0, 3.0, 3.0, 5.0, 6.0, 6.0]
    );
}

#[test]
fn think_times_follow_the_conversation_and_their_distribution() {
    let mean = |think_time| {
        let mut plan = plan(1, 1, 1);
        plan.pacing.think_time = think_time;
        let think =
            |turn| plan.think_time_before("a", turn, Some(Duration::from_secs(6))).as_secs_f64();
        assert_eq!(think(1), think(1));
        ((0..20_000).map(think).sum::<f64>() / 2000.0).round() / 10.0
    };
    let kinds = [
        ThinkRule::None,
        ThinkRule::Recorded { speed: 4.0 },
        ThinkRule::Between(1.0, 5.0),
        ThinkRule::Exponential { mean: 2.0 },
    ];
    assert_eq!(kinds.map(mean), [0.0, 1.5, 3.0, 2.0]);
}

#[test]
fn a_client_serves_other_conversations_while_one_thinks() {
    let mut plan = plan(3, 1, 3);
    plan.pacing.think_time = ThinkRule::Recorded { speed: 1.0 };
    let mut sent = Vec::new();
    let outline_of = |position: usize| chat([0, [9, 4, 4][position]]).outline();
    plan.rehearse(&[], outline_of, |claimed, now| {
        sent.push((now.as_secs(), claimed.conversation));
        answer_after(if sent.len() == 4 { 2 } else { 1 })
    });
    assert_eq!(sent, [(0, 0), (1, 1), (2, 2), (6, 1), (8, 2), (10, 0)]);
}

#[test]
fn clients_with_think_time_have_their_steady_rate_from_the_first_second() {
    let rules = [
        ThinkRule::Between(4.0, 4.0),
        ThinkRule::Between(1.0, 7.0),
        ThinkRule::Exponential { mean: 4.0 },
    ];
    for think_time in rules {
        let mut plan = Plan { duration: Some(Duration::from_secs(12)), ..plan(4000, 2000, 4000) };
        plan.pacing.think_time = think_time;
        plan.spread = Spread::of(&plan.pacing, &[]);
        let mut each_second = [0; 12];
        let outline_of =
            |number: usize| Conversation { id: number.to_string(), ..chat([0; 30]) }.outline();
        plan.rehearse(&[], outline_of, |_, now| {
            each_second[now.as_secs() as usize] += 1;
            answer_after(0)
        });
        assert!(each_second.iter().all(|count| (900..1100).contains(count)), "{each_second:?}");
    }
}

#[test]
fn recorded_pauses_delay_only_the_share_of_starts_that_they_take_of_the_time() {
    let pacing = Pacing { think_time: ThinkRule::Recorded { speed: 1.0 }, ..Pacing::default() };
    let starts = |latency: Option<Duration>| {
        let mut conversation = chat([0, 1, 1, 1, 13]);
        for turn in &mut conversation.turns {
            turn.recorded_latency = latency;
        }
        let spread = Spread::of(&pacing, &[conversation]);
        [0.0, 0.25, 0.75].map(|share| spread.start_after(share).as_secs_f32())
    };
    // Of the 40 s in all, 28 lie within 7 s of a request, and the rest in the long pause.
    assert_eq!(starts(Some(Duration::from_secs(6))), [0.0, 2.5, 9.0]);
    assert_eq!(starts(None), [0.0, 0.25, 0.75]);
}

/// Each arrival's time, its place in the input and its pass.
fn arrivals_of(whole: &Plan, shard: Shard, starts: &[Duration]) -> Vec<(Duration, usize, usize)> {
    let (plan, share) = (whole.share(shard), InputShare { shard, input_len: starts.len() });
    let script_table = Vec::from_iter((0..share.period()).map(|own| share.input_index(own)));
    let own_starts = Vec::from_iter(script_table.iter().map(|&place| starts[place]));
    let arrival = |(number, time)| {
        let (place, rerun) = plan.locate(number);
        (time, script_table[place], rerun.map_or(0, |rerun| rerun.pass))
    };
    plan.timetable(&own_starts).enumerate().map(arrival).collect()
}

proptest! {
    #![proptest_config(property_config())]

    #[test]
    fn shards_arrivals_are_disjoint_and_make_up_the_whole(
        count in 1..20usize,
        mut starts in prop::collection::vec(0..8000u64, 1..40),
        burstiness in prop::option::of(prop::sample::select(vec![0.3, 1.0, f64::INFINITY])),
        (repeats, ramp_sec, seed) in (any::<bool>(), 0..3u64, any::<u64>()),
    ) {
        starts.sort();
        let starts = Vec::from_iter(starts.into_iter().map(Duration::from_millis));
        let at_rate = burstiness.map(|burstiness| Arrivals::Rate { per_sec: 9.0, burstiness });
        let whole = Plan {
            num_conversations: starts.len(),
            repeat: repeats.then_some(Repeat::new(InputShare::whole(starts.len()))),
            ramp_up: Duration::from_secs(ramp_sec),
            seed,
            ..arriving(at_rate.or(Arrivals::recorded(&starts, 2.0)).unwrap(), 10)
        };
        let shards = (0..count).map(|index| arrivals_of(&whole, Shard { index, count }, &starts));
        let mut together = Vec::from_iter(shards.flatten());
        together.sort_by_key(|&(_, place, pass)| (pass, place));
        prop_assert_eq!(together, arrivals_of(&whole, Shard::default(), &starts));
    }

    #[test]
    fn shards_of_a_closed_loop_share_its_turns_and_totals(
        (plan, turns) in any_plan(),
        count: prop::sample::Index,
        requests in 30..200u64,
    ) {
        let (plan, count) = (Plan { ramp_up: Duration::from_secs(9), ..plan }, count.index(plan.num_clients) + 1);
        let shares = Vec::from_iter((0..count).map(|index| plan.share(Shard { index, count })));
        let (mut sent, mut open, mut starts) = (Vec::new(), 0, Vec::new());
        for share in &shares {
            let own = Vec::from_iter((0..share.num_conversations).map(|own| turns[share.shard.global(own)]));
            let played = play(share, &own, &[1]);
            sent.extend(played.sent.iter().map(|&(own, turn)| (share.shard.global(own), turn)));
            open += share.num_open;
            starts.extend((0..share.num_clients).map(|client| share.client_start(client)));
        }
        let mut whole = play(&plan, &turns, &[1]).sent;
        [&mut sent, &mut whole].into_iter().for_each(|sent| sent.sort());
        starts.sort();
        prop_assert_eq!((sent, open), (whole, plan.num_open));
        prop_assert_eq!(starts, Vec::from_iter((0..plan.num_clients).map(|client| plan.client_start(client))));
        let limited = Plan { max_requests: Some(requests), ..plan };
        prop_assert_eq!(shares.iter().map(|share| limited.share(share.shard).max_requests).sum::<Option<u64>>(), Some(requests));
    }
}
