//! One run from several processes that share nothing but a folder.

use nix::sys::signal::Signal;

use crate::support::*;

fn start(bench: &Bench, url: &str, shard: &str, flags: &str) -> Running {
    Running::start(bench.command(&format!(
        "-i in.json -m ./model -u {url} --out-dir run --workers 1 --shard {shard} {flags}"
    )))
}

/// Three shards, which must all end with exit code 0.
pub fn replay(bench: &Bench, url: &str, flags: &str) -> [Ended; 3] {
    let _ = std::fs::remove_dir_all(bench.path("run"));
    ["0/3", "1/3", "2/3"]
        .map(|shard| start(bench, url, shard, flags))
        .map(|shard| shard.wait().expect_code(0))
}

fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}

#[test]
fn shards_send_every_turn_once_and_are_judged_together() {
    let (bench, server) = (Bench::with_turns(&[3, 2, 2, 3, 2, 2, 2]), Mock::healthy());
    let flags = "-p 4 -k 5 --no-early-stop --warmup-step -o saved.json --slo 'input_num_turns.max<=3' --save-payloads";
    let [first, ..] = replay(&bench, &server.url, flags);
    assert_has(&first.stdout, "0/3 alone");
    let turns = [3, 2, 2, 3, 2, 2, 2].into_iter().enumerate();
    let all = turns.flat_map(|(conversation, turns)| {
        (1..=turns).map(move |turn| question(conversation, turn))
    });
    assert_eq!(sorted(server.questions()), sorted(all.collect()));
    assert!(server.questions()[..7].iter().all(|question| question.ends_with("t1")));
    let saved = bench.json("run/shard-1/saved.json");
    assert_eq!(json!([saved[0]["id"], saved[1]["id"], saved[2]]), json!(["c1", "c4", null]));

    let merged = bench.convbench("report run --export sqlite").expect_code(3);
    ["start skew", "3 merged", "FAIL input_num_turns.max<=3"]
        .iter()
        .for_each(|part| assert_has(&merged.stdout, part));
    let summary = bench.summary();
    assert_eq!(
        json!([
            summary["status"],
            summary["requests"]["ok"],
            summary["settings"]["num_clients"],
            summary["shards"][0]["requests"]["ok"]
        ]),
        json!(["complete", 9, 4, 5])
    );
    let mut clients = Vec::from_iter(bench.column("client_id").iter().map(Value::to_string));
    clients.sort();
    clients.dedup();
    assert_eq!(clients, ["0", "1", "2", "3"]);
    bench.convbench("report run/shard-2 run/shard-0 run/shard-1").expect_code(3);
    assert_eq!(bench.summary(), {
        let mut expected = summary;
        expected["settings"]["export"] = json!([]);
        expected
    });
    assert_eq!(
        bench
            .convbench("compare run run --json")
            .expect_code(0)
            .stdout
            .matches("\"runs\": 1")
            .count(),
        2
    );
}

#[test]
fn shards_arrivals_are_the_timetable_of_one_run() {
    let (bench, server) = (Bench::with_turns(&[1; 4]), Mock::healthy());
    let due_times = || {
        let due =
            |record: &Value| number(&record["start_time_ms"]) - number(&record["send_lag_ms"]);
        let mut records = bench.records();
        records.sort_by(|a, b| due(a).total_cmp(&due(b)));
        Vec::from_iter(
            records
                .iter()
                .map(|record| (record["conversation_id"].clone(), due(record) - due(&records[0]))),
        )
    };
    let flags = "--arrival-rate 50 -n 20 --repeat";
    bench.replay(&server.url, flags);
    let whole = due_times();
    replay(&bench, &server.url, flags);
    bench.convbench("report run").expect_code(0);
    assert_eq!(due_times().len(), 20);
    for ((id, due), (sharded_id, sharded_due)) in whole.into_iter().zip(due_times()) {
        // Each shard reads the wall clock against its own, and may lose its core in between.
        assert!(
            id == sharded_id && (due - sharded_due).abs() < 1.0,
            "{id} at {due}, {sharded_id} at {sharded_due}"
        );
    }
    assert_eq!(bench.summary()["load"]["arrivals"]["offered"], 20);
}

