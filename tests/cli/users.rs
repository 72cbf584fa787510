//! `--users`, spread starts, the steady part, and the figures that deployments are compared by.

use std::collections::HashSet;

use crate::agents::{agent_trace, assert_audit_is_exact, generated_agents};
use crate::arrivals::due;
use crate::support::*;

/// When each client's first measured request was due, from the earliest, in whole tens of ms.
fn first_dues(bench: &Bench) -> Vec<f64> {
    let mut seen = HashSet::new();
    let mut records = bench.records();
    records.retain(|own| own["phase"] == "measure" && seen.insert(own["client_id"].to_string()));
    let mut times = Vec::from_iter(records.iter().map(due));
    times.sort_by(f64::total_cmp);
    times.iter().map(|time| ((time - times[0]) / 10.0).round()).collect()
}

#[test]
fn clients_and_users_with_think_time_start_spread_over_it() {
    let (bench, server) = (Bench::with_turns(&[3; 4]), Mock::healthy());
    for load in ["-p 4", "-p 4 --warmup-step", "--users 4", "--users 4 --start-at 50%"] {
        bench.replay(&server.url, &format!("{load} --think-time 400ms --no-early-stop"));
        assert_eq!(first_dues(&bench), [0.0, 10.0, 20.0, 30.0], "{load}");
    }
}

#[test]
fn a_user_thinks_between_conversations_and_a_replay_never_hits_its_earlier_play() {
    let bench = Bench::with_chats(3, 200);
    let (_simulator, url) = bench.simulator(INSTANT);
    bench.replay(&url, "--users 1 --think-time 10ms -n 36");
    let records = bench.records();
    for pair in records.windows(2) {
        assert_eq!((due(&pair[1]) - number(&pair[0]["end_time_ms"])).round(), 10.0);
    }
    // Each pass shares its 32 common tokens within itself, and nothing with the one before.
    let firsts = records.iter().filter(|own| own["turn"] == 1);
    let hits = Vec::from_iter(firsts.map(|own| number(&own["cached_tokens"])));
    assert_eq!(hits, [0.0, 32.0, 32.0].repeat(3));
    assert_audit_is_exact(&bench);
    assert_eq!(bench.warning("input_repeated"), None);

    bench.replay(&url, "--users 1 -n 13 --cache-isolation none");
    assert!(bench.warning("input_repeated").is_some());
}

#[test]
fn users_start_part_of_the_way_in_on_a_cache_that_is_filled() {
    let bench = Bench::with_chats(2, 200);
    let (_simulator, url) = bench.simulator(INSTANT);
    bench.replay(&url, "--users 3 --start-at 50% --think-time 6s -n 3 -o saved.json");
    let of_phase = |phase: &str| {
        Vec::from_iter(bench.records().into_iter().filter(|own| own["phase"] == phase))
    };
    for own in of_phase("warmup") {
        assert_eq!(json!([own["turn"], own["output_num_tokens"]]), json!([2, 1]));
    }
    let mut measured = of_phase("measure");
    // Records are in the order in which requests ended, which a busy machine can change.
    measured.sort_by(|one, other| due(one).total_cmp(&due(other)));
    let ids = Vec::from_iter(measured.iter().map(|own| own["conversation_id"].as_str().unwrap()));
    assert_eq!(ids, ["CONV_ID_0", "CONV_ID_1", "CONV_ID_0@2"]);
    for own in &measured {
        assert_eq!(
            json!([own["turn"], own["input_num_turns"], own["cache_verdict"]]),
            json!([3, 5, "hit"])
        );
    }
    assert_audit_is_exact(&bench);
    let ending = &bench.summary()["ending"];
    let counts =
        ["sent", "skipped", "left", "repeated"].map(|name| &ending[format!("turns_{name}")]);
    assert_eq!(counts, [6, 3, 3, 4]);
    assert_eq!(bench.json("saved.json")[2]["messages"].as_array().unwrap().len(), 6);
}

