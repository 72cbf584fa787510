//! Logs of whole requests: their containers, their linking, and their traces.

use crate::agents::assert_audit_is_exact;
use crate::file_meanings::{limits, outlines};
use crate::support::*;

const START: f64 = 1_750_000_000.0;

pub fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

fn said(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

/// The request of one chat at one turn, counted from 1. It holds at most `window` earlier turns.
fn chat_request(chat: usize, turn: usize, system: &str, window: usize) -> Vec<Value> {
    let words = |kind: &str, turn: usize| format!("{kind} {chat} {turn} ").repeat(12);
    let mut messages = vec![said("system", system)];
    for earlier in turn.saturating_sub(window).max(1)..turn {
        messages.extend([
            said("user", &words("question", earlier)),
            said("assistant", &words("answer", earlier)),
        ]);
    }
    messages.push(said("user", &words("question", turn)));
    messages
}

/// Three chats of five turns, which take turns.
fn interleaved(system: impl Fn(usize) -> String, window: usize) -> Vec<Value> {
    let request = |number: usize| {
        let messages = chat_request(number % 3, number / 3 + 1, &system(number), window);
        json!({"timestamp": START + number as f64 / 100.0, "request": {"model": "m", "messages": messages},
            "response": {"usage": {"completion_tokens": 4}}})
    };
    (0..15).map(request).collect()
}

/// An exchange with a tool, as the three APIs write its second request.
fn second_requests() -> [Value; 3] {
    let schema = json!({"type": "object", "properties": {}});
    let call = json!({"id": "c1", "type": "function", "function": {"name": "tide", "arguments": "{\"a\":1}"}});
    [
        json!({"model": "m", "user": "ann@example.com", "tool_choice": "required", "stop": ["x"],
            "tools": [{"type": "function", "function": {"name": "tide", "parameters": schema}}],
            "messages": [said("system", "s"), said("user", "q"), {"role": "assistant", "content": "t", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "c1", "content": "r"}]}),
        json!({"model": "m", "system": [{"type": "text", "text": "s", "cache_control": {"type": "ephemeral"}}],
            "tools": [{"name": "tide", "input_schema": schema}], "tool_choice": {"type": "any"}, "stop_sequences": ["x"],
            "messages": [said("user", "q"),
                {"role": "assistant", "content": [{"type": "text", "text": "t"}, {"type": "tool_use", "id": "c1", "name": "tide", "input": {"a": 1}}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "r"}]}]}]}),
        json!({"model": "m", "instructions": "s", "tool_choice": "required", "stop": ["x"],
            "tools": [{"type": "function", "name": "tide", "parameters": schema}],
            "input": [{"role": "user", "content": [{"type": "input_text", "text": "q"}]},
                {"type": "reasoning", "summary": [], "encrypted_content": "abc"},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "t"}]},
                {"type": "function_call", "call_id": "c1", "name": "tide", "arguments": "{\"a\":1}"},
                {"type": "function_call_output", "call_id": "c1", "output": "r"}]}),
    ]
}

#[test]
fn a_log_with_no_plain_request_is_not_converted_to_an_empty_file() {
    let bench = Bench::new();
    let [request, ..] = second_requests();
    bench.write("log.jsonl", lines([json!({"timestamp": START, "request": request})]));
    let refusal = bench.convbench("convert log.jsonl out.json --plain").expect_code(2).stderr;
    assert_has(&refusal, "--plain leaves nothing");
    assert!(!bench.path("out.json").exists());
}

