//! Sub-agents, and traces of agents.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;

use crate::arrivals::{due, slow};
use crate::support::*;

/// It took 0.1 s, and its blocks have 64 tokens.
fn traced(t: f64, hashes: impl IntoIterator<Item = u32>) -> Value {
    let hashes = Vec::from_iter(hashes);
    json!({"t": t, "type": "s", "model": "m", "in": 64 * hashes.len() + 10, "out": 70, "hash_ids": hashes, "api_time": 0.1})
}

/// Three sub-agents of two turns follow the first turn, and the second turn waits for them. A
/// fourth follows the last turn. The third turn has edited its history.
pub fn agent_trace(id: &str) -> Value {
    let subagent = |name: &str, t: f64, first: u32| {
        let requests = [traced(0.0, [90, first]), traced(0.15, [90, first, first + 1, first + 2])];
        json!({"t": t, "type": "subagent", "agent_id": name, "subagent_type": "Explore", "duration_ms": 250,
            "total_tokens": 1, "tool_use_count": 1, "status": "completed", "models": ["m"],
            "tool_tokens": 0, "system_tokens": 64, "requests": requests})
    };
    let requests = [
        traced(0.0, 1..4),
        subagent("a", 0.2, 100),
        subagent("b", 0.2, 200),
        subagent("c", 0.22, 300),
        traced(0.5, 1..9),
        traced(0.7, [1, 2, 3, 4, 20, 21, 22, 23]),
        subagent("d", 0.9, 400),
    ];
    json!({"id": id, "models": ["m"], "block_size": 64, "hash_id_scope": "local", "tool_tokens": 100, "system_tokens": 20, "requests": requests})
}

fn traced_bench() -> Bench {
    let bench = Bench::new();
    bench.write("in.json", agent_trace("w"));
    bench
}

fn record(bench: &Bench, id: &str, turn: u32) -> Value {
    let is_wanted = |own: &Value| own["conversation_id"] == id && own["turn"] == turn;
    bench.records().into_iter().find(is_wanted).unwrap_or_else(|| panic!("{id} has no turn {turn}"))
}

fn roles(request: &Request) -> String {
    let messages = request.body["messages"].as_array().unwrap();
    messages.iter().map(|message| &message["role"].as_str().unwrap()[..1]).collect()
}

/// Every request got exactly its ideal from the simulator, and the audit's tokens are the server's.
#[track_caller]
pub fn assert_audit_is_exact(bench: &Bench) {
    for own in bench.records() {
        assert!(number(&own["cached_tokens"]) >= number(&own["ideal_cached_tokens"]), "{own}");
        let verdict = own["cache_verdict"].as_str().unwrap();
        assert!(verdict != "prewarmed" && verdict != "unknown", "{own}");
    }
    let audit = &bench.summary()["cache"]["audit"];
    assert_eq!(
        json!([audit["approximate"], audit["requests_differing"]]),
        json!([false, 0]),
        "{audit}"
    );
}

#[test]
fn subagents_run_side_by_side_and_their_parent_waits_for_them_once() {
    let (bench, (server, most)) = (traced_bench(), slow(400));
    for flags in ["", "--users 1"] {
        bench.replay(&server.url, &format!("--affinity-header X-Session {flags}"));
        let end = |id, turn| number(&record(&bench, id, turn)["end_time_ms"]);
        let wait = |id, turn, since: f64| (due(&record(&bench, id, turn)) - since).round();
        assert_eq!(["w/a", "w/b", "w/c"].map(|id| wait(id, 1, end("w", 1))), [0.0, 0.0, 20.0]);
        assert_eq!(wait("w/a", 2, end("w/a", 1)), 50.0);
        let last_end = ["w/a", "w/b", "w/c"].map(|id| end(id, 2)).into_iter().fold(0.0, f64::max);
        assert_eq!(wait("w", 2, last_end), 0.0);
        assert_eq!(
            json!([
                record(&bench, "w/d", 2)["parent_conversation_id"],
                record(&bench, "w", 1)["parent_conversation_id"]
            ]),
            json!(["w", null])
        );
    }
    assert_eq!(most.load(SeqCst), 3);
    let sessions =
        BTreeSet::from_iter(server.requests().iter().map(|own| own.headers["x-session"].clone()));
    assert_eq!(Vec::from_iter(sessions), ["w", "w/a", "w/b", "w/c", "w/d"]);
}