#[test]
fn a_skipped_answer_is_as_long_as_the_server_would_have_been_asked_for() {
    let bench = Bench::with_chats(1, 200);
    let (_simulator, url) = bench.simulator(INSTANT);
    for limits in ["--limit-max-tokens 2", "--limit-min-tokens 300 --limit-max-tokens 300"] {
        let last_prompt = |flags: &str| {
            bench.replay(
                &url,
                &format!("--users 1 --think-time 10ms --reset-cache {limits} {flags}"),
            );
            assert_audit_is_exact(&bench);
            number(bench.column("input_num_tokens").last().unwrap())
        };
        assert_eq!(last_prompt("--start-at 50%"), last_prompt(""), "{limits}");
    }
}

#[test]
fn agents_can_be_entered_anywhere_also_in_shards_and_when_the_filling_fails() {
    let traced = Bench::new();
    traced.write("in.json", json!(["a", "b", "c"].map(agent_trace)));
    for bench in [generated_agents(), traced] {
        let (_simulator, url) = bench.simulator(INSTANT);
        let flags = "--users 12 --start-at 0%..100% --think-time 0 -n 150";
        bench.replay(&url, flags);
        assert_eq!(bench.summary()["requests"]["ok"], 150);
        assert_audit_is_exact(&bench);

        let refuses_filling = Mock::start(|request, wire| {
            if request.body["max_tokens"] == 1 {
                wire.reply("400 No", "{}")
            } else {
                wire.answer(request)
            }
        });
        crate::shards::replay(&bench, &refuses_filling.url, flags);
        bench.convbench("report run").expect_code(0);
        let summary = bench.summary();
        assert_has(&bench.warning("warmup_failed").unwrap(), "started with a cold one");
        let count = |name: &str| number(&summary["ending"][format!("turns_{name}")]);
        assert_eq!(
            count("sent") + count("skipped") + count("left"),
            number(&summary["input"]["requests"]) + count("repeated")
        );
        assert_eq!(summary["requests"]["ok"], 150);
    }
}

/// The first eight requests take this long, and the rest a hundredth of a second.
fn slow_to_open(milliseconds: u64) -> Mock {
    Mock::start(move |request, wire| {
        sleep_ms(if request.number < 8 { milliseconds } else { 10 });
        wire.answer(request)
    })
}

#[test]
fn the_figures_of_users_leave_out_the_opening_which_would_decide_those_of_clients() {
    let bench = Bench::with_turns(&[1; 400]);
    let slo = "--slo 'ttft_ms.max<=1900'";
    let ended = bench.replay(&slow_to_open(2000).url, &format!("--users 8 --duration 6s {slo}"));
    let summary = bench.summary();
    let part = &summary["steady"]["part"];
    assert!((2.0..4.0).contains(&number(&part["start_sec"])), "{part}");
    let length = number(&part["end_sec"]) - number(&part["start_sec"]);
    let window = &summary["windows"][0];
    assert_near(&window["requests_per_sec"], number(&window["num_requests"]) / length, 0.05);
    assert_has(&ended.stdout, "The measured part: ");
    assert_has(&bench.read("run/report.html"), " part&quot;}");

    bench.start(&slow_to_open(2000).url, &format!("-p 8 -n 200 {slo}")).wait().expect_code(3);
    assert_has(&bench.warning("opening_burst").unwrap(), "ttft_ms.max<=1900: it failed with 2");
    bench.convbench("report run --slo 'ttft_ms.max<=1'").expect_code(3);
    assert_eq!(bench.warning("opening_burst"), None);
}

#[test]
fn a_search_says_when_an_opening_decided_it() {
    let (bench, server) = (Bench::with_turns(&[1; 400]), slow_to_open(2000));
    let flags = "--vary p=8,9 --search -n 200 --slo 'ttft_ms.max<=1900' --out-dir sweep";
    let ended = bench.convbench(&format!("sweep -i in.json -m model -u {} {flags}", server.url));
    assert_has(&ended.stdout, "The opening of a run decided that");
    assert_eq!(bench.json("sweep/summary.json")["search"][0]["decided_by_opening"], true);
}

#[test]
fn a_search_starts_users_in_the_steady_state_and_says_when_clients_never_reached_it() {
    let bench = Bench::with_turns(&[200; 8]);
    let (_simulator, url) = bench.simulator(INSTANT);
    let search = |name: &str| {
        let flags = "--search --think-time 50ms --duration 1s --slo 'success_rate>=1'";
        let line = format!("sweep -i in.json -m model -u {url} {flags}");
        let ended = bench.convbench(&format!("{line} --vary {name}=7,8 --out-dir {name}"));
        ended.expect_code(0).stdout
    };
    search("users");
    assert_eq!(bench.json("users/users=8/summary.json")["settings"]["start_at"], "0%..100%");
    assert_has(&search("p"), "That run was not steady");
}

