//! A server that goes away, comes back, or stands still.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::lost_work::num_saved_records;
use crate::support::*;

const PACED: &str = "-m model --base-ttft-ms 20 --prefill-us-per-token 0 --token-gap-ms 2";

pub fn wait_for_records(bench: &Bench, count: usize) {
    wait_until("some records", || num_saved_records(bench) >= count);
}

/// The summary's one interruption, as its kind and its duration.
pub fn interruption(bench: &Bench) -> (String, f64) {
    let summary = bench.summary();
    let [only] = &summary["interruptions"].as_array().unwrap()[..] else {
        panic!("{}", summary["interruptions"]);
    };
    (only["kind"].as_str().unwrap().to_owned(), number(&only["duration_sec"]))
}

#[test]
fn clients_wait_for_a_restart_which_is_not_called_eviction() {
    for load in ["-p 4 -k 16 --no-early-stop", "--arrival-rate 30 --think-time 300ms"] {
        let bench = Bench::with_chats(80, 200);
        let flags = format!("{PACED} --cache-tokens 9M --port {}", free_port());
        let (simulator, url) = bench.simulator(&flags);
        let run = bench.start(&url, load);
        wait_for_records(&bench, 40);
        drop(simulator);
        wait_until("the notice", || run.stderr().contains("The server is away"));
        sleep_ms(2000);
        let _simulator = bench.simulator(&flags);
        let ended = run.wait().expect_code(0);

        // Only the requests that were in flight are lost.
        let summary = bench.summary();
        assert!(number(&summary["ending"]["conversations_abandoned"]) <= 20.0, "{load}");
        assert_eq!(summary["ending"]["turns_left"], 0);
        let (kind, seconds) = interruption(&bench);
        assert!(kind == "restarted" && seconds >= 2.0, "{load}: {kind} for {seconds}");
        assert_has(&ended.stdout, "the server was restarted and down for");
        assert!(bench.warning("server_outage").and(bench.warning("server_restarted")).is_some());
        assert_has(&bench.read("run/report.html"), "the server was restarted and down for");

        let cache = &summary["cache"];
        assert!(number(&cache["verdicts"]["restarted"]) >= 5.0, "{cache}");
        assert_eq!(cache["missed_tokens"]["evicted"], 0);
        assert_eq!(cache["capacity_max_tokens"], json!(null));
        let from_due = &summary["windows"][0]["metrics"]["ttft_from_due_ms"];
        assert!(number(&from_due["max"]) >= 1800.0, "{from_due}");
    }
}

#[test]
fn a_gateway_without_its_server_does_not_use_up_the_input() {
    let went_away: Mutex<Option<Instant>> = Mutex::default();
    let server = Mock::start(move |request, wire| {
        let is_away = request.number >= 40
            && went_away.lock().unwrap().get_or_insert_with(Instant::now).elapsed()
                < Duration::from_secs(2);
        if is_away { wire.reply("502 Bad Gateway", "no upstream") } else { wire.answer(request) }
    });
    let bench = Bench::with_turns(&[2; 200]);
    bench.replay(&server.url, "-p 4 --workers 1 --no-early-stop");
    assert!(number(&bench.summary()["requests"]["failed"]) <= 12.0);
    // Three failures show the outage, and three more requests may be on their way by then.
    assert!(number(&bench.summary()["ending"]["conversations_abandoned"]) <= 6.0);
    // The cache is as it was, so nothing points to a restart.
    let (kind, seconds) = interruption(&bench);
    assert!(kind == "away" && seconds >= 1.5, "{kind} for {seconds}");
}

#[test]
fn the_retries_of_one_bad_request_are_no_outage() {
    let server = Mock::start(|request, wire| {
        if request.question() == question(2, 1) {
            wire.reply("502 Bad Gateway", "")
        } else {
            wire.answer(request)
        }
    });
    let bench = Bench::with_turns(&[1; 5]);
    bench.replay(&server.url, "--max-retries 3");
    let summary = bench.summary();
    assert_eq!(json!([summary["requests"]["failed"], summary["interruptions"]]), json!([4, []]));
    assert_has(summary["ending"]["message"].as_str().unwrap(), "ended by failures");
}