#[test]
fn the_merged_audit_finds_the_capacity_as_one_run_does() {
    let bench = Bench::with_chats(36, 600);
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} --cache-tokens 8000"));
    let flags = "-p 3 -k 12 --conversation-sampling random --no-early-stop --cache-isolation run --reset-cache";
    bench.replay(&url, flags);
    let whole = bench.summary()["cache"].take();
    replay(&bench, &url, flags);
    let own = bench.json("run/shard-0/summary.json");
    assert_eq!(
        json!([own["cache"]["ideal_hit_rate"], own["cache"]["counters"]]),
        json!([null, null])
    );

    bench.convbench("report run").expect_code(0);
    let merged = bench.summary()["cache"].take();
    [&whole, &merged].iter().for_each(|cache| assert_near(&cache["capacity_tokens"], 8000.0, 0.05));
    assert_near(&merged["ideal_hit_rate"], number(&whole["ideal_hit_rate"]), 0.01);
    assert_eq!(merged["counters"]["agrees_with_usage"], true);
    assert_eq!(bench.warning("cache_warm"), None);
    // One salt: only the very first requests can miss the opening that all share.
    assert!(
        bench.column("ideal_cached_tokens").iter().filter(|ideal| number(ideal) < 32.0).count()
            <= 3
    );
}

#[test]
fn the_merged_audit_advises_no_fewer_clients_than_there_are_shards() {
    let bench = Bench::with_chats(12, 600);
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} --cache-tokens 0"));
    replay(&bench, &url, "-p 6 -k 12 --no-early-stop");
    bench.convbench("report run").expect_code(0);
    assert_has(bench.summary()["cache"]["suggested_flags"].as_str().unwrap(), "-p 3 -k ");
}

#[test]
fn a_shard_that_cannot_meet_its_share_warns() {
    let (bench, server) = (Bench::with_turns(&[4, 1, 4]), Mock::healthy());
    let warned = replay(&bench, &server.url, "-p 3 -n 8")
        .map(|shard| shard.stderr.contains("3 requests of this shard"));
    assert_eq!((warned, server.count()), ([false, true, false], 3 + 1 + 2));
}

#[test]
fn shards_that_do_not_make_a_set_send_nothing_and_say_why() {
    let (bench, server) = (Bench::with_turns(&[2; 4]), Mock::healthy());
    bench.write("other.json", bench.read("in.json").replace("c3 t2", "another"));
    let mut with_tools = bench.json("in.json");
    with_tools[3]["tools"] = json!([{"type": "function", "function": {"name": "look"}}]);
    bench.write("tools.json", with_tools);
    let cases = [
        (&[("0/3", "--shard-timeout 1")][..], 1, "shards 1, 2 of 3 did not join"),
        (&[("0/2", ""), ("0/2", "")], 2, "twice"),
        (&[("0/2", ""), ("1/2", "--seed 1")], 2, "differ in seed"),
        (&[("0/2", ""), ("1/2", "-i other.json")], 2, "differ in the input"),
        (&[("0/2", ""), ("1/2", "-i tools.json")], 2, "differ in the input"),
        (&[("0/2", ""), ("1/2", "--system-prompt brief")], 2, "differ in the input"),
        (&[("0/2", ""), ("2/3", "")], 2, "differ in the number of shards"),
    ];
    for (shards, code, complaint) in cases {
        let started = Vec::from_iter(
            shards
                .iter()
                .map(|(shard, flags)| start(&bench, &server.url, shard, &format!("-p 3 {flags}"))),
        );
        started
            .into_iter()
            .for_each(|shard| assert_has(&shard.wait().expect_code(code).stderr, complaint));
        assert_has(&bench.convbench("report run").expect_code(2).stderr, "none of its shards");
        std::fs::remove_dir_all(bench.path("run")).unwrap();
    }
    let [sound, broken] = [("0/2", ""), ("1/2", "-i absent.json")]
        .map(|(shard, flags)| start(&bench, &server.url, shard, &format!("-p 2 {flags}")));
    broken.wait().expect_code(2);
    assert_has(&sound.wait().expect_code(1).stderr, "gave up: cannot read absent.json");
    assert_eq!(server.count(), 0);
}

#[test]
fn files_that_flags_name_go_by_their_content() {
    let (bench, server) = (Bench::with_turns(&[1; 2]), Mock::healthy());
    for (name, top_k) in [("a", 3), ("same", 3), ("other", 9)] {
        bench.write(name, json!({"top_k": top_k}));
    }
    for (name, code) in [("same", 0), ("other", 2)] {
        let shards = [("0/2", "a"), ("1/2", name)].map(|(shard, file)| {
            start(
                &bench,
                &server.url,
                shard,
                &format!("-p 2 --extra-args @{file} --system-prompt @{file}"),
            )
        });
        for ended in shards.map(|shard| shard.wait().expect_code(code)) {
            assert_eq!(ended.stderr.contains("differ in extra_args, the input"), code == 2);
        }
        std::fs::remove_dir_all(bench.path("run")).unwrap();
    }
}