#[test]
fn a_limit_on_requests_in_flight_holds_for_subagents_too() {
    for flags in ["-p 1", "-p 1 --trace-speed 9"] {
        let (bench, (server, most)) = (traced_bench(), slow(30));
        bench.replay(&server.url, flags);
        assert_eq!((server.count(), most.load(SeqCst)), (11, 1));
    }
}

#[test]
fn a_failed_subagent_releases_its_parent_and_the_turns_add_up() {
    for (failing, sent, abandoned) in [("w/b", 10, 1), ("w", 1, 10)] {
        let server = Mock::start(move |request, wire| {
            if request.headers["x-session"] == failing {
                wire.reply("400 No", "{}")
            } else {
                wire.answer(request)
            }
        });
        let bench = traced_bench();
        bench.start(&server.url, "--affinity-header X-Session --trace-speed 9").wait();
        let ending = &bench.summary()["ending"];
        assert_eq!(
            json!([ending["turns_sent"], ending["turns_abandoned"], ending["turns_left"]]),
            json!([sent, abandoned, 0])
        );
    }
}

#[test]
fn a_subagent_is_saved_although_the_turn_that_launched_it_failed() {
    let server = Mock::start(|request, wire| {
        if request.body["max_tokens"] == 13 {
            wire.reply("400 No", "{}")
        } else {
            wire.answer(request)
        }
    });
    let request = |t: f64, output: u32, hashes: &[u32]| json!({"t": t, "api_time": 0.2, "in": 4 * hashes.len(), "out": output, "hash_ids": hashes});
    let overlapping = json!({"t": 0.4, "agent_id": "a", "requests": [request(0.4, 5, &[9])]});
    let requests = [request(0.0, 5, &[1]), request(0.3, 13, &[1, 2]), overlapping];
    let bench = Bench::new();
    bench.write("in.json", json!({"id": "w", "block_size": 4, "requests": requests}));
    bench.start(&server.url, "-o saved.json").wait();
    let saved = bench.json("saved.json");
    assert_eq!(json!([saved[0]["id"], saved[1]["id"]]), json!(["w", "w/a"]));
}

#[test]
fn a_trace_is_a_growing_history_of_code() {
    let (bench, server) = (traced_bench(), Mock::healthy());
    bench.replay(&server.url, "-p 1 --affinity-header X-Session");
    let main =
        Vec::from_iter(server.requests().into_iter().filter(|own| own.headers["x-session"] == "w"));
    assert_eq!(Vec::from_iter(main.iter().map(roles)), ["su", "suau", "suaau"]);
    let sizes = |request: &Request| {
        Vec::from_iter(request.contents().iter().map(|text| text.split_whitespace().count()))
    };
    assert_eq!(sizes(&main[1]), [128, 64, 128, 202]);
    assert_eq!(main[0].contents()[0], main[2].contents()[0]);
    assert!(main[1].contents()[2].starts_with(main[2].contents()[2]));
    assert_has(main[1].question(), " ;\n");
}

#[test]
fn a_limit_on_the_prompt_counts_the_system_prompt_in_every_turn() {
    let (bench, server) = (traced_bench(), Mock::healthy());
    let system = "waa ".repeat(300);
    // The main agent's prompts have 74, 394 and 394 tokens without their own system message.
    for (most, turns) in [(693, 1), (694, 3)] {
        let flags = format!("-p 1 --system-prompt '{system}' --max-prompt-length {most}");
        bench.replay(&server.url, &flags);
        assert_eq!(bench.column("conversation_id").iter().filter(|&id| id == "w").count(), turns);
    }
}

