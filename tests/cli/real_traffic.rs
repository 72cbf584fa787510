//! Recording, replaying and the Responses API, on real vLLM.

use crate::diagnose::{USUAL_FAULTS, diagnose};
use crate::real_troubles::{TOOLS_TEMPLATE, agents, with_tools_template};
use crate::record::stop;
use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
#[ignore = "needs vLLM"]
fn vllm_gives_a_recording_and_its_trace_the_same_hits_and_keeps_a_chain() {
    let flags = format!(
        "300000 --api-key {GATEWAY_KEY} --chat-template {TOOLS_TEMPLATE} --enable-auto-tool-choice \
         --tool-call-parser hermes"
    );
    let engine = Engine::start("vllm", 8000, &flags).ready();
    replays_have_the_recordings_hit_rate(&engine);
    a_fixed_log_hits_what_was_predicted(&engine);
    takes_every_kind_of_file(&engine);
    a_chain_has_the_prompts_of_whole_requests(&engine);
}

fn replay(bench: &Bench, engine: &Engine, flags: &str) {
    let common =
        format!("--served-model-name smol --api-key {GATEWAY_KEY} --reset-cache --no-early-stop");
    bench.replay(&engine.url, &format!("{common} {flags}"));
    assert_eq!(bench.summary()["requests"]["failed"], 0, "{flags}");
}

fn replays_have_the_recordings_hit_rate(engine: &Engine) {
    let bench = with_tools_template(Bench::with_model("full"));
    let (proxy, url) = bench.recorder(&engine.url, "");
    let python = installed("vllm/bin/python");
    let line =
        format!("'{python}' '{ROOT}/tests/python/recorded_application.py' {url} {GATEWAY_KEY}");
    let recorded: f64 =
        Running::start(bench.shell(&line)).wait().expect_code(0).stdout.trim().parse().unwrap();
    assert_has(&stop(proxy).expect_code(0).stderr, "Saved 48 requests");
    bench.convbench("convert log.jsonl trace.jsonl --to trace -m ./model").expect_code(0);
    assert!(
        !bench.read("log.jsonl").contains(GATEWAY_KEY)
            && !bench.read("trace.jsonl").contains("planted")
    );

    for input in ["log.jsonl", "trace.jsonl"] {
        replay(&bench, engine, &format!("-i {input} --strict"));
        let summary = bench.summary();
        let replayed = number(&summary["cache"]["hit_rate"]);
        println!("{input}: {replayed:.4} of the tokens hit, and {recorded:.4} in the recording");
        assert_eq!([&summary["input"]["conversations"], &summary["requests"]["ok"]], [8, 48]);
        assert!((replayed - recorded).abs() < 0.01, "{input}: {replayed} and {recorded}");
    }
}

fn a_fixed_log_hits_what_was_predicted(engine: &Engine) {
    let bench = with_tools_template(Bench::with_model("full"));
    bench.write("log.jsonl", Application::log(3, &USUAL_FAULTS, 4));
    let flags = "-i log.jsonl -m ./model --cache-block-size 32 --write-fixed fixed.jsonl";
    let predicted = number(&diagnose(&bench, flags)["fixed"]["replay_hit_rate"]);
    replay(&bench, engine, "-i fixed.jsonl -p 1 --limit-max-tokens 4");
    let measured = number(&bench.summary()["cache"]["hit_rate"]);
    assert!(predicted > 0.8 && (predicted - measured).abs() < 0.02, "{predicted} and {measured}");
}

fn takes_every_kind_of_file(engine: &Engine) {
    let bench = with_tools_template(Bench::with_model("full"));
    for name in [
        "anthropic.json",
        "function-call.jsonl",
        "object-arguments.json",
        "tool-call.json",
        "value-parts.jsonl",
    ] {
        for api in ["chat", "anthropic", "responses"] {
            replay(&bench, engine, &format!("-i {ROOT}/tests/cases/{name} --api {api}"));
        }
    }
}

fn a_chain_has_the_prompts_of_whole_requests(engine: &Engine) {
    let bench = with_tools_template(agents());
    replay(&bench, engine, "--api responses");
    bench.assert_is_untroubled("tools through the Responses API");

    let prompts = |flags: &str| {
        replay(&bench, engine, &format!("-i small-chat -n 12 --system-prompt 'Be brief.' {flags}"));
        assert_eq!(bench.warning("chain_broken"), None);
        assert_eq!(bench.column("output_num_tokens"), bench.column("requested_max_tokens"));
        bench.column("input_num_tokens")
    };
    assert_eq!(prompts("--api responses"), prompts("--api responses --chain-responses"));
    assert_eq!(bench.column("chained").iter().filter(|chained| **chained == true).count(), 10);
}
