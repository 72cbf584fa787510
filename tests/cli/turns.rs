//! Every turn is sent, left or abandoned.

use std::collections::{BTreeMap, HashSet};

use nix::sys::signal::Signal;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::support::*;

/// The turns that were sent, left and abandoned, and the conversations that were abandoned.
fn account(bench: &Bench) -> [u64; 4] {
    let ending = &bench.summary()["ending"];
    ["turns_sent", "turns_left", "turns_abandoned", "conversations_abandoned"]
        .map(|count| ending[count].as_u64().unwrap())
}

fn failing_on(part: &'static str) -> Mock {
    Mock::start(move |request, wire| {
        if request.question().contains(part) {
            wire.reply("500 Oops", "oops");
        } else {
            wire.answer(request);
        }
    })
}

#[test]
fn conversations_that_die_are_counted_and_lead_the_summary() {
    let bench = Bench::with_turns(&[10; 4]);
    let printed = bench.replay(&failing_on("t3").url, "-p 2").stdout;
    assert_eq!(account(&bench), [12, 0, 28, 4]);
    assert!(printed.starts_with("Shortfall   28 of 40 turns were never sent"), "{printed}");
    assert!(!printed.contains("came to its end"));
    assert_has(&bench.warning("conversations_abandoned").unwrap(), "28 later turns");
    assert_has(&bench.read("run/report.html"), "28 of 40 turns were never sent");
}

#[test]
fn one_death_does_not_cut_the_healthy_conversations_short() {
    let bench = Bench::with_turns(&[10; 4]);
    bench.replay(&failing_on("c1 t3").url, "-k 4");
    // The early stop comes only when the first healthy conversation has ended.
    assert_eq!(account(&bench), [31, 2, 7, 1]);
}

#[test]
fn a_healthy_run_leads_with_no_shortfall() {
    let bench = Bench::with_turns(&[3; 4]);
    let printed = bench.replay(&Mock::healthy().url, "-n 5").stdout;
    assert_eq!(account(&bench), [5, 7, 0, 0]);
    assert!(printed.starts_with("Server"), "{printed}");
}

#[test]
fn no_retry_starts_after_the_duration() {
    let server = Mock::start(|request, wire| match request.number {
        2 => wire.reply("429 Busy\r\nretry-after: 6", "busy"),
        _ => wire.answer(request),
    });
    let bench = Bench::with_turns(&[9]);
    bench.replay(&server.url, "--duration 1 --max-retries 3");
    assert_eq!(bench.column("outcome"), ["ok", "ok", "http_error"]);
    assert_eq!(bench.summary()["ending"]["reason"], "duration_reached");
    assert_eq!(account(&bench), [3, 6, 0, 0]);
}

#[test]
fn the_time_from_due_includes_earlier_attempts() {
    let server = Mock::start(|request, wire| match request.number {
        0 => wire.reply("429 Busy\r\nretry-after: 1", "busy"),
        _ => wire.answer(request),
    });
    let bench = Bench::with_turns(&[1]);
    bench.replay(&server.url, "--max-retries 1");
    let retry = &bench.records()[1];
    assert!(number(&retry["ttft_from_due_ms"]) >= 1000.0 + number(&retry["ttft_ms"]), "{retry}");
    let metrics = &bench.summary()["windows"][0]["metrics"];
    assert_eq!(metrics["ttft_from_due_ms"]["max"], retry["ttft_from_due_ms"]);
    assert!(number(&metrics["latency_from_due_ms"]["max"]) >= 1000.0);
}

/// The truth is what the server saw. It refuses some questions for good, and some at first.
#[test]
fn turns_add_up_in_the_binary_under_random_loads_failures_and_stops() {
    const LOADS: [&str; 5] = [
        "-p 1",
        "-p 3 -k 5",
        "-p 2 --no-early-stop",
        "--arrival-rate 40",
        "--arrival-rate 90 -p 2",
    ];
    const ENDS: [&str; 6] = [
        "",
        "-n 14",
        "--duration 0.2",
        "--repeat -n 70",
        "--repeat --duration 0.6",
        "--warmup-step",
    ];
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(15);
    for case in 0..LOADS.len() * ENDS.len() {
        let turns: Vec<usize> = (0..8).map(|_| rng.random_range(2..7)).collect();
        let refuse_one_in = rng.random_range(5..15);
        let server = Mock::start(move |request, wire| {
            sleep_ms(10);
            match request.number {
                0..8 => wire.answer(request),
                number if number % refuse_one_in == 0 => wire.reply("400 No", "no"),
                number if number % 7 == 0 => wire.reply("429 Busy\r\nretry-after-ms: 90", "busy"),
                _ => wire.answer(request),
            }
        });
        let flags = format!("{} {}", LOADS[case % LOADS.len()], ENDS[case % ENDS.len()]);
        let bench = Bench::with_turns(&turns);
        let run =
            bench.start(&server.url, &format!("{flags} --send-conversation-id --max-retries 9"));
        if rng.random_bool(0.3) {
            wait_until("some requests", || server.count() >= 9 || !is_running(run.id()));
            signal(run.id(), Signal::SIGINT);
        }
        run.wait();

        // Each conversation has its latest turn, and whether that was refused for good.
        let mut latest: BTreeMap<String, (usize, bool)> =
            (0..turns.len()).map(|index| (format!("c{index}"), (0, false))).collect();
        let mut sent = HashSet::new();
        for request in server.requests() {
            let id = request.headers["x-session-id"].clone();
            let turn = request.contents().len().div_ceil(2);
            sent.insert((id.clone(), turn));
            latest.insert(id, (turn, request.number >= 8 && request.number % refuse_one_in == 0));
        }
        let mut truth = [sent.len() as u64, 0, 0, 0];
        for (id, (turn, is_refused)) in latest {
            let unsent = (turns[id[1..2].parse::<usize>().unwrap()] - turn) as u64;
            truth[if is_refused { 2 } else { 1 }] += unsent;
            truth[3] += u64::from(is_refused);
        }
        assert_eq!(account(&bench), truth, "{flags}");
        let summary = bench.summary();
        let in_play =
            number(&summary["input"]["requests"]) + number(&summary["ending"]["turns_repeated"]);
        assert_eq!(truth[..3].iter().sum::<u64>() as f64, in_play, "{flags}");
    }
}