#[test]
fn counters_are_read_to_the_last_shards_end_though_another_gave_up() {
    let server = Mock::handling_all(|request, wire| match request.path.as_str() {
        "/metrics" => {
            wire.reply("200 OK", format!("vllm:prefix_cache_queries_total {}\n", request.number))
        }
        _ if request.method == "GET" => wire.reply("404 Not Found", "{}"),
        _ if !request.is_aside() && request.question() == question(1, 1) => {
            wire.reply("500 Oops", "")
        }
        _ => {
            sleep_ms(if request.question().contains("c2") { 1000 } else { 0 });
            wire.answer(request)
        }
    });
    let bench = Bench::with_turns(&[1, 2, 3]);
    let flags = "-p 3 --no-early-stop --max-retries 9";
    let [first, stopped, slow] =
        ["0/3", "1/3", "2/3"].map(|shard| start(&bench, &server.url, shard, flags));
    wait_until("the failure", || server.questions().contains(&question(1, 1)));
    signal(stopped.id(), Signal::SIGTERM);
    stopped.wait();
    [first, slow].into_iter().for_each(|shard| drop(shard.wait().expect_code(0)));
    bench.convbench("report run");
    assert_eq!(
        bench.summary()["cache"]["counters"]["increase"]["prompt_tokens"],
        server.count() as f64
    );
}

#[test]
fn a_killed_shard_ends_the_wait_and_leaves_an_incomplete_set() {
    let server = Mock::start(|request, wire| match request.question() == question(1, 1) {
        true => wire.stall(),
        false => wire.answer(request),
    });
    let bench = Bench::with_turns(&[2, 2]);
    let [waiting, killed] = ["0/2", "1/2"]
        .map(|shard| start(&bench, &server.url, shard, "-p 2 --warmup-step --shard-timeout 5"));
    wait_until("the warm-up", || server.count() == 2);
    signal(killed.id(), Signal::SIGKILL);
    assert_has(&waiting.wait().expect_code(1).stderr, "shard 1 has shown no sign of life");
    assert_eq!(server.count(), 2);
    assert_has(&bench.convbench("report run").expect_code(2).stderr, "no ending from shard 1");
}

#[test]
fn an_incomplete_or_mixed_set_is_refused_unless_allowed() {
    let (bench, server) = (Bench::with_turns(&[2; 3]), Mock::healthy());
    replay(&bench, &server.url, "-p 3 --no-early-stop");
    std::fs::rename(bench.path("run"), bench.path("earlier")).unwrap();
    replay(&bench, &server.url, "-p 3 --no-early-stop");
    assert_has(
        &start(&bench, &server.url, "1/3", "-p 3").wait().expect_code(2).stderr,
        "already holds a run",
    );
    std::fs::remove_dir_all(bench.path("run/shard-1")).unwrap();
    let refusals = [
        ("run", "nothing from shard 1"),
        ("run/shard-0", "nothing from shards 1, 2"),
        ("run earlier/shard-1", "a shard of another run"),
        ("run run/shard-2", "a second time"),
    ];
    for (folders, complaint) in refusals {
        assert_has(&bench.convbench(&format!("report {folders}")).expect_code(2).stderr, complaint);
    }
    bench.convbench("report run --allow-incomplete").expect_code(0);
    assert_has(&bench.warning("shards_missing").unwrap(), "nothing from shard 1");
    let summary = bench.summary();
    assert_eq!(
        json!([summary["status"], summary["requests"]["ok"], summary["cache"]["ideal_hit_rate"]]),
        json!(["interrupted", 4, null])
    );
}

#[test]
fn sharding_is_asked_for_and_never_implied() {
    let (bench, server) = (Bench::with_turns(&[1; 4]), Mock::healthy());
    let planned = |flags: &str| {
        let line = format!(
            "SLURM_PROCID=0 SLURM_NTASKS=3 exec \"$CONVBENCH\" -i in.json --dry-run --json --no-early-stop {flags}"
        );
        Running::start(bench.shell(&line)).wait()
    };
    for (flags, requests) in [("-p 3", 4), ("-p 3 --shard auto", 2)] {
        assert_eq!(
            serde_json::from_str::<Value>(&planned(flags).expect_code(0).stdout).unwrap()["requests"],
            requests
        );
    }
    for (flags, complaint) in [
        ("", "-p (--num-clients) is 1, too few for 3 shards"),
        ("-p 3 -n 2", "-n (--max"),
        ("-p 3 --launch true", "--launch"),
    ] {
        assert_has(&planned(&format!("--shard auto {flags}")).expect_code(2).stderr, complaint);
    }
    assert_has(
        &bench
            .convbench(&format!("-i in.json -u {} --shard 0/1", server.url))
            .expect_code(2)
            .stderr,
        "--out-dir",
    );
}