#[test]
fn every_api_in_every_container_gives_the_same_request() {
    let bench = Bench::new();
    let mut expected = second_requests()[0].clone();
    expected.as_object_mut().unwrap().retain(|key, _| !["model", "user"].contains(&key.as_str()));
    let reply = json!({"usage": {"output_tokens": 7}});
    for body in second_requests() {
        let mut bare = body.clone();
        bare["response"] = reply.clone();
        let stream = event(json!({"type": "message_start", "message": reply}));
        let entry = json!({"startedDateTime": "2025-01-01T00:00:00Z", "time": 5,
            "request": {"url": "https://host/v1/x?key=planted", "postData": {"text": body.to_string()},
                "headers": [{"name": "authorization", "value": "planted"}]},
            "response": {"status": 200, "content": {"text": stream}}});
        let containers = [
            bare,
            json!({"timestamp": "2025-01-01 00:00:00", "request": body, "response": reply}),
            json!({"request": {"timestamp": START, "headers": {"x-api-key": "planted"}, "body": body}, "response": {"body_raw": stream}}),
            json!({"custom_id": "b", "method": "POST", "url": "/v1/x", "body": body, "output_tokens": 7}),
            json!({"call_type": "acompletion", "startTime": START, "api_key": "planted", "messages": "{}",
                "proxy_server_request": body.to_string(), "response": reply.to_string()}),
            json!({"log": {"entries": [{"request": {"url": "https://host/logo.png"}}, entry]}}),
        ];
        for container in containers {
            bench.write("in.json", &container);
            let [sent] = &bench.bodies("in.json", "--strict --save-payloads")[..] else {
                panic!("{container}")
            };
            for (key, value) in expected.as_object().unwrap() {
                assert_eq!(&sent[key], value, "{container}");
            }
            assert_eq!([&sent["min_tokens"], &sent["max_tokens"]], [7, 7], "{container}");
            let grep = bench.shell("grep -rlE 'planted|ann@example' run");
            assert_eq!(Running::start(grep).wait().stdout, "", "{container}");
        }
    }
}

