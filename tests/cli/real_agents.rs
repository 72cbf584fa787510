//! Traces of agents, beside AgentX's own client and on a real engine.

use crate::support::*;

/// It takes about eight seconds. Three sub-agents are marked, of which two are joined and one stays
/// in the background. A fourth has no marker, and the main agent edits its context at the end.
/// Each stream's answers have lengths of their own, by which the comparison knows it.
fn trace(number: u32) -> Value {
    let request = |t: f64, output: u32, hashes: &[std::ops::Range<u32>]| {
        let hashes: Vec<u32> = hashes.iter().cloned().flatten().collect();
        let input = 64 * hashes.len() as u32 + 7 * number;
        json!({"t": t, "type": "s", "model": "m", "in": input, "out": output + number, "hash_ids": hashes, "api_time": 0.2})
    };
    let subagent = |t: f64, seconds: f64, first: u32| {
        // The harness takes a time to count from the marker only if it is less than the marker's.
        let origin = if seconds < t { 0.0 } else { t };
        let requests = [
            request(origin, first / 10, &[90..92, first..first + 2]),
            request(origin + seconds - 0.2, 70, &[90..92, first..first + 6]),
        ];
        json!({"t": t, "type": "subagent", "agent_id": format!("agent_{first}"), "subagent_type": "Explore",
            "duration_ms": (1e3 * seconds) as u32, "total_tokens": 1, "tool_use_count": 1, "status": "completed",
            "models": ["m"], "tool_tokens": 64, "system_tokens": 64, "requests": requests})
    };
    let main = |t: f64, output: u32, end: u32| request(t, output, &[1..4, 4..end]);
    let requests = [
        main(0.0, 100, 6),
        subagent(0.5, 1.0, 100),
        subagent(0.7, 2.5, 200),
        main(2.0, 150, 10),
        main(3.6, 60, 15),
        request(4.2, 40, &[1..4, 50..53]),
        request(4.9, 50, &[1..4, 50..56]),
        main(5.6, 80, 18),
        subagent(6.1, 2.0, 300),
        request(7.0, 30, &[1..8, 60..64]),
    ];
    json!({"id": format!("trace_{number}"), "models": ["m"], "block_size": 64, "hash_id_scope": "local",
        "tool_tokens": 100, "system_tokens": 60, "requests": requests})
}

fn three_traces() -> Bench {
    let bench = Bench::with_model("full");
    for number in 0..3 {
        bench.write(&format!("traces/{number}.json"), trace(number));
    }
    bench
}

#[test]
#[ignore = "needs agentx-harness"]
fn the_requests_are_those_that_agentx_harness_sends() {
    let bench = three_traces();
    let line = format!(
        "'{}' '{}/tests/python/same_as_agentx.py' traces/* --convbench '{}' --aiperf '{}' \
         --model \"$PWD/model\" --folder compared --duration 15",
        installed("agentx/bin/python"),
        env!("CARGO_MANIFEST_DIR"),
        env!("CARGO_BIN_EXE_convbench"),
        installed("agentx/bin/aiperf"),
    );
    let mut command = bench.shell(&line);
    // Offline, the harness takes a model's folder for a name on the hub.
    command.env_remove("HF_HUB_OFFLINE");
    let printed = Running::start(command).wait().expect_code(0).stdout;
    assert_eq!(printed.lines().count(), 3, "{printed}");
    for line in printed.lines() {
        let found: Value = serde_json::from_str(line).unwrap();
        let counts = ["streams", "requests", "unmatched_streams", "other_roles", "other_joins"];
        assert_eq!(counts.map(|name| &found[name]), [5, 13, 0, 0, 0], "{line}");
        for name in ["length_difference", "shared_difference"] {
            assert!(number(&found[name]) < 64.0, "{line}");
        }
    }
}

#[test]
#[ignore = "needs vLLM"]
fn vllm_gives_agents_their_ideal_hits_and_a_replay_none_of_its_earlier_play() {
    let engine = Engine::start("vllm", 8000, "400000").ready();
    let bench = three_traces();
    let flags = "-i traces --trace-speed 20 --reset-cache";
    let cache = engine.audit(&bench, "agents", &format!("{flags} --users 3 -n 100"));
    assert_eq!(bench.summary()["requests"]["ok"], 100);
    assert_eq!(cache["audit"]["approximate"], false);
    assert_near(&cache["hit_rate"], number(&cache["ideal_hit_rate"]), 0.05);
    let is_opening = |own: &Value| own["turn"] == 1 && own["parent_conversation_id"].is_null();
    for own in bench.records().into_iter().filter(is_opening) {
        // Only the chat template's opening can hit.
        assert!(number(&own["cached_tokens"]) <= 32.0, "{own}");
    }

    let flags = "-i traces --preset agentx-1.0 --users 3 --duration 10s --reset-cache";
    engine.audit(&bench, "agentx", flags);
    assert_eq!(bench.column("output_num_tokens"), bench.column("requested_max_tokens"));
    assert_eq!(bench.summary()["preset"]["broken_rules"][0], "--duration must be at least 900 s");
}
