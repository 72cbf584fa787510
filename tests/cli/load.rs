//! Who sends what and when, as the server sees it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

const TURNS: [usize; 12] = [3, 1, 4, 1, 5, 2, 6, 2, 3, 1, 2, 4];

fn assert_history_is_live(request: &Request) {
    let (conversation, turns) =
        request.question().strip_prefix("question c").unwrap().split_once(" t").unwrap();
    let said = |turn| ["question", "answer"].map(|kind| format!("{kind} c{conversation} t{turn}"));
    let mut expected: Vec<String> = (1..=turns.parse::<usize>().unwrap()).flat_map(said).collect();
    expected.pop();
    assert_eq!(request.contents(), expected);
}

#[test]
fn every_turn_is_sent_once_with_the_live_answers() {
    let bench = Bench::with_turns(&TURNS);
    let mut all: Vec<String> = TURNS
        .iter()
        .enumerate()
        .flat_map(|(c, &turns)| (1..=turns).map(move |t| question(c, t)))
        .collect();
    all.sort();
    let shapes = [
        "",
        "-p 2 -k 7 --workers 2",
        "-p 3 --workers 4",
        "-p 5 -k 12 --workers 3 --conversation-sampling random",
        "-p 12 --workers 1",
        "-p 3 -k 4 --warmup-step",
    ];
    for flags in shapes {
        let server = Mock::healthy();
        bench.replay(&server.url, &format!("--no-early-stop {flags}"));
        let mut asked = server.questions();
        asked.sort();
        assert_eq!(asked, all, "{flags}");
        server.requests().iter().for_each(assert_history_is_live);
        assert_eq!(
            (bench.records().len(), &bench.summary()["ending"]["turns_left"]),
            (all.len(), &json!(0))
        );
    }
}

#[test]
fn the_request_count_is_exact() {
    let bench = Bench::with_turns(&TURNS);
    for (count, flags) in
        [(5, "-p 2"), (1, "-p 4"), (17, "-p 5 -k 7 --workers 3"), (34, "-p 3 -k 12 --workers 2")]
    {
        let server = Mock::healthy();
        bench.replay(&server.url, &format!("-n {count} {flags}"));
        assert_eq!(
            (server.count(), &bench.summary()["requests"]["sent"]),
            (count, &json!(count)),
            "{flags}"
        );
    }
}

#[test]
fn a_count_that_outlasts_the_new_conversations_is_met_with_a_warning() {
    let bench = Bench::with_turns(&[1, 9, 2]);
    for (count, shrank) in [(4, false), (8, true)] {
        let server = Mock::healthy();
        bench.replay(&server.url, &format!("-k 2 -n {count}"));
        assert_eq!(
            (server.count(), bench.warning("working_set_shrank").is_some()),
            (count, shrank)
        );
    }
}

#[test]
fn a_count_beyond_the_input_is_reported() {
    let bench = Bench::with_turns(&TURNS);
    bench.replay(&Mock::healthy().url, "-n 99 --no-early-stop");
    assert_has(
        &bench.warning("fewer_requests").unwrap(),
        "99 requests, but the input ran out after 34",
    );
}