#[test]
fn spans_are_read_flat_and_from_otlp_and_only_those_of_calls() {
    let bench = Bench::new();
    let parts = json!([
        {"role": "user", "parts": [{"type": "text", "content": "q"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "f", "arguments": {"a": 1}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "r"}]},
    ]);
    let current = json!({"gen_ai.operation.name": "chat", "gen_ai.input.messages": parts.to_string(),
        "gen_ai.system_instructions": r#"[{"type": "text", "content": "s"}]"#, "gen_ai.usage.output_tokens": "7"});
    let older = json!({"gen_ai.prompt.0.role": "system", "gen_ai.prompt.0.content": "s", "gen_ai.prompt.1.role": "user",
        "gen_ai.prompt.1.content": "q", "gen_ai.prompt.2.role": "assistant", "gen_ai.prompt.2.tool_calls.0.name": "f",
        "gen_ai.prompt.2.tool_calls.0.arguments": "{\"a\":1}", "gen_ai.prompt.3.role": "tool", "gen_ai.prompt.3.content": "r",
        "gen_ai.usage.completion_tokens": "7"});
    let of_agent = json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": parts.to_string()});
    let otlp = |attributes: &Value| {
        let pair =
            |(key, value): (&String, &Value)| json!({"key": key, "value": {"stringValue": value}});
        json!({"startTimeUnixNano": "1750000000000000000", "attributes": Vec::from_iter(attributes.as_object().unwrap().iter().map(pair))})
    };
    for attributes in [current, older] {
        let flat =
            lines([&of_agent, &attributes].map(|own| json!({"span_id": "s", "attributes": own})));
        let nested = json!({"resourceSpans": [{"scopeSpans": [{"spans": [otlp(&of_agent), otlp(&attributes)]}]}]});
        for text in [flat, nested.to_string()] {
            bench.write("in.json", &text);
            let bodies = bench.bodies("in.json", "--strict");
            assert_eq!(
                json!([outlines(&bodies), limits(&bodies)]),
                json!([["system: s|user: q|assistant: f{\"a\":1}|tool: r"], [7]]),
                "{text}"
            );
        }
    }
}

#[test]
fn requests_are_linked_through_a_changing_system_prompt_and_a_window_and_sent_as_recorded() {
    let bench = Bench::new();
    for (is_stamped, window) in [(false, 9), (true, 9), (true, 2)] {
        let mut log = interleaved(
            |number| format!("be brief {}", if is_stamped { number } else { 0 }),
            window,
        );
        let mut expected =
            Vec::from_iter(log.iter().map(|line| line["request"]["messages"].to_string()));
        // A log is written as requests end, and may be cut in the middle of a line.
        log.swap(0, 4);
        bench.write("logs/a.jsonl", lines(log.drain(..7)));
        bench.write("logs/b.jsonl", lines(log) + "{\"timestamp\": 17");
        let mut sent = Vec::from_iter(
            bench.bodies("logs", "").iter().map(|body| body["messages"].to_string()),
        );
        sent.sort();
        expected.sort();
        assert_eq!(sent, expected);
        assert_eq!(bench.summary()["input"]["conversations"], 3, "{is_stamped} {window}");
        assert_eq!(bench.notes(), r#"["skipped 1 last line cut short"]"#);
    }
}

#[test]
fn a_log_is_audited_exactly_under_any_load_and_saved_as_its_requests() {
    let bench = Bench::new();
    let mut log = interleaved(|number| format!("be brief {}", number / 9), 3);
    log[7]["request"]["tools"] = json!([{"type": "function", "function": {"name": "f"}}]);
    bench.write("in.json", lines(log));
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} -m model"));
    let loads = [
        "-p 2 --cache-isolation conversation",
        "--users 2 --think-time 1ms --start-at 0%..100% -n 30",
        "--api anthropic --max-turns 4",
        "--system-prompt other --warmup-step",
        "-o saved.json",
    ];
    for load in loads {
        bench.replay(&url, &format!("--reset-cache --no-early-stop {load}"));
        assert_audit_is_exact(&bench);
    }
    let sorted = |input: &str| {
        let mut requests = outlines(&bench.bodies(input, "-p 1"));
        requests.sort();
        requests
    };
    bench.convbench("convert in.json converted.json").expect_code(0);
    assert_eq!(
        [sorted("saved.json"), sorted("converted.json")],
        [sorted("in.json"), sorted("in.json")]
    );
    assert_eq!(limits(&bench.bodies("converted.json", "")), [4; 15]);

    bench.replay(&url, "--context-length 250 --fit-context cut");
    assert_eq!(bench.summary()["requests"]["ok"], 9);
}

#[test]
fn examples_in_a_prompt_link_nothing_and_a_dataset_is_no_log() {
    let bench = Bench::new();
    let with_example = |text| json!({"model": "m", "messages": [said("user", "2+2"), said("assistant", "4"), said("user", text)]});
    bench.write("in.json", lines(["3+3", "4+4", "4+4"].map(with_example)));
    assert_eq!(bench.bodies("in.json", "").len(), 3);
    assert_eq!(bench.summary()["input"]["conversations"], 3);

    let chat = |turn| json!({"messages": chat_request(0, turn, "s", 9)});
    bench.write("in.json", lines([1, 2, 3].map(chat)));
    assert_eq!(bench.bodies("in.json", "").len(), 3);
    let answered = json!({"model": "m", "messages": [said("user", "a"), said("assistant", "b"), said("user", "c"), said("assistant", "d")]});
    bench.write("in.json", answered);
    assert_eq!(
        outlines(&bench.bodies("in.json", "")),
        ["user: a", "user: a|assistant: live|user: c"]
    );
}

#[test]
fn a_session_keeps_its_waits_and_its_parallel_requests_and_failures_are_left_out() {
    let bench = Bench::new();
    let line = |session: &str, start: f64, text: &str| json!({"session_id": session, "timestamp": START + start, "latency_ms": 500, "body": {"messages": [said("user", text)]}});
    let mut failed = line("a", 0.1, "refused");
    failed["status"] = 429.into();
    bench.write(
        "in.json",
        lines([
            line("a", 0.0, "first"),
            failed,
            line("a", 0.2, "beside"),
            line("a", 0.9, "later"),
            line("b", 0.6, "other"),
        ]),
    );
    bench.bodies("in.json", "");
    assert_eq!(bench.notes(), r#"["skipped 1 request that had failed"]"#);
    let records = bench.records();
    let record = |id: &str, turn: u32| {
        records.iter().find(|own| own["conversation_id"] == id && own["turn"] == turn).unwrap()
    };
    let due = |id, turn| crate::arrivals::due(record(id, turn));
    assert_eq!(
        [due("a/agent-1", 1) - due("a", 1), due("b", 1) - due("a", 1)].map(f64::round),
        [200.0, 600.0]
    );
    assert_eq!((due("a", 2) - number(&record("a", 1)["end_time_ms"])).round(), 400.0);
}

#[test]
fn a_chained_request_of_a_log_gets_the_history_that_it_named() {
    let bench = Bench::new();
    let line = |text: &str, previous: Value, id: &str| {
        json!({"request": {"instructions": format!("for {text}"), "input": text, "previous_response_id": previous},
            "response": {"id": id, "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": id}]}]}})
    };
    bench.write(
        "in.json",
        lines([
            line("q1", json!(null), "r1"),
            line("q2", json!("r1"), "r2"),
            line("q3", json!("gone"), "r3"),
        ]),
    );
    assert_eq!(
        outlines(&bench.bodies("in.json", ""))[1],
        "system: for q2|user: q1|assistant: r1|user: q2"
    );
    assert_has(&bench.notes(), "1 request whose previous response is not in the log");
}

