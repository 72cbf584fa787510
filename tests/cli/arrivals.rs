//! Open loops, think times and durations. Times are checked as when a request was due, which the
//! load of the test machine cannot move.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

const EVEN: &str = "--burstiness inf --arrival-rate";

pub fn due(record: &Value) -> f64 {
    number(&record["start_time_ms"]) - number(&record["send_lag_ms"])
}

/// Of the first turns from the earliest, and of later ones from the answer before, in whole ms.
fn timing(bench: &Bench) -> (Vec<f64>, Vec<f64>) {
    let records = bench.records();
    let mut firsts = Vec::from_iter(records.iter().filter(|record| record["turn"] == 1).map(due));
    firsts.sort_by(f64::total_cmp);
    let thought = |record: &Value| {
        let is_before = |other: &&Value| {
            other["conversation_id"] == record["conversation_id"]
                && number(&other["turn"]) + 1.0 == number(&record["turn"])
        };
        Some((due(record) - number(&records.iter().find(is_before)?["end_time_ms"])).round())
    };
    (
        firsts.iter().map(|time| (time - firsts[0]).round()).collect(),
        records.iter().filter_map(thought).collect(),
    )
}

/// Answers after this long, and keeps the most requests that it had at once.
pub fn slow(milliseconds: u64) -> (Mock, &'static AtomicUsize) {
    let [now, most] = [(); 2].map(|()| &*Box::leak(Box::<AtomicUsize>::default()));
    let mock = Mock::start(move |request, wire| {
        most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        sleep_ms(milliseconds);
        now.fetch_sub(1, SeqCst);
        wire.answer(request)
    });
    (mock, most)
}

#[test]
fn a_slow_server_does_not_hold_back_the_timetable() {
    let (bench, (mock, most)) = (Bench::with_turns(&[2; 5]), slow(600));
    let ended = bench.replay(&mock.url, &format!("{EVEN} 50 --think-time 30ms"));
    assert_eq!(timing(&bench), (vec![0.0, 20.0, 40.0, 60.0, 80.0], vec![30.0; 5]));
    assert_eq!(most.load(SeqCst), 5);
    let summary = bench.summary();
    assert_eq!(
        json!([
            summary["load"]["arrivals"]["offered_per_sec"],
            summary["load"]["peak_concurrency"],
            summary["settings"]["num_clients"]
        ]),
        json!([50.0, 5, null])
    );
    assert_has(&ended.stdout, "50.0 conversations/s offered");
}

#[test]
fn random_arrivals_follow_the_seed_whatever_the_workers() {
    let (bench, mock) = (Bench::with_turns(&[2; 6]), Mock::healthy());
    let timing = |flags: &str| {
        bench.replay(&mock.url, &format!("--arrival-rate 100 --think-time exp:20ms {flags}"));
        let (arrivals, mut thoughts) = timing(&bench);
        thoughts.sort_by(f64::total_cmp);
        (arrivals, thoughts)
    };
    assert_eq!(timing("--workers 1"), timing("--workers 3"));
    assert_ne!(timing("--workers 1"), timing("--seed 1"));
}

#[test]
fn a_limit_holds_over_all_workers_and_the_wait_is_send_lag() {
    for flags in ["-p 2", "-k 2", "-p 2 -k 3"] {
        let (bench, (mock, most)) = (Bench::with_turns(&[2; 6]), slow(60));
        bench.replay(&mock.url, &format!("{EVEN} 1000 --workers 2 {flags}"));
        assert_eq!((mock.count(), most.load(SeqCst)), (12, 2), "{flags}");
        let last =
            bench.records().into_iter().find(|record| record["conversation_id"] == "c5").unwrap();
        assert!(
            number(&last["send_lag_ms"]) > 100.0 && number(&last["ttft_from_due_ms"]) > 160.0,
            "{last}"
        );
        assert!(bench.warning("requests_queued").is_some());
    }
}

#[test]
fn a_stall_shows_in_the_percentiles_of_an_open_loop_alone() {
    let bench = Bench::with_turns(&[1; 100]);
    let slow_requests = |flags: &str| {
        let turnstile = Mutex::new(());
        let mock = Mock::start(move |request, wire| {
            let passing = turnstile.lock().unwrap();
            sleep_ms(if request.number == 20 { 1000 } else { 0 });
            drop(passing);
            wire.answer(request)
        });
        bench.replay(&mock.url, flags);
        number(&bench.summary()["windows"][0]["metrics"]["ttft_from_due_ms"]["p90"])
    };
    assert!(slow_requests(&format!("{EVEN} 50")) > 700.0);
    assert!(slow_requests(&format!("{EVEN} 50 -p 1")) > 700.0);
    assert!(slow_requests("--request-rate 50") < 700.0);
}

