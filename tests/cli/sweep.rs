//! `convbench sweep`

use nix::sys::signal::Signal;

use crate::support::*;

fn sweep(bench: &Bench, url: &str, flags: &str) -> Running {
    Running::start(
        bench.command(&format!("sweep -i in.json -m model -u {url} --out-dir sweep {flags}")),
    )
}

fn column(bench: &Bench, pointer: &str) -> Value {
    bench.json("sweep/summary.json")["points"]
        .as_array()
        .unwrap()
        .iter()
        .map(|point| point.pointer(pointer).cloned())
        .collect()
}

#[test]
fn points_go_in_step_are_isolated_and_make_one_table() {
    let bench = Bench::with_chats(8, 100);
    let (_simulator, url) = bench.simulator(INSTANT);
    let ended =
        sweep(&bench, &url, "--vary p=1,2 --vary max_num_requests=4,8 --repeats 2 -o saved.json")
            .wait()
            .expect_code(0);
    assert_eq!(
        column(&bench, "/values"),
        json!([{"num-clients": 1, "max-num-requests": 4}, {"num-clients": 2, "max-num-requests": 8}])
    );
    let last = "sweep/num-clients=2,max-num-requests=8/repeat-2";
    let summary = bench.json(&format!("{last}/summary.json"));
    assert_eq!(
        json!([summary["requests"]["ok"], summary["cache"]["verdicts"]["prewarmed"]]),
        json!([8, null])
    );
    assert!(bench.path(last).join("saved.json").exists());
    assert_has(&ended.stdout, "Medians over the repeats");
    assert_eq!(bench.convbench("report sweep").expect_code(0).stdout, ended.stdout);
    assert_has(
        &bench.convbench("compare sweep/num-clients=1* sweep/num-clients=2*").expect_code(0).stdout,
        " UTC, in sweep/",
    );
}

#[test]
fn a_placeholder_restarts_the_server_and_is_crossed_with_a_flag() {
    let (bench, port) = (Bench::with_chats(8, 100), free_port());
    let launch = format!(
        "echo {{cache}} >> starts; exec \"$CONVBENCH\" sim --port {port} {INSTANT} --cache-tokens {{cache}}"
    );
    let flags = format!("--vary k=1,8 --cross cache=500,50k --no-early-stop --launch '{launch}'");
    sweep(&bench, &format!("localhost:{port}"), &flags).wait().expect_code(0);
    assert_eq!(bench.read("starts"), "500\n50k\n");
    let hits = column(&bench, "/figures/hit_rate");
    assert_eq!([0, 1, 2, 3].map(|point| number(&hits[point]) > 0.7), [true, false, true, true]);
    assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn a_search_finds_the_best_point_of_a_dense_sweep() {
    let bench = Bench::with_chats(40, 100);
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} --cache-tokens 2000"));
    let run = |flags: &str, code| {
        let _ = std::fs::remove_dir_all(bench.path("sweep"));
        sweep(&bench, &url, &format!("--no-early-stop --slo 'hit_rate>=0.65' {flags}"))
            .wait()
            .expect_code(code);
        bench.json("sweep/summary.json")
    };
    let dense = run("--vary k=8..14", 3);
    let best =
        dense["points"].as_array().unwrap().iter().rfind(|point| point["passed"] == true).unwrap();
    let found = run("--vary k=1,40 --search", 0);
    assert!(
        found["search"][0]["best"] == best["values"]
            && found["points"].as_array().unwrap().len() <= 6,
        "{found}"
    );
    assert_eq!(
        run("--vary k=40,30,35 --search", 3)["search"][0],
        json!({"crossed": {}, "best": null, "first_failing": {"max-active-conversations": 30}, "doubt": null,
            "decided_by_opening": false})
    );
}

