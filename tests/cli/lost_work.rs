//! What a run has measured outlives stalled readers, kills, frozen workers and later reports.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use nix::sys::stat::Mode;

use crate::support::*;

pub fn num_saved_records(bench: &Bench) -> usize {
    fs::read_to_string(bench.path("run/requests.jsonl")).unwrap_or_default().matches('\n').count()
}

fn make_pipe(bench: &Bench, name: &str) {
    fs::create_dir_all(bench.path(name).parent().unwrap()).unwrap();
    nix::unistd::mkfifo(&bench.path(name), Mode::S_IRWXU).unwrap();
}

/// Starts a run that logs each request into a pipe, and returns the pipe's unread end.
fn start_with_unread_log(bench: &Bench, url: &str, flags: &str) -> (Running, File) {
    make_pipe(bench, "log");
    let line = format!("-i in.json -m ./model -u {url} --out-dir run -v {flags} >log 2>&1");
    let run = Running::start(bench.command(&line));
    (run, File::open(bench.path("log")).unwrap())
}

#[test]
fn a_pipe_that_nobody_reads_holds_up_no_saving_and_misses_no_line() {
    let (bench, server) = (Bench::with_turns(&[2; 1000]), Mock::healthy());
    let (run, mut log) = start_with_unread_log(&bench, &server.url, "-p 4 --no-early-stop");
    wait_until("the report", || bench.path("run/report.html").exists());
    assert_eq!((server.count(), &bench.summary()["requests"]["ok"]), (2000, &json!(2000)));
    assert!(is_running(run.id()), "the log must be too long for the pipe");

    let mut lines = String::new();
    log.read_to_string(&mut lines).unwrap();
    run.wait().expect_code(0);
    assert_eq!(lines.matches("] client ").count(), 2000);
}

#[test]
fn a_pipe_that_nobody_reads_holds_up_no_signal() {
    let (bench, server) = (Bench::with_turns(&[2; 4]), Mock::healthy());
    let flags = "--repeat -n 100000 --duration 5m";
    let (run, _log) = start_with_unread_log(&bench, &server.url, flags);
    wait_until("more lines than a pipe holds", || server.count() > 2000);
    signal(run.id(), Signal::SIGINT);
    run.wait().expect_code(130);
    assert_eq!(bench.summary()["ending"]["reason"], "signal");
    assert_eq!(num_saved_records(&bench), server.count());
}

const AUDITED_RUN: &str = "--no-early-stop --warmup-step -o saved.json";

/// What the audit adds to a run. With one client, it is the same in every run of the same input.
fn audit_results(bench: &Bench) -> Value {
    let columns = ["input_num_content_tokens", "ideal_cached_tokens", "cache_verdict"];
    json!({
        "columns": columns.map(|name| bench.column(name)),
        "prefixes": bench.json("run/prefixes.json"),
        "saved": bench.json("saved.json"),
        "ideal": bench.summary()["cache"]["ideal_hit_rate"],
        "status": bench.summary()["status"],
    })
}

/// Starts a run, and returns once its load has ended. The audit starts by reading the server's
/// metrics back, and a pipe in their place holds it there until the returned file is dropped.
fn run_until_the_audit(bench: &Bench, url: &str, flags: &str) -> (Running, File) {
    make_pipe(bench, "run/metrics.jsonl");
    let line = format!("-i in.json -m ./model -u {url} --out-dir run {flags}");
    let run = Running::start(bench.command(&line));
    let hold = File::options().write(true).open(bench.path("run/metrics.jsonl")).unwrap();
    fs::remove_file(bench.path("run/metrics.jsonl")).unwrap();
    (run, hold)
}

#[test]
fn report_finishes_an_audit_that_a_kill_or_one_signal_interrupted() {
    let server = Mock::healthy();
    let undisturbed = Bench::with_turns(&[3; 4]);
    undisturbed.replay(&server.url, AUDITED_RUN);
    assert!(!undisturbed.path("run/unaudited").exists());

    for sent in [Signal::SIGKILL, Signal::SIGINT] {
        let bench = Bench::with_turns(&[3; 4]);
        let (run, hold) = run_until_the_audit(&bench, &server.url, AUDITED_RUN);
        assert_eq!(bench.json("run/run.json")["ending"]["reason"], "input_exhausted");
        signal(run.id(), sent);
        // After a signal, the audit has a second in which to finish.
        sleep_ms(1500);
        drop(hold);
        let ended = run.wait();
        if sent == Signal::SIGINT {
            assert_has(&ended.expect_code(130).stderr, "`convbench report run` finishes them");
        }
        assert!(!bench.path("saved.json").exists() && !bench.path("run/prefixes.json").exists());

        fs::remove_file(bench.path("in.json")).unwrap();
        fs::remove_dir_all(bench.path("model")).unwrap();
        bench.convbench("report run").expect_code(0);
        assert_eq!(audit_results(&bench), audit_results(&undisturbed));
        assert!(bench.warning("audit_unfinished").is_none());
        assert!(!bench.path("run/unaudited").exists());
    }
}