#[test]
fn a_run_without_a_steady_part_says_so() {
    let (bench, server) = (Bench::with_turns(&[3; 4]), Mock::healthy());
    bench.replay(&server.url, "--users 4");
    assert_has(&bench.warning("no_steady_state").unwrap(), "Give --duration");
    assert_eq!(bench.summary()["windows"][0]["num_requests"], 12);
    bench.replay(&server.url, "--users 40 --think-time 1m --duration 0.2");
    assert_has(&bench.warning("no_steady_state").unwrap(), "ended too soon");
}

#[test]
fn flags_that_contradict_users_are_refused() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    for (flags, advice) in [
        ("--users 1 -p 1", "takes the place of -p"),
        ("--users 1 --arrival-rate 1", "fixed population"),
        ("--users 2", "add --duration"),
        ("--start-at 50%", "needs --users"),
        ("--users 1 --start-at 75%..25%", "25%..75%"),
        ("--users 1 --start-at 50% --warmup-step", "warm-up of its own"),
        ("--users 4000000000 --duration 1", "--users"),
        ("--slo 'interactivity.min>=20'", "decode_tokens_per_sec.min"),
        ("--gpu-hour-cost 2", "needs --gpus"),
        ("--slo 'cost_per_million_tokens<=1'", "needs --gpu-hour-cost"),
    ] {
        assert_has(&bench.start(&server.url, flags).wait().expect_code(2).stderr, advice);
    }
    assert_eq!(server.count(), 0);
}

#[test]
fn the_figures_for_each_gpu_follow_from_the_records() {
    let bench = Bench::with_chats(6, 200);
    let (_simulator, url) = bench.simulator("-m model --token-gap-ms 4");
    bench.replay(&url, "-p 2 --no-early-stop --slo 'interactivity.p90>=1'");
    let text = bench.convbench("report run --gpus 4 --gpu-hour-cost 2.5").expect_code(0).stdout;
    let summary = bench.summary();
    let window = &summary["windows"][0];
    let sum = |name: &str| bench.column(name).iter().map(number).sum::<f64>();
    let tokens = sum("input_num_tokens") + sum("output_num_tokens");
    let seconds = number(&summary["runtime_sec"]);
    let pace = 1e3 / number(&window["metrics"]["tpot_ms"]["p90"]);
    for (found, truth) in [
        (&window["tokens_per_sec_per_gpu"], tokens / seconds / 4.0),
        (&window["uncached_share"], 1.0 - sum("cached_tokens") / tokens),
        (&window["cost_per_million_tokens"], 10.0 * seconds / 3600.0 / (tokens / 1e6)),
        (&window["user_tokens_per_sec"], sum("output_num_tokens") / (sum("latency_ms") / 1e3)),
        (&window["interactivity"]["p90"], pace),
        (&summary["slos"][0]["value"], pace),
    ] {
        assert_near(found, truth, 1e-6);
    }
    assert_has(&text, "Per GPU");

    let flags = "--vary users=1,2 -n 12 --gpus 2 --gpu-hour-cost 1 --out-dir sweep";
    bench.convbench(&format!("sweep -i in.json -m model -u {url} {flags}")).expect_code(0);
    for title in ["Throughput against interactivity", "Cost against interactivity"] {
        assert_has(&bench.read("sweep/report.html"), title);
    }
}

#[test]
fn what_follows_the_drawn_conversations_is_the_input_in_its_order() {
    let (bench, server) = (Bench::with_turns(&[1, 9, 1, 1]), Mock::healthy());
    bench.replay(&server.url, "--users 1 --start-at 100% --think-time 1ms -n 13");
    let mut firsts = bench.records();
    firsts.retain(|own| own["phase"] == "measure");
    firsts.dedup_by_key(|own| own["conversation_id"].clone());
    let ids =
        Vec::from_iter(firsts[1..].iter().map(|own| own["conversation_id"].as_str().unwrap()));
    assert_eq!(ids, ["c0@2", "c1@2", "c2@2", "c3@2"]);
}