#[test]
fn an_interrupted_sweep_resumes_and_loses_nothing() {
    let bench = Bench::with_turns(&[3]);
    let mock = Mock::start(|request, wire| {
        sleep_ms(if request.number == 1 { 1500 } else { 0 });
        wire.answer(request)
    });
    let first = sweep(&bench, &mock.url, "--vary n=1,2,3");
    wait_until("the second point", || mock.count() == 2);
    signal(first.id(), Signal::SIGINT);
    assert_has(&first.wait().expect_code(130).stdout, "not finished");
    assert_eq!(column(&bench, "/status"), json!(["complete", "interrupted"]));

    assert_has(
        &sweep(&bench, &mock.url, "--vary n=1,2,3 --seed 1").wait().expect_code(2).stderr,
        "other settings: seed",
    );
    let resumed = sweep(&bench, &mock.url, "--vary n=1,2,3").wait().expect_code(0);
    assert!(!resumed.stdout.contains("Nothing was sent"));
    let repeated = sweep(&bench, &mock.url, "--vary n=1,2,3").wait().expect_code(0);
    assert_has(&repeated.stdout, "DOUBTFUL    Nothing was sent: the folder already held every run");
    assert_eq!((column(&bench, "/status"), mock.count()), (json!(vec!["complete"; 3]), 2 + 2 + 3));
    assert!(bench.path("sweep/unfinished/max-num-requests=2,try-1/requests.jsonl").exists());
    bench.convbench(&format!("-i in.json -m model -u {} --out-dir sweep", mock.url)).expect_code(2);
}

#[test]
fn a_sweep_does_not_resume_once_its_files_have_changed() {
    let (bench, mock) = (Bench::with_turns(&[3]), Mock::healthy());
    let run = |values: &str| {
        sweep(&bench, &mock.url, &format!("--system-prompt @system --vary n={values}")).wait()
    };
    bench.write("system", "be brief");
    run("1").expect_code(0);
    for (file, setting, from) in [("in.json", "in.json", "t2"), ("system", "system_prompt", "be")] {
        let before = bench.read(file);
        bench.write(file, before.replace(from, "xx"));
        assert_has(&run("1,2").expect_code(2).stderr, &format!("the content of {setting}"));
        bench.write(file, before);
    }
    run("1,2").expect_code(0);
    assert_eq!(mock.count(), 1 + 2);
}

#[test]
fn a_sweep_watches_each_input_that_it_has_used_and_a_generators_text() {
    let (bench, mock) = (Bench::with_chats(2, 10), Mock::healthy());
    let mut config: Value = serde_json::from_str(&bench.read("in.json")).unwrap();
    config["text_files"] = json!(["words.txt"]);
    bench.write("a.json", config);
    bench.write("words.txt", "waa wab wac ".repeat(100));
    bench.write("b.json", bench.read("in.json"));
    let run = |files: &str| sweep(&bench, &mock.url, &format!("-n 1 --vary i={files}")).wait();
    run("a.json").expect_code(0);
    run("a.json,b.json").expect_code(0);
    for (file, named) in [("words.txt", "a.json"), ("b.json", "b.json")] {
        let before = bench.read(file);
        bench.write(file, format!("{before} "));
        assert_has(&run("a.json,b.json").expect_code(2).stderr, &format!("content of {named}"));
        bench.write(file, before);
    }
    assert_eq!(mock.count(), 2);
}

#[test]
fn a_pause_comes_between_runs() {
    let (bench, mock) = (Bench::with_turns(&[3]), Mock::healthy());
    let began = std::time::Instant::now();
    sweep(&bench, &mock.url, "--vary n=1,2 --pause 2s").wait().expect_code(0);
    assert!(began.elapsed().as_secs() >= 2 && mock.count() == 3);
}

#[test]
fn a_bad_point_is_found_before_the_first_is_run() {
    let (bench, mock) = (Bench::with_turns(&[2; 3]), Mock::healthy());
    let cases = [
        ("--vary clients=1,2", "did you mean `num-clients`"),
        ("--vary p=1,x", "num-clients=x"),
        ("--vary p=1,4", "only 3 conversations"),
        ("--vary p=1,3 -k 2", "below -p"),
        ("--vary p=1,2 --vary n=1", "--cross"),
        ("--vary p=1,1", "--repeats"),
        ("--vary p=1,2 --search", "--slo"),
        ("--vary 'size=1;ls' --launch 'serve {size}'", "only letters"),
    ];
    for (flags, advice) in cases {
        assert_has(&sweep(&bench, &mock.url, flags).wait().expect_code(2).stderr, advice);
    }
    assert_has(
        &sweep(&bench, &mock.url, "--vary p=1..3 --repeats 2 --dry-run")
            .wait()
            .expect_code(0)
            .stdout,
        "6 runs",
    );
    assert!(mock.all_requests().is_empty() && !bench.path("sweep").exists());
}