#[test]
fn report_finishes_a_run_that_was_killed_while_it_wrote_its_results() {
    let (bench, server) = (Bench::with_turns(&[3; 4]), Mock::healthy());
    bench.replay(&server.url, "--no-early-stop -o saved.json");
    // This file is written last, and a pipe without a reader can't be opened.
    make_pipe(&bench, "stats");
    let flags = "-i saved.json --no-early-stop --verify-output --stats-json-output stats";
    let run = bench.start(&server.url, flags);
    wait_until("the report", || bench.path("run/report.html").exists());
    let summary = bench.summary();
    drop(run);

    bench.convbench("report run").expect_code(0);
    assert_eq!((&summary["verification"]["compared"], &summary), (&json!(12), &bench.summary()));
    assert_eq!(bench.json("run/recovered-stats.json"), Value::from(bench.records()));
}

#[test]
fn the_text_of_a_load_is_private_and_holds_no_key() {
    let key = "sk-planted-key";
    let server =
        Mock::start(move |_, wire| wire.stream(token(key) + &token(" echoed") + &ending(2)));
    let bench = Bench::with_turns(&[2]);
    let flags = format!("{AUDITED_RUN} --api-key {key}");
    let (run, _hold) = run_until_the_audit(&bench, &server.url, &flags);
    drop(run);
    // The warm-up's answer has been on disk, and has come back as the server gave it.
    assert_eq!(server.requests()[1].contents()[1], format!("{key} echoed"));

    assert_has(&bench.read("run/unaudited/answers.jsonl"), " echoed");
    for entry in fs::read_dir(bench.path("run/unaudited")).unwrap() {
        let path = entry.unwrap().path();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{path:?}");
        assert!(!fs::read_to_string(&path).unwrap().contains(key), "{path:?}");
    }
    bench.convbench("report run").expect_code(0);
    assert_eq!(bench.json("saved.json")[0]["messages"][1]["content"], "*** echoed");
}

#[test]
fn a_late_report_overwrites_nothing_outside_the_folder() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    drop(run_until_the_audit(&bench, &server.url, AUDITED_RUN));
    Running::start(bench.shell("cp -r run copy")).wait().expect_code(0);
    assert_has(&bench.convbench("report copy").expect_code(0).stderr, "recovered-conversations");
    assert!(!bench.path("saved.json").exists());

    bench.write("saved.json", "from a later run");
    bench.convbench("report run").expect_code(0);
    assert_eq!(bench.read("saved.json"), "from a later run");
    assert_eq!(bench.json("run/recovered-conversations.json")[0]["id"], "c0");
}

