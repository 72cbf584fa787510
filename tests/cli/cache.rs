//! The cache audit against the simulator, whose cache is known and shares no code with it.

use crate::support::*;

const SPREAD: &str = "-p 3 -k 12 --conversation-sampling random --no-early-stop";

fn cache_of(bench: &Bench, simulator: &str, flags: &str) -> Value {
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} {simulator}"));
    bench.replay(&url, flags);
    bench.summary()["cache"].take()
}

fn predicted(cache: &Value, size: f64) -> f64 {
    let at_size = cache["curve"]
        .as_array()
        .unwrap()
        .iter()
        .find(|point| point["capacity_tokens"].as_f64() == Some(size));
    number(&at_size.unwrap()["hit_rate"])
}

#[test]
fn with_room_for_all_the_ideal_is_what_the_server_reports() {
    let bench = Bench::with_chats(4, 100);
    let template = "{{ bos_token }}{% for m in messages %}waa {{ m.role }} {{ m.content }} wab {% endfor %}waa assistant ";
    let cases = [
        (false, 1, ""),
        (false, 16, "--api anthropic"),
        (true, 1, "--no-stream"),
        (true, 4, "--api completions"),
        (true, 1, "--history dataset --warmup-step"),
    ];
    for (has_template, block, flags) in cases {
        if has_template {
            bench.write("model/chat_template.jinja", template);
        }
        let cache = cache_of(
            &bench,
            &format!("--block-size {block}"),
            &format!("-k 4 --no-early-stop {flags}"),
        );
        assert_eq!(
            bench.column("ideal_cached_tokens")[1..],
            bench.column("cached_tokens")[1..],
            "{flags}"
        );
        assert_eq!(bench.column("cache_verdict")[..2], ["nothing_to_reuse", "hit"]);
        let audit = &cache["audit"];
        assert_eq!(
            json!([audit["template"], audit["block_size"], audit["approximate"]]),
            json!([if has_template { "model" } else { "assumed" }, block, false])
        );
        assert_eq!(
            json!([
                cache["capacity_tokens"],
                cache["basis"]["capacity_tokens"],
                cache["counters"]["agrees_with_usage"]
            ]),
            json!([null, "unknown", true])
        );
        assert_eq!(cache["forfeited"][0]["cause"] == "recorded_answer", flags.contains("dataset"));
    }
}

#[test]
fn one_run_finds_the_capacity_and_the_hit_rate_of_twice_that() {
    // With one client the seed fixes the order, and so how many requests come near the cache's edge.
    let flags = "-p 1 -k 12 --conversation-sampling random --no-early-stop";
    for (capacity, size) in [(2000, 150), (20_000, 1500), (200_000, 15_000)] {
        let bench = Bench::with_chats(24, size);
        let cache = cache_of(&bench, &format!("--cache-tokens {capacity}"), flags);
        assert_near(&cache["capacity_tokens"], capacity.into(), 0.05);
        let twice = cache_of(&bench, &format!("--cache-tokens {}", 2 * capacity), flags);
        let error =
            predicted(&cache, 2.0 * number(&cache["capacity_tokens"])) - number(&twice["hit_rate"]);
        assert!(
            error.abs() < 0.02 && number(&twice["hit_rate"]) > number(&cache["hit_rate"]) + 0.05,
            "{error} at {capacity}"
        );
    }
}

#[test]
fn following_the_advice_of_a_run_finds_the_capacity() {
    let cases = [
        (40_000, "-p 2 -k 2", "--repeat"),
        (40_000, "-p 2 -k 2 --duration 1s", "--duration"),
        (1200, "-p 24 -k 24 --no-early-stop", "-p 1"),
    ];
    for (capacity, first, needed) in cases {
        let bench = Bench::with_chats(24, 150);
        let simulator = format!("--cache-tokens {capacity} --slots 1 --token-gap-ms 2");
        let cache = cache_of(&bench, &simulator, first);
        let advice = cache["suggested_flags"].as_str().unwrap_or_else(|| panic!("{cache}"));
        assert_has(advice, needed);
        let found = cache_of(&bench, &simulator, &format!("{first} {advice}"));
        assert_near(&found["capacity_tokens"], capacity.into(), 0.2);
    }
}

