//! The cache audit on runs that `real_engines.rs` made against real engines.

use crate::real_engines::{LMCACHE_TOKENS, assert_misses_lack_a_checkpoint};
use crate::support::*;

fn assert_lmcache_tiers(cache: &Value) {
    let [gpu, offload] = [0, 1].map(|tier| &cache["tiers"][tier]);
    assert_near(&gpu["capacity_tokens"], true_size("vllm", cache), 0.05);
    let share_used = number(&offload["capacity_tokens"]) / LMCACHE_TOKENS;
    assert!((0.64..=0.8).contains(&share_used), "{offload}");
    assert_eq!(cache["model"]["chunk_tokens"], 256);
}

/// Has `report` audit a copy of the folder afresh.
fn reported(name: &str) -> (Bench, Value) {
    let bench = Bench::new();
    let mut copy = bench.shell("cp -r \"$RECORDED\" run");
    copy.env("RECORDED", format!("{}/tests/runs/{name}", env!("CARGO_MANIFEST_DIR")));
    Running::start(copy).wait().expect_code(0);
    bench.convbench("report run").expect_code(0);
    let cache = bench.summary()["cache"].take();
    (bench, cache)
}

#[test]
fn the_size_of_an_overloaded_engine_is_found() {
    for (engine, kind, least_explained) in
        [("vllm", "block_pool", 0.98), ("sglang", "radix_tree", 0.93)]
    {
        let (_, cache) = reported(&format!("{engine}-overloaded"));
        let truth = true_size(engine, &cache);
        assert_near(&cache["capacity_tokens"], truth, 0.03);
        assert!(bounds_hold(&cache, truth), "{cache}");
        assert!(number(&cache["explained_share"]) >= least_explained, "{cache}");
        assert_eq!(cache["model"]["kind"], kind);
    }
}

#[test]
fn the_fit_does_not_use_the_size_that_the_server_states() {
    let (bench, told) = reported("vllm-overloaded");
    let mut run = bench.json("run/run.json");
    run["server"]["cache"]["capacity_tokens"] = json!(999_000);
    bench.write("run/run.json", run);
    bench.convbench("report run").expect_code(0);
    let misled = &bench.summary()["cache"];
    assert_eq!(misled["stated_capacity_tokens"], 999_000);
    for field in ["capacity_tokens", "capacity_min_tokens", "capacity_max_tokens"] {
        assert_eq!(misled[field], told[field]);
    }
}

/// Six requests of this run missed a chunk that an answer had completed, and LMCache never stored.
#[test]
fn chunks_that_lmcache_never_stored_do_not_hide_its_size() {
    let (_, cache) = reported("lmcache-holes");
    assert_lmcache_tiers(&cache);
    assert_eq!(cache["verdicts"]["unknown"], Value::Null);
}

#[test]
fn both_tiers_of_lmcache_are_found_and_a_whole_reload_is_a_hit() {
    let (bench, cache) = reported("lmcache");
    assert_lmcache_tiers(&cache);

    // A request that was far beyond the GPU's reach got every chunk of its earlier prompt.
    let is_whole_reload = |record: &Value| {
        let [cached, ideal] =
            ["cached_tokens", "ideal_cached_tokens"].map(|name| number(&record[name]));
        record["reuse_distance_tokens"].as_u64() > Some(30_000)
            && cached > 0.0
            && ideal - cached < 256.0
    };
    let reloads: Vec<Value> = bench.records().into_iter().filter(is_whole_reload).collect();
    assert!(reloads.len() > 50, "{}", reloads.len());
    for record in reloads {
        assert_eq!(record["cache_verdict"], "hit", "{record}");
    }
}

#[test]
fn a_cache_that_never_filled_evicted_nothing() {
    for model in ["window", "hybrid"] {
        let (_, cache) = reported(model);
        assert_misses_lack_a_checkpoint(&cache);
    }
    let (_, cache) = reported("litellm-short");
    assert_eq!(json!([cache["hit_rate"], cache["verdicts"]["evicted"]]), json!([0.0, null]));
}

#[test]
fn a_routers_page_gives_a_row_for_each_replica() {
    let (bench, cache) = reported("vllm-router-page");
    let rows = cache["counters"]["replicas"].as_array().unwrap();
    let prompt_tokens: f64 = rows.iter().map(|row| number(&row["prompt_tokens"])).sum();
    assert_eq!((rows.len(), prompt_tokens), (2, number(&bench.summary()["tokens"]["input"])));
    assert_eq!(json!([cache["model"], cache["verdicts"]["evicted"]]), json!([null, null]));
}

#[test]
fn the_parts_of_the_token_account_add_up_to_the_input() {
    let runs = [
        ("hybrid", "checkpoint"),
        ("litellm-short", "router"),
        ("lmcache", "capacity"),
        ("sglang-overloaded", "capacity"),
        ("vllm-router-page", "unknown"),
    ];
    for (name, cause) in runs {
        let (bench, _) = reported(name);
        let summary = bench.summary();
        let mut account = summary["cache"]["token_account"].as_object().unwrap().clone();
        assert_eq!(account.remove("input").unwrap(), summary["tokens"]["input"], "{name}");
        let total: u64 = account.values().filter_map(Value::as_u64).sum();
        assert_eq!(summary["tokens"]["input"], total, "{name}");
        assert!(number(&account[cause]) > 0.0, "{name}: {account:?}");
        // These folders are from before the audit counted what is sent again.
        assert_eq!(account["application"], Value::Null);
    }
}