#[test]
fn a_search_says_between_which_points_chance_could_have_decided() {
    let bench = Bench::with_turns(&[2; 8]);
    let began = std::time::Instant::now();
    let server = Mock::start(move |_, wire| {
        // The figure is high and low by turns, as TTFT is in a queue that is nearly full.
        let is_high = (began.elapsed().as_millis() / 700).is_multiple_of(2);
        wire.stream(token("text") + &ending(if is_high { 11 } else { 1 }))
    });
    let search = |limit: u32| {
        let flags = "--search --vary users=2..4 --think-time 20ms --duration 2s";
        let line = format!("sweep -i in.json -m model -u {} {flags}", server.url);
        let slo = format!("--slo 'output_num_tokens.mean<={limit}' --out-dir {limit}");
        bench.convbench(&format!("{line} {slo}")).stdout
    };
    assert_has(&search(6), "chance could have turned the verdict");
    let clear = search(5000);
    assert!(!clear.contains("chance"));
    assert_has(&clear, "alone with --duration 5m --start-at 0%..100% --cache-isolation run.");
    assert_eq!(bench.json("5000/summary.json")["points"][0]["runs"], json!(["users=3"]));
}

#[test]
fn a_narrow_pass_counts_only_if_other_seeds_pass_too() {
    let bench = Bench::with_turns(&[2; 8]);
    let number = std::sync::atomic::AtomicUsize::new(0);
    let is_third_run = bench.path("sweep/users=1,seed=1/summary.json");
    let server = Mock::start(move |_, wire| {
        // One stretch of each run has long answers, which gives its mean of 7 a wide margin.
        let is_long = number.fetch_add(1, std::sync::atomic::Ordering::SeqCst) % 50 < 10;
        wire.stream(token("text") + &ending(if is_long || is_third_run.exists() { 31 } else { 1 }))
    });
    let flags = "--search --vary users=1 --think-time 5ms -n 50 --no-test-connection --start-at 0%";
    let line = format!("sweep -i in.json -m model -u {} {flags} --out-dir sweep", server.url);
    bench.convbench(&format!("{line} --slo 'output_num_tokens.mean<=10'")).expect_code(3);
    let point = &bench.json("sweep/summary.json")["points"][0];
    assert_eq!(point["runs"], json!(["users=1", "users=1,seed=1", "users=1,seed=2"]));
    assert_eq!(point["passed"], false);
}

#[test]
fn a_user_before_a_first_turn_leaves_an_ended_conversation_in_the_cache() {
    let (bench, server) = (Bench::with_turns(&[3]), Mock::healthy());
    bench.replay(&server.url, "--users 1 --start-at 0% --think-time 1ms -n 4");
    let sent = |own: &Value| json!([own["phase"], own["conversation_id"], own["turn"]]);
    let expected = json!([
        ["warmup", "c0@2", 3],
        ["measure", "c0", 1],
        ["measure", "c0", 2],
        ["measure", "c0", 3],
        ["measure", "c0@3", 1]
    ]);
    assert_eq!(bench.records().iter().map(sent).collect::<Value>(), expected);
}

#[test]
fn users_in_a_quick_exchange_fill_the_cache_last_and_come_back_first() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    let chat = |id: &str, turns: usize, wait: f64| {
        let messages =
            [json!({"role": "user", "content": id}), json!({"role": "assistant", "content": "a"})];
        json!({"id": id, "messages": vec![messages; turns].concat(), "delays_sec": vec![wait; turns]})
    };
    bench.write(
        "in.json",
        json!([chat("quick", 1000, 0.1), chat("slow", 20, 5.0), chat("brisk", 1000, 0.1)]),
    );
    bench.replay(&server.url, "--users 3 --start-at 0%..100% --workers 1 -n 2");
    let order = |phase: &str| {
        let mut records = bench.records();
        records.retain(|own| own["phase"] == phase);
        records.sort_by_key(|own| own["client_id"].as_u64());
        Vec::from_iter(records.iter().map(|own| own["conversation_id"] == "slow"))
    };
    assert_eq!(order("warmup"), [true, false, false]);
    assert_eq!(order("measure"), [false, false]);
}