#[test]
fn large_blocks_that_the_server_does_not_state_leave_the_capacity_right() {
    let bench = Bench::with_chats(40, 900);
    let cache = cache_of(
        &bench,
        "--cache-tokens 12800 --block-size 256",
        &format!("{SPREAD} --metrics-url ''"),
    );
    assert_near(&cache["capacity_tokens"], 12_800.0, 0.02);
    assert!(
        cache["audit"]["block_size"] == 1 && number(&cache["missed_tokens"]["rounding"]) > 10_000.0
    );
}

#[test]
fn both_tiers_are_found_from_usage_or_from_counters() {
    let bench = Bench::with_chats(60, 300);
    bench.write("model/config.json", json!({"num_hidden_layers": 10, "num_attention_heads": 5, "head_dim": 50, "dtype": "float16"}));
    for (source, flags) in
        [("usage", ""), ("counters", r#"--extra-args '{"return_cached_tokens_details": null}'"#)]
    {
        let cache = cache_of(
            &bench,
            "--cache-tokens 2400 --offload-tokens 5600",
            &format!("{SPREAD} {flags}"),
        );
        let tiers = &cache["tiers"];
        assert_eq!(
            json!([cache["tiers_from"], tiers[0]["name"], tiers[1]["basis"]["share_of_hits"]]),
            json!([source, "gpu", "measured"])
        );
        assert_near(&tiers[0]["capacity_tokens"], 2400.0, 0.1);
        assert_near(&tiers[1]["capacity_tokens"], 5600.0, 0.1);
        assert_near(&tiers[1]["capacity_gb"], 0.056, 0.1);
        assert_near(
            &json!(number(&tiers[0]["share_of_hits"]) + number(&tiers[1]["share_of_hits"])),
            1.0,
            1e-9,
        );
    }
}

#[test]
fn requests_that_wait_for_room_leave_the_size_right() {
    let bench = Bench::with_chats(60, 400);
    let flags = "-p 16 -k 20 --conversation-sampling random --no-early-stop";
    let cache = cache_of(&bench, "--cache-tokens 8000 --token-gap-ms 20", flags);
    assert!(bench.column("server_queue_ms").iter().any(|wait| number(wait) > 20.0));
    assert!(bounds_hold(&cache, 8000.0), "{cache}");
    assert_near(&cache["capacity_min_tokens"], 8000.0, 0.05);
    assert_near(&cache["capacity_max_tokens"], 8000.0, 0.25);
    // A busy machine blurs the order of admissions, and the audit then gives only the bounds.
    if !cache["capacity_tokens"].is_null() {
        assert_near(&cache["capacity_tokens"], 8000.0, 0.03);
    }
    assert_eq!(cache["stated_capacity_tokens"], 8000);
}

#[test]
fn a_tier_of_chunks_is_told_from_the_gpu_by_the_hits_alone() {
    let bench = Bench::with_chats(80, 600);
    let simulator = "--cache-tokens 4000 --offload-tokens 10240 --offload-chunk-size 128";
    let untold = r#"--extra-args '{"return_cached_tokens_details": null}'"#;
    let cache = cache_of(&bench, simulator, &format!("{SPREAD} -k 16 {untold}"));
    assert_eq!(
        json!([cache["tiers_from"], cache["model"]["chunk_tokens"]]),
        json!(["chunks", 128])
    );
    let gpu = &cache["tiers"][0];
    assert!(bounds_hold(gpu, 4000.0) && number(&gpu["capacity_max_tokens"]) < 6000.0, "{gpu}");
    assert_near(&cache["tiers"][1]["capacity_tokens"], 10_240.0, 0.05);
}

#[test]
fn the_second_user_of_a_document_has_no_checkpoint() {
    let bench = Bench::new();
    bench.write("in.json", json!({
        "filetype": "generate_conversations", "num_conversations": 60,
        "prompt_input": {"num_turns": 4, "shared_documents": {"count": 5, "num_tokens": 300, "skew": 0}, "prefix_num_tokens": 60, "num_tokens": 20},
        "prompt_output": {"num_tokens": 6},
    }));
    let cache = cache_of(&bench, "--checkpoints", "-k 8 --no-early-stop");
    assert_eq!(
        json!([
            cache["verdicts"]["no_checkpoint"],
            cache["verdicts"]["evicted"],
            cache["explained_share"]
        ]),
        json!([5, null, 1.0])
    );
}

#[test]
fn a_router_that_names_no_replica_gives_neither_a_size_nor_evictions() {
    let bench = Bench::with_chats(40, 200);
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} --replicas 3 --router random"));
    let ended = bench.replay(&url, SPREAD);
    let cache = &bench.summary()["cache"];
    assert_eq!(
        json!([cache["capacity_max_tokens"], cache["verdicts"]["evicted"], cache["model"]]),
        json!([null, null, null])
    );
    assert_has(&ended.stdout, "no model of a cache explains");
}

#[test]
fn a_move_to_another_replica_is_told_from_an_eviction() {
    let bench = Bench::with_chats(20, 200);
    let flags = "-k 4 --no-early-stop --send-conversation-id --replica-header X-Replica";
    let sticky = cache_of(&bench, "--replicas 3", flags);
    assert_eq!(
        json!([sticky["routing"]["stickiness"], sticky["routing"]["hit_rate_after_move"]]),
        json!([1.0, null])
    );

    let moving = cache_of(&bench, "--replicas 3 --router round_robin", flags);
    let routing = &moving["routing"];
    assert_eq!(
        json!([routing["stickiness"], routing["imbalance"], moving["missed_tokens"]["evicted"]]),
        json!([0.0, 27.0 * 3.0 / 80.0, 0])
    );
    assert!(
        number(&routing["hit_rate_after_move"]) < 0.5
            && number(&moving["verdicts"]["other_replica"]) > 50.0
    );

    cache_of(&bench, "", "-n 2 --replica-header X-Other");
    assert_has(&bench.warning("replicas_unknown").unwrap(), "X-Other was in no reply");
}

#[test]
fn the_audit_is_rebuilt_from_the_folder_and_says_when_it_is_approximate() {
    let (bench, mock) = (Bench::with_turns(&[3]), Mock::healthy());
    assert_has(&bench.replay(&mock.url, "").stdout, "approximate");
    let summary = bench.summary();
    assert_eq!(summary["cache"]["audit"]["approximate"], true);
    std::fs::remove_dir_all(bench.path("model")).unwrap();
    bench.convbench("report run").expect_code(0);
    assert_eq!(bench.summary(), summary);

    let mut prefixes = bench.json("run/prefixes.json");
    prefixes["nodes"][1][0] = json!(1);
    bench.write("run/prefixes.json", prefixes);
    assert_has(&bench.convbench("report run").expect_code(2).stderr, "prefixes.json is damaged");
}

#[test]
fn inspect_predicts_a_run_without_a_server() {
    let bench = Bench::with_chats(24, 300);
    let flags = "-k 12 --conversation-sampling random --cache-block-size 16 --cache-sizes 4k";
    let run = cache_of(&bench, "--cache-tokens 4000", &format!("{flags} --no-early-stop"));
    let inspected =
        bench.convbench(&format!("inspect -i in.json -m model {flags} --json")).expect_code(0);
    let cache = serde_json::from_str::<Value>(&inspected.stdout).unwrap()["cache"].take();
    assert_eq!(
        json!([cache["ideal_hit_rate"], predicted(&cache, 4000.0), cache["hit_rate"]]),
        json!([run["ideal_hit_rate"], run["hit_rate"], null])
    );
}

#[test]
fn a_trace_is_audited_on_its_own_blocks() {
    let bench = Bench::new();
    let rows = [(600, vec![1, 2]), (512, vec![3]), (600, vec![1, 2]), (1100, vec![1, 4, 5])];
    bench.write(
        "in.json",
        rows.map(|(length, ids)| {
            json!({"input_length": length, "output_length": 4, "hash_ids": ids}).to_string()
        })
        .join("\n"),
    );
    let inspected =
        bench.convbench("inspect -i in.json --cache-sizes 1024,1536 --json").expect_code(0);
    let cache = serde_json::from_str::<Value>(&inspected.stdout).unwrap()["cache"].take();
    // A block that is partly filled takes the room of a whole one.
    assert_eq!(
        [1024.0, 1536.0].map(|size| predicted(&cache, size)),
        [1024.0 / 2812.0, 1111.0 / 2812.0]
    );

    cache_of(&bench, "", "--no-early-stop --cache-isolation run");
    assert_eq!(bench.column("ideal_cached_tokens"), [0, 0, 608, 512]);
    assert_eq!(bench.column("cached_tokens"), [0, 0, 608, 512]);
}