#[test]
fn a_report_of_a_sweep_takes_new_percentiles_and_targets() {
    let (bench, server) = (Bench::with_turns(&[2; 4]), Mock::healthy());
    let flags = "-i in.json -m ./model --vary p=1,2 --search --duration 1m --slo 'ttft_ms.max<=77777' --out-dir sweep";
    let searched = bench.convbench(&format!("sweep -u {} {flags}", server.url)).expect_code(0);
    assert_has(&searched.stdout, "don't rely on it: see the warning shorter_run");
    let again =
        bench.convbench("report sweep --percentiles 95 --slo 'ttft_ms.max<=88888'").expect_code(0);
    assert_has(&again.stdout, "TTFT p95");
    assert!(bench.json("sweep/summary.json")["points"][0]["figures"]["latency_ms.p95"].is_number());
    let page = bench.read("sweep/report.html");
    assert!(page.contains("--slo &#x27;ttft_ms.max&lt;=88888") && !page.contains("=77777"));
    assert_has(
        &bench.convbench("compare sweep sweep").expect_code(2).stderr,
        "such as sweep/num-clients=1",
    );
}

/// A server that answers slowly enough for a run to be caught in its load.
fn slow_server() -> Mock {
    Mock::start(|request, wire| {
        sleep_ms(20);
        wire.answer(request);
    })
}

#[test]
fn a_sweep_that_is_running_keeps_a_second_one_out() {
    let (bench, server) = (Bench::with_turns(&[2; 4]), slow_server());
    let flags = "--vary p=1,2 --repeat --duration 4m";
    let _first = sweep(&bench, &server.url, flags);
    wait_until("the load", || server.count() > 0);
    let second = sweep(&bench, &server.url, flags).wait().expect_code(2);
    assert_has(&second.stderr, "another process is running the sweep");
    assert!(!bench.path("sweep/unfinished").exists());
}

#[test]
fn a_dead_worker_ends_a_search_and_is_no_verdict_on_the_server() {
    let (bench, server) = (Bench::with_turns(&[2; 4]), slow_server());
    let flags = "--vary p=1,2,3 --search --slo 'success_rate>=1' --repeat --duration 4m";
    let search = sweep(&bench, &server.url, flags);
    wait_until("the load", || server.count() > 0);
    signal(search.children()[0], Signal::SIGKILL);
    assert_has(&search.wait().expect_code(1).stderr, "the same command again to resume");
    assert!(!bench.path("sweep/summary.json").exists());
}

#[test]
fn a_sweep_does_not_resume_with_log_probabilities_added() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    sweep(&bench, &server.url, "--vary n=1,2").wait().expect_code(0);
    let refused = sweep(&bench, &server.url, "--vary n=1,2 --logprobs").wait().expect_code(2);
    assert_has(&refused.stderr, "other settings: logprobs");
}

#[test]
fn a_report_keeps_the_setting_that_a_sweep_varied() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    sweep(&bench, &server.url, "--vary cache-block-size=16,32").wait().expect_code(0);
    let refused = bench.convbench("report sweep --cache-block-size 64").expect_code(2);
    assert_has(&refused.stderr, "--cache-block-size: the sweep varies this setting");
}

#[test]
fn a_report_keeps_the_table_of_a_sweep_that_has_lost_records() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    sweep(&bench, &server.url, "--vary n=1,2").wait().expect_code(0);
    let table = bench.read("sweep/summary.json");
    let path = "sweep/max-num-requests=2/requests.jsonl";
    bench.write(path, bench.read(path).split_inclusive('\n').next().unwrap());
    assert_has(&bench.convbench("report sweep").stdout, "records_missing");
    assert_eq!(bench.read("sweep/summary.json"), table);
}
