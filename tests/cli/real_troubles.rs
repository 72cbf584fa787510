//! Real engines with too short a context, a key, tools, a stall and a restart.

use nix::sys::signal::Signal;

use crate::outages::{interruption, wait_for_records};
use crate::support::*;
use crate::vendors::agent_conversation;

pub const TOOLS_TEMPLATE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/engines/tools.jinja");

fn start_vllm() -> Engine {
    let flags =
        format!("--max-model-len 2048 --api-key {GATEWAY_KEY} --chat-template {TOOLS_TEMPLATE}");
    Engine::start("vllm", 8000, &format!("100000 {flags}"))
}

pub fn with_tools_template(bench: Bench) -> Bench {
    std::fs::copy(TOOLS_TEMPLATE, bench.path("model/chat_template.jinja")).unwrap();
    bench
}

/// About half of these chats outgrow 2,048 tokens.
fn long_chats() -> Bench {
    let bench = with_tools_template(Bench::with_model("full"));
    let uniform =
        |min: usize, max: usize| json!({"distribution": "uniform", "min": min, "max": max});
    bench.write(
        "in.json",
        json!({
            "filetype": "generate_conversations", "num_conversations": 40,
            "prompt_input": {"num_turns": uniform(2, 16), "num_tokens": uniform(50, 800)},
            "prompt_output": {"num_tokens": uniform(10, 100)},
        }),
    );
    bench
}

pub fn agents() -> Bench {
    let bench = Bench::with_model("full");
    bench.write(
        "in.json",
        ["a", "b", "c", "d"].map(agent_conversation).into_iter().collect::<Value>(),
    );
    bench
}

#[test]
#[ignore = "needs vLLM"]
fn vllm_with_a_short_context_a_key_and_an_unsteady_life() {
    let engine = start_vllm().ready();
    is_warned_of_and_fitted_to(&engine);
    takes_tools_through_chat_and_anthropics_api(&engine);
    is_seen_to_stall(&engine);
    is_seen_to_restart(engine);
}

fn is_warned_of_and_fitted_to(engine: &Engine) {
    let bench = long_chats();
    let flags = format!("--api-key {GATEWAY_KEY} -p 12 --no-early-stop");
    bench.replay(&engine.url, &flags);
    let warning = bench.warning("context_exceeded").unwrap();
    let foretold = warning.split(' ').nth(1).unwrap().parse().unwrap();
    let failures = bench.summary()["failures"].take();
    assert_eq!(json!([failures[0]["cause"], failures[1]]), json!(["context", null]));
    assert_near(&bench.summary()["requests"]["failed"], foretold, 0.1);

    for mode in ["cut", "skip", "window"] {
        engine.audit(
            &bench,
            &format!("fit-{mode}"),
            &format!("{flags} --fit-context {mode} --cache-isolation run"),
        );
    }
}

fn takes_tools_through_chat_and_anthropics_api(engine: &Engine) {
    for api in ["chat", "anthropic"] {
        let bench = with_tools_template(agents());
        engine.audit(
            &bench,
            &format!("agents-{api}"),
            &format!("--api {api} --api-key {GATEWAY_KEY} --no-early-stop"),
        );
        assert_eq!(bench.summary()["requests"]["ok"], 12);
        // The tools alone are more than this.
        assert!(number(&bench.column("input_num_tokens")[0]) > 80.0);
    }
}

fn start_steady_load(bench: &Bench, engine: &Engine) -> Running {
    let flags = "-p 4 -k 12 -n 60 --fit-context cut --cache-isolation run --ready-timeout 4m";
    let run = bench.start(&engine.url, &format!("--api-key {GATEWAY_KEY} {flags}"));
    wait_for_records(bench, 25);
    run
}

fn is_seen_to_stall(engine: &Engine) {
    let bench = long_chats();
    let run = start_steady_load(&bench, engine);
    engine.signal(Signal::SIGSTOP);
    sleep_ms(6000);
    engine.signal(Signal::SIGCONT);
    run.wait().expect_code(0);
    let (kind, seconds) = interruption(&bench);
    assert!(kind == "stalled" && seconds > 5.5, "{kind} for {seconds}");
    assert_eq!(bench.summary()["requests"]["failed"], 0);
}

fn is_seen_to_restart(engine: Engine) {
    let bench = long_chats();
    let run = start_steady_load(&bench, &engine);
    drop(engine);
    let _engine = start_vllm();
    run.wait().expect_code(0);
    let summary = bench.summary();
    assert_eq!(interruption(&bench).0, "restarted");
    // Only requests that had left are lost. A dying server closes its sockets one by one, so each of
    // the four clients may get a second request into the one that still listens.
    let has_left_in_vain =
        |record: &&Value| record["outcome"] != "ok" && record["start_time_ms"].is_number();
    let num_lost = bench.records().iter().filter(has_left_in_vain).count();
    let abandoned = number(&summary["ending"]["conversations_abandoned"]) as usize;
    assert!(abandoned <= num_lost.min(8), "{abandoned} after {}", summary["failures"]);
    let verdicts = &summary["cache"]["verdicts"];
    assert!(verdicts["restarted"].is_number() && verdicts["evicted"].is_null(), "{verdicts}");
}
