//! The cache audit against real engines and routers. An engine takes a minute or two to start, so
//! each test asks all that it can of one.

use crate::forecast::forecast;
use crate::support::*;

pub const WRONG_TEMPLATE: &str =
    "{% for m in messages %}### {{ m.role }}: {{ m.content }}\n{% endfor %}### ";

/// Conversations of about five turns, which open with 100 shared tokens and then some of their own.
fn chats(opening_tokens: usize, answer_tokens: usize) -> Bench {
    let bench = Bench::with_model("full");
    let around =
        |mean: usize| json!({"distribution": "uniform", "min": mean / 3, "max": mean * 5 / 3});
    bench.write("in.json", json!({
        "filetype": "generate_conversations", "num_conversations": 100,
        "prompt_input": {"num_turns": around(10), "common_prefix_num_tokens": 100, "prefix_num_tokens": around(opening_tokens), "num_tokens": around(60)},
        "prompt_output": {"num_tokens": around(answer_tokens)},
    }));
    bench
}

fn finds_the_size_under_overload(program: &str, engine: &Engine) {
    let name = format!("{program}-overloaded");
    let cache = engine.audit(&chats(500, 60), &name, "-p 20 -k 26 -n 150 --reset-cache");
    let truth = true_size(program, &cache);
    assert_eq!(cache["audit"]["assumes_queue"], true);
    assert!(bounds_hold(&cache, truth), "{cache}");
    assert_near(&cache["capacity_min_tokens"], truth, 0.1);
    assert_near(&cache["capacity_max_tokens"], truth, 0.5);
}

fn gives_advice_that_finds_the_size(program: &str, engine: &Engine) {
    let bench = chats(500, 12);
    let mut flags = "-p 2 -k 2 -n 20".to_owned();
    for step in 0..4 {
        let name = format!("{program}-advice-{step}");
        let cache = engine.audit(&bench, &name, &format!("-p 2 {flags} --reset-cache"));
        let truth = true_size(program, &cache);
        assert!(bounds_hold(&cache, truth), "{cache}");
        let Some(advice) = cache["suggested_flags"].as_str() else {
            assert!(step > 0, "the first run is too small to find the size");
            return assert_near(&cache["capacity_tokens"], truth, 0.03);
        };
        flags = advice.to_owned();
    }
    panic!("three pieces of advice did not find the size");
}

fn is_audited_exactly_with_a_wrong_template(program: &str, engine: &Engine) {
    let bench = chats(200, 12);
    let flags = "-k 4 -n 24 --history dataset --reset-cache";
    engine.audit(&bench, &format!("{program}-right-template"), flags);
    let ideal = bench.column("ideal_cached_tokens");

    bench.write("model/chat_template.jinja", WRONG_TEMPLATE);
    let cache = engine.audit(&bench, &format!("{program}-wrong-template"), flags);
    assert_is_exact_by_the_servers_tokens(&bench, &cache);
    assert_eq!(bench.column("ideal_cached_tokens"), ideal);
}

fn assert_is_exact_by_the_servers_tokens(bench: &Bench, cache: &Value) {
    let audit = &cache["audit"];
    assert_eq!(json!([audit["template"], audit["approximate"]]), json!(["server", false]));
    assert!(number(&cache["hit_rate"]) > 0.3, "{cache}");
    // The first request can hit what the probe left.
    assert_eq!(bench.column("cached_tokens")[1..], bench.column("ideal_cached_tokens")[1..]);
}

#[test]
#[ignore = "needs vLLM, vllm-router and LiteLLM"]
fn vllm_alone_and_behind_routers() {
    let replicas = [8000, 8010].map(|port| Engine::start("vllm", port, "16000"));
    let [first, second] = replicas.map(Engine::ready);
    finds_the_size_under_overload("vllm", &first);
    gives_advice_that_finds_the_size("vllm", &first);
    is_audited_exactly_with_a_wrong_template("vllm", &first);

    has_the_hit_rates_that_were_forecast(&first, &second);
    has_a_row_for_each_replica_behind_vllm_router(&first, &second);
    has_an_audit_of_each_replica_behind_litellm(&first, &second);
}

fn has_the_hit_rates_that_were_forecast(first: &Engine, second: &Engine) {
    let bench = chats(500, 6);
    let load = "-p 4 -k 32 -n 300 --reset-cache";
    first.audit(&bench, "vllm-forecast", load);
    let forecast = forecast(&bench, "run --replicas 2 --route sticky,random");
    let replicas = format!("--replica-url {} --replica-url {}", first.url, second.url);
    for option in forecast["options"].as_array().unwrap() {
        let route = option["route"].as_str().unwrap();
        let flags = format!("{load} {replicas} --route {route}");
        let cache = first.audit(&bench, &format!("vllm-{route}"), &flags);
        let [predicted, measured] = [option, &cache].map(|own| number(&own["hit_rate"]));
        println!("{route}: {predicted:.3} was forecast, and {measured:.3} measured");
        assert!((predicted - measured).abs() < 0.03, "{route}: {predicted} and {measured}");
        assert_eq!(cache["counters"]["agrees_with_usage"], true);
    }
}

fn has_a_row_for_each_replica_behind_vllm_router(first: &Engine, second: &Engine) {
    let (first, second) = (&first.url, &second.url);
    let router = Engine::start("vllm-router", 8020, &format!("{first} {second}")).ready();
    let bench = chats(200, 12);
    let flags = "-p 2 -k 8 -n 80 --cache-isolation run";
    let pages = format!("--metrics-url {first}/metrics --metrics-url {second}/metrics");
    // The router's own page shows each replica's in turn.
    for (name, pages) in [("vllm-router", pages.as_str()), ("vllm-router-page", "")] {
        let cache = router.audit(&bench, name, &format!("{flags} {pages}"));
        let rows = cache["counters"]["replicas"].as_array().unwrap();
        let prompt_tokens: f64 = rows.iter().map(|row| number(&row["prompt_tokens"])).sum();
        assert_eq!((rows.len(), prompt_tokens), (2, number(&bench.summary()["tokens"]["input"])));
        assert_eq!(cache["verdicts"]["evicted"], json!(null));
    }
}

