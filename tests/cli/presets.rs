//! The loads and the rules of `--preset`.

use crate::agents::{agent_trace, assert_audit_is_exact};
use crate::support::*;

fn broken_rules(bench: &Bench) -> Value {
    bench.summary()["preset"]["broken_rules"].take()
}

/// With `in.json` holding two logged agents that have one system prompt.
fn logged_agents() -> Bench {
    let mut rows = Vec::new();
    for id in ["a", "b"] {
        let row = |role, content| json!({"conversation_id": id, "role": role, "content": content, "system": "be careful", "delay_seconds": 0.02});
        rows.extend([row("user", "task"), row("assistant", "recorded"), row("user", "more")]);
        rows[1]["reasoning_content"] = json!("thought");
    }
    let bench = Bench::new();
    bench.write("in.json", json!(rows));
    bench
}

#[test]
fn mlperf_sends_natural_lengths_recorded_history_and_two_salts() {
    let (bench, server) = (logged_agents(), Mock::healthy());
    let ended = bench.replay(&server.url, "--preset mlperf-agentic-1");
    assert_has(&ended.stdout, "compatible with mlperf-agentic-1, and not an official result");
    let sent = server.requests();
    let mut fields = sent[1].body.as_object().unwrap().clone();
    fields.retain(|name, _| {
        !["model", "messages", "stream", "stream_options"].contains(&name.as_str())
    });
    assert_eq!(json!(fields), json!({"max_tokens": 8192, "temperature": 1.0}));
    assert_eq!(sent[1].headers["x-session-id"], "a");
    assert_eq!(
        sent[1].body["messages"][2],
        json!({"role": "assistant", "content": "recorded", "reasoning_content": "thought"})
    );
    let [first, second] = [&sent[0], &sent[2]].map(Request::contents);
    assert!(first[0] == second[0] && first[0].ends_with(" be careful"));
    assert!(
        first[1] != second[1] && first[1].ends_with(" task") && sent[1].contents()[1] == first[1]
    );
}

#[test]
fn a_flag_that_breaks_a_rule_is_obeyed_and_reported_before_and_after_the_run() {
    let (bench, server) = (logged_agents(), Mock::healthy());
    let flags =
        "--preset mlperf-agentic-1 --history live --request-seed 1 --top-p 0.95 --temperature 0";
    let ended = bench.replay(&server.url, flags);
    assert_eq!(
        broken_rules(&bench),
        json!([
            "--request-seed is not allowed",
            "--temperature must be 1.0",
            "--history must be dataset"
        ])
    );
    assert_has(&ended.stdout, "NOT compatible");
    assert_eq!(server.requests()[0].body["seed"], 1);
    assert_has(
        &bench.convbench(&format!("-i in.json {flags} --dry-run")).stderr,
        "--history must be dataset",
    );
    assert_has(
        &bench.convbench("-i in.json --preset agentx-1.0 --dry-run").stderr,
        "the format weka",
    );
}

#[test]
fn agentx_marks_each_play_after_its_system_prompt() {
    let bench = Bench::new();
    bench.write("in.json", agent_trace("w"));
    let (_simulator, url) = bench.simulator(INSTANT);
    let plan = bench.convbench("-i in.json --preset agentx-1.0 --dry-run").expect_code(0);
    assert_eq!(plan.stderr, "");
    for setting in ["duration=3600", "start_at=25%..75%", "idle_cap=300", "ignore_eos=true"] {
        assert_has(&plan.stdout, setting);
    }

    bench.replay(&url, "--preset agentx-1.0 --think-time 0 -n 30");
    assert_audit_is_exact(&bench);
    let records = bench.records();
    // All but the last of a short conversation's requests are among the ten that fill the cache.
    assert_eq!(
        bench.summary()["ending"]["turns_skipped"].as_u64().unwrap()
            + bench.summary()["warmup"]["requests"]["ok"].as_u64().unwrap(),
        10
    );
    let replay = records.iter().find(|own| own["conversation_id"] == "w@3").unwrap();
    assert_eq!(
        json!([replay["cached_tokens"], replay["requested_min_tokens"]]),
        json!([128, null])
    );
}

#[test]
fn agentx_skips_ahead_when_the_whole_run_is_idle_and_wants_tokens_to_the_end() {
    let request = |t: u32| json!({"t": 200 * t, "in": 64 * t + 70, "out": 3, "hash_ids": Vec::from_iter(0..=t)});
    let (bench, server) = (Bench::new(), Mock::healthy());
    bench.write(
        "in.json",
        json!({"block_size": 64, "requests": Vec::from_iter((0..40).map(request))}),
    );
    bench.replay(&server.url, "--preset agentx-1.0 --users 2 --workers 2 --duration 16s");
    let measured = bench.records().into_iter().filter(|own| own["phase"] == "measure");
    let times = Vec::from_iter(measured.map(|own| number(&own["start_time_ms"])));
    assert!(times.len() == 2 && times[1] - times[0] >= 10_000.0, "{times:?}");
    assert_eq!(
        broken_rules(&bench),
        json!(["--duration must be at least 900 s", "tokens must flow until 95% of the duration"])
    );
}