#[test]
fn a_large_log_is_read_in_pieces_and_its_errors_keep_their_lines() {
    let bench = Bench::new();
    let system = "a long system prompt ".repeat(20_000);
    let log = lines(interleaved(|_| system.clone(), 9));
    bench.write("in.json", &log);
    let inspected = bench.convbench("inspect --json -i in.json").expect_code(0).stdout;
    let inspected: Value = serde_json::from_str(&inspected).unwrap();
    assert_eq!([&inspected["conversations"], &inspected["requests"]], [3, 15]);
    bench.write(
        "in.json",
        format!("{log}\n{}\n", json!({"request": {"messages": [{"role": "robot"}]}})),
    );
    assert_has(&bench.refusal("-i in.json"), "record 16 (line 17): message 1: unknown role");
    bench.write("in.json", format!("{log}{{oops}}\n{log}"));
    assert_has(&bench.refusal("-i in.json"), "at line 16 column 2");
}

#[test]
fn a_trace_has_no_text_and_the_sizes_times_and_hit_rate_of_its_log() {
    let bench = Bench::new();
    let mut log =
        interleaved(|number| "a planted sentence ".repeat(40) + &(number / 6).to_string(), 9);
    for (number, line) in log.iter_mut().enumerate() {
        line["session_id"] = format!("planted-{}", number % 3).into();
    }
    bench.write("log.jsonl", lines(log));
    let convert = || {
        let printed =
            bench.convbench("convert log.jsonl in.json --to trace -m ./model").expect_code(0);
        let trace = bench.read("in.json");
        assert!(!(printed.stderr + &trace).contains("planted") && !trace.contains("1750000"));
        trace
    };
    assert_ne!(convert(), convert());

    let (_simulator, url) = bench.simulator(&format!("{INSTANT} -m model"));
    let figures = |input: &str| {
        bench.replay(&url, &format!("-i {input} --strict --reset-cache --trace-speed 0.1"));
        assert_audit_is_exact(&bench);
        let mut sizes = Vec::from_iter(bench.column("input_num_tokens").iter().map(number));
        sizes.sort_by(f64::total_cmp);
        (sizes, bench.column("output_num_tokens"), number(&bench.summary()["cache"]["hit_rate"]))
    };
    let (of_log, of_trace) = (figures("log.jsonl"), figures("in.json"));
    assert_eq!((&of_log.0, &of_log.1), (&of_trace.0, &of_trace.1));
    assert!((of_log.2 - of_trace.2).abs() < 0.02, "{} {}", of_log.2, of_trace.2);
    assert_eq!(bench.due_tenths()[..3], [0.0, 1.0, 2.0]);
}