fn has_an_audit_of_each_replica_behind_litellm(first: &Engine, second: &Engine) {
    let gateway = Engine::start("litellm", 8030, &format!("{} {}", first.url, second.url)).ready();
    let flags = format!("--api-key {GATEWAY_KEY} -p 2 -k 6 -n 60");
    let cache =
        gateway.audit(&chats(200, 12), "litellm", &format!("{flags} --cache-isolation run"));
    assert_eq!(cache["routing"]["replicas"].as_array().unwrap().len(), 2);
    assert!(number(&cache["verdicts"]["other_replica"]) > 0.0);
    assert_eq!(cache["verdicts"]["evicted"], json!(null));

    // No prompt here fills a block, so none can hit.
    let bench = Bench::with_model("full");
    let chat = |number: usize| json!({"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": format!("What is {number} squared?")}]});
    bench.write("in.json", (0..60).map(chat).collect::<Value>());
    let cache = gateway.audit(&bench, "litellm-short", &format!("{flags} --limit-max-tokens 4"));
    assert_eq!(json!([cache["hit_rate"], cache["verdicts"]["evicted"]]), json!([0.0, null]));
}

#[test]
#[ignore = "needs vLLM"]
fn prompts_that_code_makes_are_audited_exactly_with_or_without_a_local_tokenizer() {
    let engine = Engine::start("vllm", 8000, "100000 --tokenizer-mode deepseek_v4").ready();
    let bench = chats(200, 12);
    for (name, model) in [("deepseek-v4", "model"), ("no-tokenizer", "smol")] {
        let flags = format!("-m {model} -k 4 -n 24 --history dataset --reset-cache");
        let cache = engine.audit(&bench, name, &flags);
        assert_is_exact_by_the_servers_tokens(&bench, &cache);
    }
}

#[test]
#[ignore = "needs SGLang"]
fn sglang() {
    let engine = Engine::start("sglang", 8000, "16000").ready();
    finds_the_size_under_overload("sglang", &engine);
    gives_advice_that_finds_the_size("sglang", &engine);
    is_audited_exactly_with_a_wrong_template("sglang", &engine);

    // SmolLM2's template has no place for tools.
    let bench = crate::real_troubles::agents();
    bench.replay(&engine.url, "--no-early-stop");
    assert_eq!(bench.summary()["requests"], json!({"sent": 12, "ok": 12, "failed": 0}));
    assert!(bench.warning("tools_ignored").is_some());
}

#[test]
#[ignore = "needs vLLM and LMCache"]
fn both_tiers_of_vllm_with_lmcache() {
    let engine = Engine::start("lmcache", 8000, "24000 0.02").ready();
    let cache = engine.audit(&chats(800, 12), "lmcache", "-p 3 -k 60 -n 400");
    assert_eq!(cache["model"]["chunk_tokens"], 256);
    // Chance decides whether enough requests fall near a tier's size to give more than its bounds.
    let [gpu, offload] = [0, 1].map(|tier| &cache["tiers"][tier]);
    assert!(bounds_hold(gpu, true_size("vllm", &cache)), "{gpu}");
    for bound in ["capacity_min_tokens", "capacity_max_tokens"] {
        assert_near(&gpu[bound], true_size("vllm", &cache), 0.2);
        assert_near(&offload[bound], 0.72 * LMCACHE_TOKENS, 0.3);
    }
}

/// The second tier has 0.02 GiB, and a token takes 256 bytes. LMCache evicts a fifth of its content
/// once it is 80% full, so it holds 64% to 80% of this.
pub const LMCACHE_TOKENS: f64 = 0.02 * (1 << 30) as f64 / 256.0;

#[test]
#[ignore = "needs vLLM"]
fn sliding_window_and_recurrent_layers_miss_for_want_of_a_checkpoint() {
    let engines = [("window", 8000), ("hybrid", 8010)]
        .map(|(model, port)| (model, Engine::start(model, port, "")));
    for (model, engine) in engines {
        let bench = Bench::with_model(model);
        bench.write("in.json", json!({
            "filetype": "generate_conversations", "num_conversations": 30,
            "prompt_input": {"num_turns": 4, "shared_documents": {"count": 8, "num_tokens": 1200, "skew": 0}, "prefix_num_tokens": 600, "num_tokens": 50},
            "prompt_output": {"num_tokens": 10},
        }));
        let cache = engine.ready().audit(&bench, model, "-p 2 -k 8 --no-early-stop");
        assert_misses_lack_a_checkpoint(&cache);
    }
}

pub fn assert_misses_lack_a_checkpoint(cache: &Value) {
    let verdicts = &cache["verdicts"];
    assert!(number(&verdicts["no_checkpoint"]) >= 5.0, "{verdicts}");
    assert_eq!(
        json!([verdicts["evicted"], verdicts["unknown"], cache["capacity_max_tokens"]]),
        json!([null, null, null])
    );
}

#[test]
#[ignore = "needs Dynamo"]
fn dynamo_names_its_workers() {
    let engine = Engine::start("dynamo", 8000, "").ready();
    let bench = chats(200, 12);
    bench.replay(&engine.url, "--served-model-name ./full -p 8 -n 40");
    let summary = bench.summary();
    assert_eq!(summary["server"]["engine"], "dynamo");
    assert_eq!(summary["cache"]["routing"]["replicas"].as_array().unwrap().len(), 2);
}