/// It stops listening when it gets the request with this number, which it still answers.
fn closing_after(last: usize) -> String {
    let server = std::sync::Arc::new(Mutex::new(None));
    let own = server.clone();
    let mock = Mock::start(move |request, wire| {
        if request.number == last {
            let mock: Mock = own.lock().unwrap().take().unwrap();
            let port = mock.port;
            drop(mock);
            wait_until("the close", || std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
        }
        wire.raw(
            "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n".to_owned() + &token("a") + &ending(1),
        );
        wire.close();
    });
    let url = mock.url.clone();
    *server.lock().unwrap() = Some(mock);
    url
}

#[test]
fn a_last_request_that_cannot_connect_is_one_failure() {
    let bench = Bench::with_turns(&[1; 100]);
    bench.replay(&closing_after(98), "--ready-timeout 500ms");
    let summary = bench.summary();
    assert_eq!(summary["requests"], json!({"sent": 100, "ok": 99, "failed": 1}));
    assert_eq!(summary["status"], "complete");
}

#[test]
fn a_server_that_stays_away_ends_the_run_with_the_input_left() {
    for end in ["--ready-timeout 500ms", "--duration 1.5"] {
        let bench = Bench::with_turns(&[1; 100]);
        let ended = bench.start(&closing_after(9), end).wait().expect_code(1);
        assert!(ended.stdout.starts_with("Failed      the server could no longer be reached"));
        let summary = bench.summary();
        assert_eq!(summary["requests"], json!({"sent": 11, "ok": 10, "failed": 1}));
        assert_eq!(summary["ending"]["turns_left"], 89);
    }
}

#[test]
fn a_stall_shows_while_it_lasts_and_afterwards() {
    let bench = Bench::with_chats(60, 100);
    let (simulator, url) = bench.simulator(PACED);
    let run = bench.start(&url, "-p 4");
    wait_for_records(&bench, 20);
    signal(simulator.id(), Signal::SIGSTOP);
    wait_until("the live view", || run.stderr().contains("no output for"));
    signal(simulator.id(), Signal::SIGCONT);
    let ended = run.wait().expect_code(0);

    let live_line = ended.stderr.lines().find(|line| line.contains("no output for")).unwrap();
    assert!(!live_line.contains("TTFT"), "{live_line}");
    let (kind, seconds) = interruption(&bench);
    assert!(kind == "stalled" && seconds >= 2.0, "{kind} for {seconds}");
    assert!(
        ended.stdout.contains("the server stalled for")
            && bench.warning("server_stalled").is_some()
    );
}

#[test]
fn a_long_prefill_is_no_stall() {
    let bench = Bench::new();
    let prompt = |words: usize| json!({"prompt": format!("{words} {}", "waa ".repeat(words))});
    bench.write("in.json", Value::from([40, 50, 60, 3000, 70].map(prompt).to_vec()));
    let (_simulator, url) =
        bench.simulator("-m model --prefill-us-per-token 1000 --cache-tokens 0");
    bench.replay(&url, "--limit-max-tokens 2");
    assert_eq!(
        bench.json("run/run.json")["interruptions"]["silences"].as_array().unwrap().len(),
        1
    );
    assert_eq!(bench.summary()["interruptions"], json!([]));
}

#[test]
fn running_out_of_file_descriptors_is_blamed_on_the_client() {
    let server = Mock::start(|request, wire| {
        sleep_ms(1500);
        wire.answer(request);
    });
    let bench = Bench::with_turns(&[1; 500]);
    let line = format!(
        "ulimit -n 64; exec \"$CONVBENCH\" -i in.json -m ./model -u {} --out-dir run \
         --arrival-rate 300 --workers 1",
        server.url
    );
    let ended = Running::start(bench.shell(&line)).wait().expect_code(1);
    assert_has(&ended.stdout, "convbench itself ran out of file descriptors");
    assert_has(&ended.stdout, "ulimit -n");
    assert_eq!(bench.summary()["ending"]["reason"], "client_limit");
    assert!(bench.warning("client_saturated").is_some());
    assert_eq!(bench.summary()["interruptions"], json!([]));
}