#[test]
fn the_number_of_clients_is_exact() {
    for (clients, workers) in [(3, 4), (5, 2)] {
        let (in_flight, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
        let seen = most.clone();
        let server = Mock::start(move |request, wire| {
            seen.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
            wait_until("all clients", || seen.load(SeqCst) >= clients);
            sleep_ms(10);
            in_flight.fetch_sub(1, SeqCst);
            wire.answer(request);
        });
        Bench::with_turns(&TURNS)
            .replay(&server.url, &format!("-p {clients} -k 8 --workers {workers} --no-early-stop"));
        let connections: HashSet<usize> =
            server.requests().iter().map(|request| request.connection).collect();
        assert_eq!((most.load(SeqCst), connections.len()), (clients, clients));
    }
}

#[test]
fn the_run_stops_early_and_says_what_was_left() {
    let (bench, server) = (Bench::with_turns(&[1, 9, 2]), Mock::healthy());
    let ended = bench.replay(&server.url, "-k 2 -o out.json");
    assert_eq!(
        server.questions(),
        [(0, 1), (1, 1), (2, 1), (1, 2), (2, 2)].map(|(c, t)| question(c, t))
    );
    assert_has(&ended.stdout, "7 turns left");
    let unfinished = &bench.json("out.json")[1]["messages"];
    assert_eq!(
        (unfinished.as_array().unwrap().len(), &unfinished[3]["content"]),
        (4, &json!("answer c1 t2"))
    );
}

#[test]
fn the_warm_up_comes_first_and_is_not_measured() {
    let (bench, server) = (Bench::with_turns(&[3; 6]), Mock::healthy());
    bench.replay(&server.url, "--warmup-step -n 4 -k 2 --warmup-percentages 0%,50%");
    let expected = [(0, 1), (1, 1), (2, 1), (3, 1), (0, 2), (1, 2), (0, 3), (1, 3)];
    assert_eq!(server.questions(), expected.map(|(c, t)| question(c, t)));
    assert_eq!(bench.column("phase"), [["warmup"; 4], ["measure"; 4]].concat());
    let summary = bench.summary();
    assert_eq!(
        [0, 1].map(|window| &summary["windows"][window]["metrics"]["ttft_ms"]["count"]),
        [4, 2]
    );
}

#[test]
fn max_turns_counts_both_sides_and_rounds_up() {
    for (messages, requests) in [(1, 1), (3, 2), (4, 2)] {
        let server = Mock::healthy();
        Bench::with_turns(&[5]).replay(&server.url, &format!("--max-turns {messages}"));
        assert_eq!(server.count(), requests);
    }
}

#[test]
fn pauses_repeat_with_the_seed_and_are_not_send_lag() {
    let bench = Bench::with_turns(&[4]);
    let pauses = |seed| {
        bench.replay(&Mock::healthy().url, &format!("--request-rate 50 --seed {seed}"));
        let pause = |pair: &[Value]| {
            let due = number(&pair[1]["start_time_ms"]) - number(&pair[1]["send_lag_ms"]);
            format!("{:.3}", due - number(&pair[0]["end_time_ms"]))
        };
        bench.records().windows(2).map(pause).collect::<Vec<_>>()
    };
    let first = pauses(1);
    assert_eq!(first.iter().collect::<HashSet<_>>().len(), 3);
    assert_eq!(first, pauses(1));
    assert_ne!(first, pauses(2));
}

#[test]
fn a_failure_ends_its_conversation_and_the_client_goes_on() {
    let server = Mock::start(|request, wire| match request.question() {
        "question c0 t2" => wire.reply("500 Oops", json!({"error": {"message": "out of memory"}})),
        _ => wire.answer(request),
    });
    let bench = Bench::with_turns(&[3, 2]);
    let ended = bench.replay(&server.url, "");
    assert_eq!(server.questions(), [(0, 1), (0, 2), (1, 1), (1, 2)].map(|(c, t)| question(c, t)));
    assert_eq!(bench.summary()["requests"], json!({"sent": 4, "ok": 3, "failed": 1}));
    assert_has(&ended.stdout, "1 http_error 500: out of memory");
}

#[test]
fn retries_wait_as_told_and_do_not_count() {
    let server = Mock::start(|request, wire| match request.number {
        1 => wire.reply("429 Busy\r\nretry-after: 1", "slow down"),
        2 => wire.reply("503 Busy\r\nretry-after-ms: 20", "still busy"),
        _ => wire.answer(request),
    });
    let bench = Bench::with_turns(&[3]);
    bench.replay(&server.url, "-n 2 --max-retries 2");
    assert_eq!(
        (bench.column("turn"), bench.column("attempt")),
        ([1, 2, 2, 2].map(Value::from).into(), [1, 1, 2, 3].map(Value::from).into())
    );
    let requests = server.requests();
    assert!((requests[2].arrived - requests[1].arrived).as_secs_f64() >= 1.0);
    assert_eq!(requests[3].body, requests[1].body);
}

#[test]
fn a_request_that_is_refused_for_good_is_not_retried() {
    let server =
        Mock::start(|_, wire| wire.reply("400 Bad", json!({"message": "maximum context length"})));
    let bench = Bench::with_turns(&[1]);
    let ended = bench.start(&server.url, "--max-retries 3").wait().expect_code(1);
    assert_eq!((server.count(), &bench.summary()["status"]), (1, &json!("failed")));
    assert_has(&ended.stderr, "maximum context length");
}

#[test]
fn the_open_file_limit_is_raised_or_the_run_refused() {
    let (bench, server) = (Bench::with_turns(&[1; 300]), Mock::healthy());
    let run = |limit| {
        let line = format!(
            "ulimit {limit} 256; exec \"$CONVBENCH\" -i in.json -m ./model -u {} -p 300 --workers 1 --no-early-stop --out-dir run",
            server.url
        );
        Running::start(bench.shell(&line)).wait()
    };
    assert_has(&run("-n").expect_code(2).stderr, "ulimit -n");
    assert_eq!(server.count(), 0);
    run("-S -n").expect_code(0);
    assert_eq!(bench.summary()["requests"]["ok"], 300);
}

#[test]
fn a_server_that_closes_after_each_stream_loses_no_request() {
    for flags in ["", "--no-test-connection"] {
        // As llama.cpp does, it reads what has come meanwhile before it closes.
        let server = Mock::handling_all(|request, wire| {
            wire.answer(request);
            wire.stall();
        });
        let bench = Bench::with_turns(&[4, 4]);
        bench.replay(&server.url, &format!("-p 2 --no-early-stop {flags}"));
        assert_eq!((bench.column("outcome"), server.count()), (vec![json!("ok"); 8], 8));
    }
}

#[test]
fn a_connection_that_the_server_resets_is_a_failure_and_is_not_sent_again() {
    let server = Mock::start(
        |request, wire| if request.number == 1 { wire.reset() } else { wire.answer(request) },
    );
    let bench = Bench::with_turns(&[2, 1]);
    bench.replay(&server.url, "");
    assert_eq!(
        (bench.column("outcome"), server.count()),
        (["ok", "connect_error", "ok"].map(Value::from).into(), 3)
    );
}
