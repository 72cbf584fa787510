//! Runs that go wrong: every failure is counted, and nothing is lost.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;

use crate::support::*;

type Fault = (&'static str, fn(&mut Wire));

/// Each under the outcome and status that it must be recorded with.
const FAULTS: [Fault; 6] = [
    ("connect_error null", Wire::reset),
    ("timeout 200", |wire| {
        wire.begin_stream();
        wire.stall();
    }),
    ("http_error 429", |wire| wire.reply("429 Busy", "busy")),
    ("http_error 500", |wire| wire.reply("500 Oops", "oops")),
    ("stream_error 200", |wire| {
        wire.stream(token("a") + &event(json!({"error": {"message": "boom"}})) + DONE)
    }),
    ("truncated 200", |wire| {
        wire.begin_stream();
        wire.send(token("a"));
        wire.close();
    }),
];

/// One request in twenty fails, and the records must match the server's count of each kind.
fn assert_faults_are_counted(requests: usize, clients: usize) {
    let truth = Arc::new(Mutex::new(BTreeMap::<String, usize>::new()));
    let counted = truth.clone();
    let server = Mock::start(move |request, wire| {
        let fault = (request.number % 20 == 7).then(|| FAULTS[request.number / 20 % FAULTS.len()]);
        *counted
            .lock()
            .unwrap()
            .entry(fault.map_or("ok 200", |(kind, _)| kind).into())
            .or_default() += 1;
        match fault {
            Some((_, inject)) => inject(wire),
            None => wire.answer(request),
        }
    });
    let bench = Bench::with_turns(&vec![3; requests / 2]);
    bench.replay(&server.url, &format!("-n {requests} -p {clients} --workers 2 --read-timeout 3"));

    let mut recorded = BTreeMap::new();
    for record in bench.records() {
        *recorded
            .entry(format!("{} {}", record["outcome"].as_str().unwrap(), record["http_status"]))
            .or_default() += 1;
    }
    println!("{recorded:?}");
    assert_eq!((recorded.len(), &recorded), (7, &*truth.lock().unwrap()));
    let summary = bench.summary();
    assert_eq!(
        summary["requests"],
        json!({"sent": requests, "ok": requests / 20 * 19, "failed": requests / 20})
    );
    assert_eq!(summary["failures"].as_array().unwrap().len(), 6);
}

#[test]
fn mixed_faults_are_counted_exactly() {
    assert_faults_are_counted(1200, 24);
}

#[test]
#[ignore = "takes a minute"]
fn mixed_faults_are_counted_exactly_at_scale() {
    assert_faults_are_counted(100_000, 128);
}

#[test]
fn silence_and_a_stream_without_end_both_time_out() {
    let server = Mock::start(|request, wire| {
        wire.begin_stream();
        match request.number {
            0 => wire.stall(),
            _ => while wire.send(":\n".repeat(50)) {},
        }
    });
    let bench = Bench::with_turns(&[1, 1]);
    bench.start(&server.url, "--request-timeout-sec 1 --no-test-connection").wait().expect_code(1);
    assert_eq!(
        (bench.column("outcome"), bench.column("error")),
        (vec![json!("timeout"); 2], vec![json!("no end within 1s"); 2])
    );
}

#[test]
fn an_endless_event_is_a_failed_request() {
    let server = Mock::start(|request, wire| match request.number {
        0 => {
            wire.begin_stream();
            while wire.send("x".repeat(1 << 20)) {}
        }
        _ => wire.answer(request),
    });
    let bench = Bench::with_turns(&[1, 1]);
    bench.replay(&server.url, "");
    assert_eq!(bench.column("error"), [json!("an event is over the limit of 16 MiB"), json!(null)]);
}

#[test]
fn a_hopeless_run_is_stopped() {
    let server = Mock::start(|request, wire| {
        sleep_ms(20);
        if request.number % 2 == 0 { wire.answer(request) } else { wire.reply("500 Oops", "") }
    });
    let bench = Bench::with_turns(&[1; 5000]);
    assert_has(
        &bench.start(&server.url, "--max-error-rate 5%").wait().expect_code(1).stderr,
        "over --max-error-rate 0.05",
    );
    assert!(server.count() < 5000 && server.count() == bench.records().len());
    assert_eq!(bench.summary()["status"], "failed");
    bench.replay(&server.url, "--max-error-rate 0.5 -n 10");
}

/// A run whose first two requests are answered, and whose third is in flight until `release` is set.
fn held_run(bench: &Bench, release: &Arc<Mutex<bool>>) -> (Running, Mock) {
    let release = release.clone();
    let server = Mock::start(move |request, wire| {
        wait_until("the release", || request.number < 2 || *release.lock().unwrap());
        wire.stream_paced([token("an"), token(" answer") + &ending(3)]);
    });
    let run = bench.start(&server.url, "-o out.json --stats-json-output stats.json");
    wait_until("two records", || {
        server.count() == 3 && bench.read("run/requests.jsonl").matches('\n').count() == 2
    });
    (run, server)
}

#[test]
fn a_signal_lets_requests_finish_and_a_second_or_ten_seconds_does_not() {
    let cases = [
        (Signal::SIGINT, 130, "release", "ok"),
        (Signal::SIGHUP, 129, "release", "ok"),
        (Signal::SIGTERM, 143, "again", "cancelled"),
        (Signal::SIGTERM, 143, "wait", "cancelled"),
    ];
    for (sent, code, then, outcome) in cases {
        let (bench, release) = (Bench::with_turns(&[9]), Arc::default());
        let (run, server) = held_run(&bench, &release);
        // As a terminal or a scheduler does, to every process.
        run.children().into_iter().chain([run.id()]).for_each(|process| signal(process, sent));
        wait_until("the notice", || run.stderr().contains("a second signal"));
        match then {
            "release" => *release.lock().unwrap() = true,
            "again" => signal(run.id(), sent),
            _ => {}
        }
        assert_has(&run.wait().expect_code(code).stdout, "Interrupted");
        *release.lock().unwrap() = true;

        let answered = if outcome == "ok" { 3 } else { 2 };
        assert_eq!((server.count(), &bench.summary()["status"]), (3, &json!("interrupted")));
        assert_eq!(bench.column("outcome"), ["ok", "ok", outcome]);
        assert_eq!(bench.json("stats.json").as_array().unwrap().len(), answered);
        assert_eq!(bench.json("out.json")[0]["messages"].as_array().unwrap().len(), 2 * answered);
    }
}

#[test]
fn a_dead_worker_ends_the_run_with_what_it_has() {
    let (bench, release) = (Bench::with_turns(&[9]), Arc::default());
    let (run, _server) = held_run(&bench, &release);
    signal(run.children()[0], Signal::SIGKILL);
    assert_has(&run.wait().expect_code(1).stderr, "worker 0 died (signal: 9");
    *release.lock().unwrap() = true;
    let summary = bench.summary();
    assert_eq!((&summary["status"], &summary["requests"]["ok"]), (&json!("failed"), &json!(2)));
}

#[test]
#[cfg(target_os = "linux")]
fn a_dying_workers_last_words_are_passed_on() {
    let gate = Arc::new(std::sync::Barrier::new(2));
    let server_gate = gate.clone();
    let server = Mock::start(move |_, wire| {
        server_gate.wait();
        wire.begin_stream();
        while wire.send("x".repeat(1 << 20)) {}
    });
    let bench = Bench::with_turns(&[1]);
    let run = bench.start(&server.url, "");
    wait_until("the request", || server.count() == 1);
    let no_more_memory = format!("prlimit --pid {} --as=1 --core=0", run.children()[0]);
    Running::start(bench.shell(&no_more_memory)).wait().expect_code(0);
    gate.wait();
    assert_has(&run.wait().expect_code(1).stderr, "memory allocation of");
}

#[test]
fn after_a_kill_no_worker_is_left_and_report_reads_the_rest() {
    let (bench, release) = (Bench::with_turns(&[9]), Arc::default());
    let (run, _server) = held_run(&bench, &release);
    let worker = run.children()[0];
    signal(run.id(), Signal::SIGKILL);
    wait_until("the worker to end", || !is_running(worker));
    *release.lock().unwrap() = true;

    assert_has(&bench.convbench("report run").expect_code(0).stderr, "did not finish");
    let summary = bench.summary();
    assert_eq!(
        (&summary["status"], &summary["windows"][0]["metrics"]["tpot_ms"]["count"]),
        (&json!("interrupted"), &json!(2))
    );
}

#[test]
fn a_full_disk_stops_the_run_and_still_gives_results() {
    let (bench, server) = (Bench::with_turns(&[2; 5000]), Mock::healthy());
    bench.write("out.json", "from before");
    // A limit on file size fails a write part of the way through, just as a full disk does.
    let line = format!(
        "ulimit -f 60; exec \"$CONVBENCH\" -i in.json -m ./model -u {} --out-dir run --json --stats-json-output out.json",
        server.url
    );
    let ended = Running::start(bench.shell(&line)).wait().expect_code(1);
    assert_has(&ended.stderr, "cannot write run/requests.jsonl");
    assert_eq!(
        serde_json::from_str::<Value>(&ended.stdout).unwrap()["ending"]["reason"],
        "write_failed"
    );
    assert_eq!(bench.read("out.json"), "from before");

    bench.convbench("report run").expect_code(0);
    let whole_lines = bench.read("run/requests.jsonl").matches('}').count();
    assert!(whole_lines > 10 && bench.summary()["requests"]["ok"] == whole_lines);
}