#[test]
fn a_scaled_trace_keeps_its_share_of_hits() {
    let bench = traced_bench();
    let inspect = |flags: &str| -> Value {
        let arguments = format!("inspect -i in.json --cache-block-size 1 --json {flags}");
        serde_json::from_str(&bench.convbench(&arguments).expect_code(0).stdout).unwrap()
    };
    let whole = inspect("");
    assert_eq!(
        json!([whole["subagents"], whole["requests"], whole["total_input"]]),
        json!([4, 11, 2862])
    );
    for scale in [0.1, 0.37, 3.0] {
        let scaled = inspect(&format!("--trace-scale {scale}"));
        assert_near(&scaled["total_input"], 2862.0 * scale, 0.02);
        assert_near(&scaled["total_output"], 770.0 * scale, 0.02);
        assert_near(
            &scaled["cache"]["ideal_hit_rate"],
            number(&whole["cache"]["ideal_hit_rate"]),
            0.03,
        );
    }
    assert_has(
        &bench.convbench("inspect -i demo --trace-scale 0.5").expect_code(2).stderr,
        "not a trace",
    );
}

#[test]
fn the_scale_that_a_warning_names_makes_the_trace_fit() {
    let bench = traced_bench();
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} --context-length 300"));
    bench.replay(&url, "-p 1");
    let warning = bench.warning("context_exceeded").unwrap();
    let advice = &warning[warning.find("--trace-scale").unwrap()..warning.len() - 1];
    bench.replay(&url, &format!("-p 1 {advice}"));
    assert_eq!(
        (&bench.summary()["requests"]["ok"], bench.warning("context_exceeded")),
        (&json!(11), None)
    );
    bench.replay(&url, "-p 1 --fit-context cut");
    assert_eq!(bench.summary()["requests"]["failed"], 0);
}

#[test]
fn the_audit_is_exact_for_a_tree_whatever_is_added_to_its_prompts() {
    let bench = traced_bench();
    bench.write("model/chat_template.jinja", crate::dialects::CHATML);
    for flags in [
        "",
        "--cache-isolation conversation",
        "--system-prompt hello",
        "--api anthropic",
        "--api completions",
    ] {
        let (_simulator, url) = bench.simulator(INSTANT);
        bench.replay(&url, &format!("-p 1 {flags}"));
        assert_audit_is_exact(&bench);
        assert!(
            number(&record(&bench, "w/d", 1)["cached_tokens"]) >= 64.0 || flags.contains("hello"),
            "{flags}"
        );
    }
}

#[test]
fn a_template_that_demands_alternating_roles_gets_them_with_the_same_text() {
    let strict = Mock::handling_all(|request, wire| {
        let roles = if request.method == "POST" { roles(request) } else { "none".into() };
        if roles.replace("ua", "") == "u" {
            wire.answer(request)
        } else {
            wire.reply("400 No", "{}")
        }
    });
    let (bench, lenient) = (traced_bench(), Mock::healthy());
    bench.replay(&lenient.url, "-p 1");
    bench.replay(&strict.url, "-p 1");
    assert_has(&bench.warning("field_refused").unwrap(), "roles alternate");
    let texts = |server: &Mock| {
        Vec::from_iter(server.requests().iter().map(|own| own.contents().join(" ")))
    };
    assert_eq!((texts(&strict), &bench.summary()["requests"]["ok"]), (texts(&lenient), &json!(11)));
}

#[test]
fn a_dry_run_says_how_long_the_pauses_take_and_the_idle_cap_shortens_them() {
    let bench = Bench::new();
    bench.write(
        "in.json",
        json!({"block_size": 64, "requests": [traced(0.0, 1..3), traced(72_000.1, 1..4)]}),
    );
    let seconds = |flags: &str| {
        let plan = bench.convbench(&format!("-i in.json --dry-run --json {flags}")).expect_code(0);
        let plan: Value = serde_json::from_str(&plan.stdout).unwrap();
        ["least_duration_sec", "recorded_duration_sec"]
            .map(|name| (10.0 * number(&plan[name])).round())
    };
    assert_eq!(seconds(""), [720_000.0, 720_002.0]);
    assert_eq!(seconds("--users 1"), [3000.0, 3002.0]);
    assert_eq!(seconds("--idle-cap 2s --duration 1s"), [10.0, 10.0]);
    assert_has(&bench.convbench("-i in.json --dry-run").stdout, "a pause of 20h00m");

    bench.replay(&Mock::healthy().url, "--idle-cap 50ms");
    let records = bench.records();
    assert_eq!((due(&records[1]) - number(&records[0]["end_time_ms"])).round(), 50.0);
}

