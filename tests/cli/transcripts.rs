//! The sessions of coding agents, with filler for what they lack.

use crate::file_meanings::{limits, outlines};
use crate::request_logs::lines;
use crate::support::*;

fn at(tenths: u32) -> String {
    format!("2026-01-01T00:00:{:02}.{}Z", tenths / 10, tenths % 10)
}

/// A line of Claude Code. `usage` is the tokens that were read from the cache, and the whole prompt's.
fn claude(
    uuid: &str,
    parent: &str,
    tenths: u32,
    content: Value,
    call: Option<(&str, [u32; 2])>,
) -> Value {
    let mut line = json!({"type": "user", "uuid": uuid, "parentUuid": parent, "sessionId": "s", "timestamp": at(tenths),
        "message": {"role": "user", "content": content}});
    if let Some((id, [cached, whole])) = call {
        let usage = json!({"input_tokens": 1, "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": whole - cached - 1, "output_tokens": 20});
        line["type"] = "assistant".into();
        line["message"] =
            json!({"id": id, "role": "assistant", "content": [content], "usage": usage});
    }
    line
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// Leaves out the system message, which is filler.
fn without_system(bodies: &[Value]) -> Vec<String> {
    outlines(bodies).iter().map(|own| own.split_once('|').unwrap().1.to_owned()).collect()
}

#[test]
fn a_session_of_claude_code_has_its_calls_sizes_waits_and_subagents() {
    let bench = Bench::new();
    let tool = |id: &str| json!({"type": "tool_use", "id": id, "name": "run", "input": {}});
    let result = |id: &str| json!([{"type": "tool_result", "tool_use_id": id, "content": "done"}]);
    let first = Some(("m1", [200, 300]));
    let session = [
        json!({"type": "mode", "sessionId": "s"}),
        claude("1", "", 0, json!("fix it"), None),
        claude("2", "1", 1, tool("a"), first),
        claude("3", "2", 2, result("a"), None),
        claude("4", "3", 2, tool("b"), first),
        claude("5", "4", 6, result("b"), None),
        claude("6", "5", 7, text("fixed"), Some(("m2", [300, 350]))),
    ];
    bench.write("project/s.jsonl", lines(session) + "{\"type\": \"us");
    let of_subagent = [
        claude("7", "", 3, json!("look"), None),
        claude("8", "7", 5, text("seen"), Some(("m3", [0, 100]))),
    ];
    let of_subagent = of_subagent.map(|mut line| {
        line["isSidechain"] = true.into();
        line["agentId"] = "helper".into();
        line
    });
    bench.write("project/s/subagents/agent-helper.jsonl", lines(of_subagent));

    let bodies = bench.bodies("project", "--users 1");
    assert_eq!(bench.column("conversation_id"), ["s", "s/helper", "s"]);
    assert_eq!(bench.column("input_num_content_tokens"), [300, 100, 350]);
    assert_eq!(limits(&bodies), [20; 3]);
    assert!(
        without_system(&bodies)[2]
            .starts_with("user: fix it|assistant: run{}run{}|tool: done|tool: done ")
    );
    assert_eq!(bodies[0]["messages"][0], bodies[2]["messages"][0]);
    assert_eq!(bench.waits_ms()[0], 100.0);
    assert_has(&bench.notes(), "added filler to 3 requests");
}

#[test]
fn sessions_share_what_their_server_had_cached_and_follow_edits_and_compaction() {
    let bench = Bench::new();
    let exchange = |number: u32, parent: &str, question: &str| {
        let [user, assistant] = ["u", "a"].map(|kind| format!("{kind}{number}"));
        let usage = if number == 1 { [200, 300] } else { [0, 200] };
        [
            claude(&user, parent, number, json!(question), None),
            claude(&assistant, &user, number, text("ok"), Some((&assistant, usage))),
        ]
    };
    let boundary = json!({"type": "system", "subtype": "compact_boundary", "uuid": "b"});
    let session = [
        &exchange(1, "", "one")[..],
        &exchange(2, "a1", "two"),
        &exchange(3, "a1", "edited"),
        &[boundary],
        &exchange(4, "b", "summary"),
    ];
    bench.write("project/a.jsonl", lines(session.concat()));
    bench.write("project/b.jsonl", lines(exchange(1, "", "other")).replace("\"s\"", "\"t\""));
    let bodies = bench.bodies("project", "");
    assert_eq!(
        without_system(&bodies)[2..],
        ["user: one|assistant: ok|user: edited", "user: summary", "user: other"]
    );
    let [one, other] = [0, 4].map(|index| {
        Vec::from_iter(bodies[index]["messages"][0]["content"].as_str().unwrap().split(' '))
    });
    assert_eq!(one[..200], other[..200]);
    assert_ne!(one[200..], other[200..]);
}

#[test]
fn a_rollout_of_codex_has_a_request_for_each_new_count_of_tokens() {
    let bench = Bench::new();
    let line =
        |kind: &str, payload: Value| json!({"timestamp": at(0), "type": kind, "payload": payload});
    let item = |payload| line("response_item", payload);
    let said = |role: &str, text: &str| {
        item(
            json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}),
        )
    };
    let count = |total: u32, input: u32| {
        let info = json!({"total_token_usage": {"total_tokens": total}, "last_token_usage": {"input_tokens": input, "output_tokens": total}});
        line("event_msg", json!({"type": "token_count", "info": info}))
    };
    bench.write("in.json", lines([
        line("session_meta", json!({"id": "r", "base_instructions": {"text": "be brief"}})),
        said("user", "fix it"),
        line("event_msg", json!({"type": "user_message", "message": "fix it"})),
        line("event_msg", json!({"type": "token_count", "info": null})),
        item(json!({"type": "reasoning", "summary": [], "encrypted_content": "x"})),
        item(json!({"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "diff"})),
        item(json!({"type": "custom_tool_call_output", "call_id": "c", "output": "done"})),
        count(30, 100),
        said("assistant", "fixed"),
        count(30, 100),
        count(40, 150),
    ]));
    let bodies = bench.bodies("in.json", "--strict");
    assert_eq!(
        json!([bench.column("input_num_content_tokens"), limits(&bodies)]),
        json!([[100, 150], [30, 40]])
    );
    assert!(outlines(&bodies)[1].starts_with("system: be brief "));
    assert!(
        without_system(&bodies)[1]
            .starts_with("user: fix it|assistant: patch{\"input\":\"diff\"}|tool: done ")
    );
}

#[test]
fn a_trajectory_has_its_tools_its_results_and_its_subagent_between_two_calls() {
    let bench = Bench::new();
    let step = |source: &str, message: &str| json!({"source": source, "message": message});
    let mut delegating = step("agent", "");
    delegating["tool_calls"] =
        json!([{"tool_call_id": "c", "function_name": "ask", "arguments": {}}]);
    delegating["observation"] = json!({"results": [{"source_call_id": "c", "content": "found", "subagent_trajectory_ref": [{"trajectory_id": "child"}]}]});
    bench.write("in.json", json!({"schema_version": "ATIF-v1.7", "session_id": "t",
        "agent": {"tool_definitions": [{"type": "function", "function": {"name": "ask"}}]},
        "steps": [step("system", "s"), step("user", "q"), delegating, step("agent", "a")],
        "subagent_trajectories": [{"trajectory_id": "child", "steps": [step("system", "c"), step("user", "find"), step("agent", "found")]}]}));
    let bodies = bench.bodies("in.json", "--strict --users 1");
    assert_eq!(
        outlines(&bodies),
        [
            "system: s|user: q",
            "system: c|user: find",
            "system: s|user: q|assistant: ask{}|tool: found"
        ]
    );
    assert_eq!(bodies[2]["tools"][0]["function"]["name"], "ask");
}

#[test]
fn a_step_without_a_call_is_no_request_however_its_zero_is_written() {
    let bench = Bench::new();
    for zero in [json!(0), json!(0.0), json!("0")] {
        let steps = json!([
            {"source": "user", "message": "q"},
            {"source": "agent", "message": "scripted", "llm_call_count": zero},
            {"source": "user", "message": "r"},
            {"source": "agent", "message": "a"},
        ]);
        bench.write("in.json", json!({"schema_version": "ATIF-v1.7", "steps": steps}));
        assert_eq!(outlines(&bench.bodies("in.json", "")), ["user: q|assistant: scripted|user: r"]);
    }
}