#[test]
fn a_report_of_a_run_that_is_still_going_leaves_it_alone() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    let (run, hold) = run_until_the_audit(&bench, &server.url, AUDITED_RUN);
    assert_has(&bench.convbench("report run").expect_code(0).stderr, "audit");
    assert!(!bench.path("run/summary.json").exists() && !bench.path("saved.json").exists());
    drop(hold);
    run.wait().expect_code(0);
    assert!(bench.warning("audit_unfinished").is_none() && bench.path("saved.json").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn the_coordinators_memory_does_not_grow_with_the_answers() {
    const FIRST: usize = 2_000;
    const LAST: usize = 10_000;
    let bench = Bench::with_turns(&[1]);
    let records = bench.path("run/requests.jsonl");
    let counter = std::sync::Mutex::new((None, 0));
    let (reached, stops) = std::sync::mpsc::sync_channel(0);
    let server = Mock::start(move |request, wire| {
        // Waiting for the records keeps batches small, so that their size adds no noise.
        if request.number % 100 == 0 {
            let (file, lines) = &mut *counter.lock().unwrap();
            let file: &mut File = file.get_or_insert_with(|| File::open(&records).unwrap());
            wait_until("the records", || {
                let mut text = String::new();
                file.read_to_string(&mut text).unwrap();
                *lines += text.matches('\n').count();
                *lines == request.number
            });
        }
        if [FIRST, LAST].contains(&request.number) {
            // The second message is taken once the memory has been read.
            let _ = reached.send(()).and_then(|()| reached.send(()));
        }
        wire.stream(token("a") + &token(&" word".repeat(1400)) + &ending(1401));
    });
    let run = bench.start(&server.url, &format!("--repeat -n {}", LAST + 2));
    let [first, last] = [(); 2].map(|()| {
        stops.recv().unwrap();
        let status = fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
        stops.recv().unwrap();
        let kilobytes = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next();
        1024.0 * kilobytes.unwrap().parse::<f64>().unwrap()
    });
    let bytes_for_each_request = (last - first) / (LAST - FIRST) as f64;
    assert!(bytes_for_each_request < 100.0, "{first} bytes, and then {last}");
}

#[test]
fn lost_records_are_named_and_the_good_results_are_kept() {
    let bench = Bench::with_turns(&[2; 50]);
    bench.replay(&Mock::healthy().url, "--no-early-stop --export csv");
    let results =
        || ["summary.json", "requests.csv"].map(|name| bench.read(&format!("run/{name}")));
    let good = results();
    let records = bench.read("run/requests.jsonl");
    bench.write("run/requests.jsonl", records.split_inclusive('\n').take(30).collect::<String>());

    let judged = bench.convbench("report run --slo 'success_rate>=1'").expect_code(3);
    assert_has(&judged.stdout, "FAIL");

    // The first release saved no count of the records, and its summary has to tell.
    let mut without_count = bench.json("run/run.json");
    without_count.as_object_mut().unwrap().remove("num_records").unwrap();
    for info in [bench.json("run/run.json"), without_count] {
        bench.write("run/run.json", info);
        let ended = bench.convbench("report run --json").expect_code(0);
        assert_has(&ended.stderr, "has lost 70 of the run's 100 records");
        let summary: Value = serde_json::from_str(&ended.stdout).unwrap();
        assert_eq!(
            json!([
                summary["status"],
                summary["requests"]["sent"],
                summary["cache"]["ideal_hit_rate"]
            ]),
            json!(["interrupted", 30, null])
        );
        assert_eq!(results(), good);
    }
}

#[test]
fn every_file_of_a_folder_has_the_latest_audit() {
    let bench = Bench::with_chats(4, 100);
    let (_simulator, url) = bench.simulator(INSTANT);
    bench.replay(&url, "--no-early-stop");
    let of_the_run = bench.column("ideal_cached_tokens");
    let exported = || {
        let mut csv = csv::Reader::from_path(bench.path("run/requests.csv")).unwrap();
        let column = csv.headers().unwrap().iter().position(|name| name == "ideal_cached_tokens");
        let cells = csv.records().map(|row| row.unwrap()[column.unwrap()].parse::<u64>().unwrap());
        cells.map(Value::from).collect::<Vec<_>>()
    };

    bench.convbench("report run --cache-block-size 64 --export csv").expect_code(0);
    let in_larger_blocks = bench.column("ideal_cached_tokens");
    assert!(in_larger_blocks.iter().all(|tokens| number(tokens) % 64.0 == 0.0));
    assert_ne!(in_larger_blocks, of_the_run);
    assert_eq!(exported(), in_larger_blocks);
    assert_has(&bench.read("run/report.html"), "--cache-block-size 64");

    bench.convbench("report run").expect_code(0);
    assert_eq!([exported(), bench.column("ideal_cached_tokens")], [of_the_run.clone(), of_the_run]);
}

#[test]
fn a_frozen_worker_ends_the_run_and_is_named() {
    let server = Mock::start(|request, wire| {
        sleep_ms(20);
        wire.answer(request);
    });
    let bench = Bench::with_turns(&[2; 4]);
    let run = bench.start(&server.url, "-p 2 --workers 2 --repeat --duration 4m");
    wait_until("some records", || num_saved_records(&bench) > 0);
    let frozen = run.children()[1];
    signal(frozen, Signal::SIGSTOP);
    assert_has(&run.wait().expect_code(1).stderr, &format!("(process {frozen}) was frozen"));
    let summary = bench.summary();
    assert_eq!(summary["ending"]["reason"], "worker_frozen");
    assert!(number(&summary["requests"]["ok"]) > 0.0 && !is_running(frozen));
}

#[test]
fn an_unfinished_audit_leaves_an_earlier_output_file_as_it_was() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    bench.write("stats.json", "from an earlier run");
    let (run, hold) = run_until_the_audit(&bench, &server.url, "--stats-json-output stats.json");
    signal(run.id(), Signal::SIGINT);
    // After a signal, the audit has a second in which to finish.
    sleep_ms(1500);
    drop(hold);
    run.wait().expect_code(130);
    assert_eq!(bench.read("stats.json"), "from an earlier run");
}

#[test]
fn the_audit_covers_the_requests_whose_text_was_saved() {
    let (bench, server) = (Bench::with_turns(&[2; 4]), Mock::healthy());
    drop(run_until_the_audit(&bench, &server.url, "--no-early-stop"));
    let answers = bench.read("run/unaudited/answers.jsonl");
    let kept: String = answers.split_inclusive('\n').take(5).collect();
    bench.write("run/unaudited/answers.jsonl", kept);

    bench.convbench("report run").expect_code(0);
    let counted = bench.column("input_num_content_tokens");
    assert_eq!(counted.iter().filter(|tokens| tokens.is_number()).count(), 5);
    assert_eq!(bench.summary()["requests"]["ok"], 8);
    assert!(bench.warning("audit_unfinished").is_some());
}

#[test]
fn a_second_signal_ends_the_wait_for_an_output_that_blocks() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    make_pipe(&bench, "stats");
    let run = bench.start(&server.url, "--stats-json-output stats");
    wait_until("the report", || bench.path("run/report.html").exists());
    wait_until("the end", || {
        signal(run.id(), Signal::SIGINT);
        !is_running(run.id())
    });
    run.wait().expect_code(130);
    assert_eq!(bench.summary()["status"], "complete");
}
