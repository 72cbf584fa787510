//! `convbench forecast`, against really running each set-up on the simulator.

use crate::replicas::replicas;
use crate::support::*;

const LOAD: &str = "-p 1 -k 40 -n 600 --conversation-sampling random --workers 1";

pub fn forecast(bench: &Bench, flags: &str) -> Value {
    serde_json::from_str(
        &bench.convbench(&format!("forecast --json {flags}")).expect_code(0).stdout,
    )
    .unwrap()
}

fn hit_rates(forecast: &Value) -> Vec<f64> {
    forecast["options"].as_array().unwrap().iter().map(|own| number(&own["hit_rate"])).collect()
}

fn run_on(bench: &Bench, simulator_flags: &str) -> f64 {
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} {simulator_flags}"));
    bench.replay(&url, LOAD);
    number(&bench.summary()["cache"]["hit_rate"])
}

#[track_caller]
fn assert_holds(forecast: &Value, measured: f64) {
    let [predicted] = hit_rates(forecast)[..] else { panic!("{forecast:#}") };
    assert!((predicted - measured).abs() < 0.03, "{measured} and {forecast:#}");
}

#[test]
fn one_run_forecasts_other_sizes_tiers_and_routes() {
    let bench = Bench::with_chats(200, 300);
    let measured = run_on(&bench, "--cache-tokens 10k");
    std::fs::rename(bench.path("run"), bench.path("base")).unwrap();
    let usual = forecast(&bench, "base");
    assert_near(&usual["baseline"]["hit_rate"], measured, 0.01);
    assert_has(
        &bench.convbench("forecast base").stdout,
        "The change worth most is an offload tier",
    );

    for flags in
        ["--cache-tokens 5k", "--cache-tokens 20k", "--cache-tokens 10k --offload-tokens 30k"]
    {
        assert_holds(&forecast(&bench, &format!("base {flags}")), run_on(&bench, flags));
    }
    // This run has the second tier, so the forecast can take it away again.
    assert_holds(&forecast(&bench, "run --offload-tokens 0"), measured);

    let (_simulators, urls, flags) = replicas(&bench, &["10k", "10k"]);
    for route in ["sticky", "round_robin", "random"] {
        bench.replay(&urls[0], &format!("{flags} --route {route} {LOAD} --reset-cache"));
        let routed = number(&bench.summary()["cache"]["hit_rate"]);
        assert_holds(&forecast(&bench, &format!("base --replicas 2 --route {route}")), routed);
    }
    assert_holds(&forecast(&bench, "run --replicas 1"), measured);
}

#[test]
fn a_run_that_no_model_explains_gets_no_forecast() {
    let bench = Bench::with_chats(60, 300);
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} --cache-tokens 10k --replicas 3"));
    bench.replay(&url, "-k 10");
    let refused = bench.convbench("forecast run").expect_code(1);
    assert_has(&refused.stderr, "no one model explains the run");
    assert_eq!(refused.stdout, "");

    bench.replay(&Mock::healthy().url, "-n 10");
    assert_has(&bench.convbench("forecast run").expect_code(1).stderr, "25.0% was measured");
}

#[test]
fn a_trace_is_forecast_at_its_recorded_times() {
    let bench = Bench::new();
    // Two prompts of four blocks take turns. They come back after 10 s, and then after 100 s.
    let request = |(seconds, first): (u64, u64)| {
        let blocks = Vec::from_iter(first..first + 4);
        json!({"timestamp": 1000 * seconds, "input_length": 2048, "output_length": 1, "hash_ids": blocks}).to_string()
    };
    let requests = [(0, 0), (1, 10), (10, 0), (11, 10), (110, 0), (111, 10)];
    bench.write("trace.jsonl", requests.map(request).join("\n"));
    let hits = |flags: &str| {
        let rates = hit_rates(&forecast(&bench, &format!("-i trace.jsonl {flags}")));
        Vec::from_iter(rates.into_iter().map(|rate| (rate * 12.0).round()))
    };
    assert_eq!(hits("--ttl 5s,30s,5m"), [0.0, 4.0, 8.0]);
    assert_eq!(hits("--cache-tokens 2048,3072,4096"), [0.0, 4.0, 8.0]);
    assert_eq!(hits("--cache-tokens 2048 --replicas 2,3 --route round_robin"), [8.0, 0.0]);
    assert_eq!(hits("--cache-tokens 4096 --warmup-percentages 50%"), [12.0]);
    assert_has(
        &bench.convbench("forecast -i trace.jsonl -k 2 --ttl 5s").expect_code(2).stderr,
        "times",
    );
}

#[test]
fn an_evicted_answer_is_not_taken_for_one_that_the_server_never_keeps() {
    let bench = Bench::new();
    let config = json!({
        "filetype": "generate_conversations", "num_conversations": 3,
        "prompt_input": {"num_turns": 6, "common_prefix_num_tokens": 103, "num_tokens": 83},
        "prompt_output": {"num_tokens": 101},
    });
    bench.write("in.json", config);
    let measured = |cache_tokens: u32| {
        let flags = format!("{INSTANT} --block-size 10 --cache-tokens {cache_tokens}");
        let (_simulator, url) = bench.simulator(&flags);
        bench.replay(&url, "-p 1 -k 3 --no-early-stop");
        number(&bench.summary()["cache"]["hit_rate"])
    };
    let with_room = measured(2000);
    let as_run = measured(1000);
    let forecast = bench.convbench("forecast run --cache-tokens 2000 --json").expect_code(0);
    let forecast: Value = serde_json::from_str(&forecast.stdout).unwrap();
    assert_near(&forecast["baseline"]["hit_rate"], as_run, 0.01);
    assert_near(&forecast["options"][0]["hit_rate"], with_room, 0.01);
}