#[test]
fn a_duration_ends_either_kind_of_loop() {
    let (bench, mock) = (Bench::with_turns(&[2; 2]), Mock::healthy());
    for flags in [
        format!("{EVEN} 4 --repeat"),
        "-p 2 --repeat --request-rate 50".into(),
        "--think-time 1h".into(),
    ] {
        bench.replay(&mock.url, &format!("--duration 0.7s {flags}"));
        let (summary, starts) = (bench.summary(), Vec::from_iter(bench.records().iter().map(due)));
        assert_eq!(
            (&summary["ending"]["reason"], &summary["requests"]["failed"]),
            (&json!("duration_reached"), &json!(0))
        );
        assert!(starts.iter().all(|start| start - starts[0] < 700.0));
        assert_eq!(
            summary["load"]["arrivals"]["offered"],
            json!(flags.contains("arrival").then_some(3))
        );
    }
    bench.replay(&mock.url, "--duration 1h");
    assert_has(&bench.warning("shorter_run").unwrap(), "--repeat");
    bench.replay(&mock.url, &format!("{EVEN} 100 --repeat -n 7"));
    assert_eq!(bench.records().len(), 7);
}

#[test]
fn traces_and_agent_logs_keep_their_own_times() {
    let (bench, mock) = (Bench::new(), Mock::healthy());
    let timing = |input: &[Value], flags: &str| {
        bench.write("in.json", Vec::from_iter(input.iter().map(Value::to_string)).join("\n"));
        bench.replay(&mock.url, flags);
        timing(&bench)
    };
    let rows = [json!(5300), json!("5000"), json!(5100.0)].map(
        |time| json!({"timestamp": time, "input_length": 5, "output_length": 3, "hash_ids": []}),
    );
    assert_eq!(timing(&rows, "--trace-speed 2").0, [0.0, 50.0, 150.0]);
    timing(&rows, "-p 1");
    assert_eq!(
        json!([bench.summary()["load"]["arrivals"], bench.column("conversation_id")[0]]),
        json!([null, "record-1"])
    );

    let requests = json!([{"t": 0, "in": 5, "out": 3, "api_time": 0.1}, {"t": 0.15, "in": 6, "out": 3}, {"t": 9, "in": 7, "out": 3, "think_time": 0.02}]);
    let weka = [json!({"id": "a", "block_size": 4, "requests": requests})];
    assert_eq!([timing(&weka, "").1, timing(&weka, "-p 1").1], [[50.0, 20.0], [0.0; 2]]);

    let log = [("user", json!(null)), ("assistant", json!(null)), ("user", json!(0.08))];
    let log = log.map(|(role, delay)| json!({"conversation_id": "a", "role": role, "content": "question", "delay_seconds": delay}));
    assert_eq!(
        ["", "--trace-speed 4", "--think-time 0"].map(|flags| timing(&log, flags).1),
        [[80.0], [20.0], [0.0]]
    );
    bench.convbench("convert in.json converted.json").expect_code(0);
    assert_eq!(timing(&[bench.json("converted.json")], "").1, [80.0]);
}

#[test]
fn load_flags_that_cannot_work_together_are_refused() {
    let (bench, mock) = (Bench::with_turns(&[2]), Mock::healthy());
    let cases = [
        ("--burstiness 2", "--arrival-rate"),
        ("--arrival-rate 1 --request-rate 1", "--think-time"),
        ("--trace-speed 2", "no times"),
        ("--repeat", "--duration"),
        ("--think-time 5s..1s", "1s..5s"),
        ("--arrival-rate 0", "above 0"),
        ("--slo 'ttft.p90<=5'", "ttft_ms"),
    ];
    for (flags, advice) in cases {
        assert_has(&bench.start(&mock.url, flags).wait().expect_code(2).stderr, advice);
    }
    assert_eq!(mock.count(), 0);
}

#[test]
fn a_missed_slo_is_exit_code_three_and_report_can_judge_again() {
    let bench = Bench::with_turns(&[1; 20]);
    let mock = Mock::start(|request, wire| {
        if request.number % 10 == 9 { wire.reply("500 Oops", "{}") } else { wire.answer(request) }
    });
    let flags = "--slo 'ttft_ms.p50<=60000' --slo 'ttft_ms.p95<=60000' --goodput 'ttft_ms<=60000'";
    let ended = bench.start(&mock.url, flags).wait().expect_code(3);
    [
        "pass ttft_ms.p50<=60000",
        "FAIL ttft_ms.p95<=60000: 2 of 20 requests failed",
        "90.0% met ttft_ms<=60000",
    ]
    .iter()
    .for_each(|part| assert_has(&ended.stdout, part));
    bench.convbench("report run").expect_code(3);
    bench.convbench("report run --slo 'success_rate>=90%'").expect_code(0);
}

#[test]
fn arrivals_that_a_limit_never_let_in_miss_their_targets() {
    let (bench, server) = (Bench::with_turns(&[2; 30]), Mock::healthy());
    let flags = "--arrival-rate 20 --burstiness inf -k 1 --think-time 1m --duration 0.99 --slo 'ttft_from_due_ms.p50<=60000' --goodput 'ttft_ms<=60000'";
    let ended = bench.start(&server.url, flags).wait().expect_code(3);
    assert_has(&ended.stdout, "19 of 20 requests failed, or were never sent");
    assert_has(&ended.stdout, "1 of 20 conversations began");
    assert_eq!(bench.summary()["windows"][0]["goodput_share"], 0.05);
    assert_has(&bench.warning("arrivals_unserved").unwrap(), "19 of 20 arrivals");
}