/// With `in.json` generating six conversations, each of which launches two sub-agents twice.
pub fn generated_agents() -> Bench {
    let bench = Bench::new();
    bench.write("in.json", json!({
        "filetype": "generate_conversations", "num_conversations": 6,
        "prompt_input": {"num_turns": 8, "common_prefix_num_tokens": 64, "num_tokens": 40},
        "prompt_output": {"num_tokens": 6},
        "subagents": {"launches": 2, "parallel": 2, "background_share": 0.3, "num_turns": 4, "common_prefix_num_tokens": 48},
    }));
    bench
}

#[test]
fn generated_subagents_survive_convert_and_a_saved_run() {
    let bench = generated_agents();
    let (_simulator, url) = bench.simulator(INSTANT);
    let order = |flags: &str| {
        bench.replay(&url, &format!("-p 1 {flags}"));
        ["conversation_id", "parent_conversation_id", "turn", "input_num_tokens"]
            .map(|name| bench.column(name))
    };
    let generated = order("-o saved.json");
    assert_eq!(generated[0].len(), 6 * (4 + 4 * 2));
    assert_audit_is_exact(&bench);
    assert_eq!(order("-i saved.json --verify-output"), generated);
    bench.convbench("convert in.json once.json -m model").expect_code(0);
    bench.convbench("convert once.json twice.json").expect_code(0);
    assert_eq!(bench.read("once.json"), bench.read("twice.json"));
    assert_eq!(order("-i once.json"), generated);

    let mut faulty = bench.json("once.json");
    faulty[1]["subagents"][0]["after_turn"] = json!(9);
    bench.write("faulty.json", faulty);
    let error = bench.convbench("inspect -i faulty.json").expect_code(2).stderr;
    assert_has(
        &error,
        "record 2 (line 1): sub-agent 1: `after_turn` is 9, and the parent has 4 turns",
    );
}

#[test]
fn shards_keep_each_tree_whole_and_compare_resamples_it_as_one() {
    let bench = generated_agents();
    let (_simulator, url) = bench.simulator(INSTANT);
    crate::shards::replay(&bench, &url, "--users 3 --warmup-step");
    bench.convbench("report run").expect_code(0);
    let ending = &bench.summary()["ending"];
    assert_eq!(json!([ending["turns_sent"], ending["turns_left"]]), json!([72, 0]));
    for own in bench.records() {
        let conversation: usize = own["conversation_id"].as_str().unwrap()[8..9].parse().unwrap();
        assert!(own["phase"] == "warmup" || own["client_id"] == conversation % 3, "{own}");
    }

    bench.replay(&url, "-p 2 --no-early-stop");
    let compared = bench.convbench("compare run run --json").expect_code(0).stdout;
    let compared: Value = serde_json::from_str(&compared).unwrap();
    assert_eq!(json!([compared["pairs"], compared["conversations"]]), json!([72, 6]));
}

#[test]
fn compare_takes_nested_subagents_for_one_conversation_with_their_main_agent() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    let agent = |id: &str, subagents: Value| json!({"id": id, "after_turn": 1, "messages": [{"role": "user", "content": id}], "subagents": subagents});
    let child = agent("child", json!([agent("grandchild", json!([]))]));
    bench.write("in.json", json!([agent("main", json!([child]))]));
    bench.replay(&server.url, "-p 1");
    let compared = bench.convbench("compare run run --json").expect_code(0).stdout;
    let compared: Value = serde_json::from_str(&compared).unwrap();
    assert_eq!(json!([compared["pairs"], compared["conversations"]]), json!([3, 1]));
}