#[test]
fn a_trace_shares_tools_across_apis_and_keeps_its_history_when_a_choice_changes() {
    let bench = Bench::new();
    let schema = json!({"type": "object"});
    let tool = json!({"name": "tide", "parameters": schema, "strict": true});
    let history = [said("user", "When?"), said("assistant", "At noon."), said("user", "Where?")];
    let chat = |count: usize, choice: &str| {
        let tools = json!([{"type": "function", "function": tool}]);
        let body = json!({"messages": history[..count], "tools": tools, "tool_choice": choice});
        json!({"request": body, "response": {"usage": {"completion_tokens": 2}}})
    };
    let tools = json!([{"name": "tide", "input_schema": schema, "strict": true}]);
    let other = json!({"request": {"messages": [said("user", "Why?")], "tools": tools}});
    bench.write("log.jsonl", lines(vec![chat(1, "auto"), chat(3, "required"), other]));
    bench.convbench("convert log.jsonl trace.jsonl --to trace -m ./model").expect_code(0);

    let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["requests"].take();
    let trace = bench.read("trace.jsonl");
    let requests: Vec<_> = trace.lines().map(parse).collect();
    assert_eq!(requests[0][0]["added"][0], requests[1][0]["added"][0]);
    assert_eq!(requests[0][1]["kept"], 2);
    assert_eq!(requests[0][1]["added"][0]["is_answer"], true);
}

#[test]
fn the_spacing_of_a_calls_arguments_adds_nothing_to_a_trace() {
    let bench = Bench::new();
    let traced_tokens = |arguments: &str| {
        let function = json!({"name": "tide", "arguments": arguments});
        let calls = json!([{"id": "1", "type": "function", "function": function}]);
        let result = json!({"role": "tool", "tool_call_id": "1", "content": "Noon."});
        let messages =
            [said("user", "When?"), json!({"role": "assistant", "tool_calls": calls}), result];
        bench.write("log.jsonl", json!({"request": {"messages": messages}}));
        bench.convbench("convert log.jsonl trace.jsonl --to trace -m ./model").expect_code(0);
        let trace: serde_json::Value = serde_json::from_str(&bench.read("trace.jsonl")).unwrap();
        number(&trace["requests"][0]["input_length"])
    };
    assert_eq!(traced_tokens("{ \n \n \"port\" : 1 \n }"), traced_tokens(r#"{"port":1}"#));
}

#[test]
fn the_trace_of_a_tree_keeps_its_subagents_and_its_live_answers() {
    let bench = crate::agents::generated_agents();
    bench.convbench("convert in.json trace.jsonl --to trace -m ./model").expect_code(0);
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} -m model --block-size 1"));
    let totals = |input: &str| {
        bench.replay(&url, &format!("-i {input} --reset-cache -p 1"));
        assert_audit_is_exact(&bench);
        let summary = bench.summary();
        (
            json!([summary["input"]["subagents"], summary["tokens"]["input"]]),
            number(&summary["cache"]["hit_rate"]),
        )
    };
    let (of_text, of_trace) = (totals("in.json"), totals("trace.jsonl"));
    assert_eq!(of_text.0, of_trace.0);
    assert!((of_text.1 - of_trace.1).abs() < 0.02, "{} {}", of_text.1, of_trace.1);
}

#[test]
fn a_field_of_a_logged_body_is_sent_or_named() {
    let bench = Bench::new();
    let body = json!({"messages": [said("user", "q")], "n": 2, "extra_body": {"top_k": 3}, "best_of": 4, "novel": false});
    bench.write(
        "in.json",
        json!({"request": body, "error": "", "response": r#"{"error": "none"}"#}),
    );
    let sent = bench.bodies("in.json", "").remove(0);
    assert_eq!([&sent["n"], &sent["top_k"], &sent["best_of"]], [2, 3, 4]);
    assert_eq!(bench.notes(), r#"["left out `novel` (1 time)"]"#);
    let (_simulator, url) = bench.simulator(INSTANT);
    bench.replay(&url, "--api anthropic");
    assert_has(&bench.warning("field_refused").unwrap(), "the input's best_of, n,");
}
