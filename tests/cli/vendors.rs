//! What particular vendors and gateways demand of a request, as their sources and guides describe.

use crate::support::*;

#[test]
fn a_compressed_reply_is_not_asked_for_and_is_named() {
    let server = Mock::start(|request, wire| match request.number {
        0 => wire.reply("200 OK\r\ncontent-encoding: gzip", "\x1f\x08"),
        1 => wire.reply("500 Oops\r\ncontent-encoding: br", "\x1b\x03"),
        _ => wire.answer(request),
    });
    let bench = Bench::with_turns(&[1; 3]);
    bench.replay(&server.url, "");
    assert_eq!(server.requests()[0].headers["accept-encoding"], "identity");
    let errors = bench.column("error");
    assert_has(errors[0].as_str().unwrap(), "compressed with gzip");
    assert_has(errors[1].as_str().unwrap(), "compressed with br");
}

#[test]
#[ignore = "needs a hosts file of its own, which takes namespaces"]
fn real_resolver_with_several_addresses_gets_connections_at_each() {
    let bench = Bench::with_turns(&[1; 12]);
    let port = free_port();
    let _simulators = ["127.0.0.1", "127.0.0.2"]
        .map(|host| bench.simulator(&format!("{INSTANT} --host {host} --port {port}")));
    bench.write("hosts", "127.0.0.1 pool.test\n127.0.0.2 pool.test\n");
    let run = format!("$CONVBENCH -i in.json -u pool.test:{port} --out-dir run -p 12 --workers 1");
    let line = format!("unshare --mount sh -c 'mount --bind hosts /etc/hosts && {run}'");
    let mut command = bench.shell(&line);
    command.env("RESOLV_MULTI", "on");
    Running::start(command).wait().expect_code(0);

    for host in ["127.0.0.1", "127.0.0.2"] {
        let curl = bench.shell(&format!("curl --silent http://{host}:{port}/metrics"));
        let page = Running::start(curl).wait().expect_code(0).stdout;
        let queries = page.lines().find(|line| line.starts_with("vllm:prefix_cache_queries"));
        let tokens: f64 = queries.unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        assert!(tokens >= number(&bench.summary()["tokens"]["input"]) / 2.0, "{host}: {tokens}");
    }
}

fn is_short_id(id: &Value) -> bool {
    id.as_str().is_some_and(|id| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()))
}

#[test]
fn a_made_up_call_id_has_nine_letters_or_digits() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    let said = |from: &str, value: &str| json!({"from": from, "value": value});
    let call = said("function_call", r#"{"name": "f", "arguments": {}}"#);
    let messages = [said("human", "q"), call, said("observation", "result"), said("gpt", "a")];
    bench.write("in.json", json!([{"conversations": messages}]));
    bench.replay(&server.url, "");
    let sent = &server.requests()[1].body["messages"];
    assert!(is_short_id(&sent[1]["tool_calls"][0]["id"]), "{sent}");
    assert_eq!(sent[1]["tool_calls"][0]["id"], sent[2]["tool_call_id"]);
}

/// Lists this one model, and passes every prompt to the handler.
fn listing(model: Value, handle: impl Fn(&Request, &mut Wire) + Send + Sync + 'static) -> Mock {
    Mock::handling_all(move |request, wire| match request.method.as_str() {
        "GET" if request.path == "/v1/models" => wire.reply("200 OK", json!({"data": [model]})),
        "GET" => wire.reply("404 Not Found", "{}"),
        _ => handle(request, wire),
    })
}

#[test]
fn a_header_that_names_the_model_masks_it_only_where_it_is_shown() {
    let server = listing(json!({"id": "Qwen/Qwen3-8B"}), |request, wire| wire.answer(request));
    let bench = Bench::with_turns(&[1]);
    let flags = "--out-dir run --header 'X-Model: Qwen/Qwen3-8B'";
    let ended = bench.convbench(&format!("-i in.json -u {} {flags}", server.url)).expect_code(0);
    assert_eq!(server.requests()[0].body["model"], "Qwen/Qwen3-8B");
    for shown in
        [ended.stdout, ended.stderr, bench.read("run/run.json"), bench.read("run/report.html")]
    {
        assert!(!shown.contains("Qwen3-8B"), "{shown}");
    }
}

/// The vendor's host is only a name here: the mock is the proxy, and answers in its place.
#[test]
fn the_key_of_openai_never_goes_to_another_vendors_host() {
    let cases = [
        ("anthropic", "api.anthropic.com", false),
        ("dashscope", "dashscope-intl.aliyuncs.com", false),
        ("anthropic", "not-anthropic.com.test", true),
    ];
    for (api, host, gets_key) in cases {
        let proxy = Mock::handling_all(|_, wire| wire.reply("401 No", "no key"));
        let bench = Bench::with_turns(&[1]);
        let flags = format!("--api {api} -u http://{host} --proxy {}", proxy.url);
        let mut command = bench.command(&format!("-i in.json -m ./model {flags}"));
        command.env("OPENAI_API_KEY", "sk-for-openai");
        let log = Running::start(command).wait().expect_code(1).stderr;
        let headers = format!("{:?}", proxy.all_requests()[0].headers);
        assert_eq!(headers.contains("sk-for-openai"), gets_key, "{host}");
        assert_eq!(log.contains(&format!("{}_API_KEY", api.to_uppercase())), !gets_key, "{log}");
    }
}

/// An agent's conversation of three requests, with a system prompt, a tool and two calls of it.
pub fn agent_conversation(id: &str) -> Value {
    let parameters = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let tool = json!({"type": "function", "function": {"name": "read", "description": "Read a file from the disk", "parameters": parameters}});
    let mut messages = vec![
        json!({"role": "system", "content": "You are a careful programmer."}),
        json!({"role": "user", "content": format!("Find the bug in {id}.")}),
    ];
    for number in 1..=2 {
        let call_id = format!("call_{id}_{number}");
        let function = json!({"name": "read", "arguments": r#"{"path": "main.rs"}"#});
        let calls = json!([{"id": call_id, "type": "function", "function": function}]);
        messages.push(json!({"role": "assistant", "content": null, "reasoning_content": "I should look.", "tool_calls": calls}));
        messages.push(json!({"role": "tool", "tool_call_id": call_id, "content": "fn main() {}"}));
    }
    messages.push(
        json!({"role": "assistant", "content": "The function is empty, and that is the bug."}),
    );
    json!({"id": id, "tools": [tool], "messages": messages})
}

fn agent_bench() -> Bench {
    let bench = Bench::new();
    bench.write("in.json", json!([agent_conversation("a")]));
    bench
}

fn anthropic_reply(wire: &mut Wire, blocks: &Value) {
    let usage = json!({"input_tokens": 40, "output_tokens": 9});
    let mut events = event(json!({"type": "message_start", "message": {"usage": usage}}));
    for block in blocks.as_array().unwrap() {
        let mut opening = block.clone();
        let mut deltas = Vec::new();
        for key in ["thinking", "signature", "text"] {
            if let Some(text) = block.get(key) {
                opening[key] = json!("");
                deltas.push(json!({"type": format!("{key}_delta"), key: text}));
            }
        }
        events += &event(json!({"type": "content_block_start", "content_block": opening}));
        for delta in deltas {
            events += &event(json!({"type": "content_block_delta", "delta": delta}));
        }
    }
    events += &event(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}));
    wire.stream(events + &event(json!({"type": "message_stop"})));
}

fn anthropic(owner: &str, blocks: Value) -> Mock {
    listing(json!({"id": "m", "owned_by": owner}), move |_, wire| anthropic_reply(wire, &blocks))
}

#[test]
fn an_engine_gets_a_bearer_token_and_min_tokens_through_the_anthropic_api() {
    for (owner, min_tokens) in [("vllm", json!(3)), ("someone", json!(null))] {
        let server = anthropic(owner, json!([{"type": "text", "text": "a"}]));
        Bench::with_turns(&[1]).replay(&server.url, "--api anthropic --api-key the-key");
        let request = &server.requests()[0];
        assert_eq!(request.headers["x-api-key"], "the-key");
        assert_eq!(request.headers["authorization"], "Bearer the-key");
        assert_eq!(request.body["min_tokens"], min_tokens);
    }
}

#[test]
fn anthropics_models_get_breakpoints_after_the_tools_and_the_system_prompt() {
    let breakpoint = json!({"type": "ephemeral"});
    let server = anthropic("someone", json!([{"type": "text", "text": "a"}]));
    agent_bench().replay(&server.url, "--api anthropic");
    let body = &server.requests()[2].body;
    for marked in [body, &body["tools"][0], &body["system"][0]] {
        assert_eq!(marked["cache_control"], breakpoint, "{body}");
    }

    for (model, breakpoints) in [("anthropic/claude", 3), ("openai/gpt", 0)] {
        let server = Mock::healthy();
        agent_bench().replay(&server.url, &format!("--served-model-name {model}"));
        let body = &server.requests()[2].body;
        let places = [body, &body["tools"][0], &body["messages"][0]["content"][0]];
        let marked = places.iter().filter(|place| place["cache_control"] == breakpoint).count();
        assert_eq!(
            (marked, body.to_string().matches("cache_control").count()),
            (breakpoints, breakpoints)
        );
    }
}

#[test]
fn thinking_blocks_go_back_as_they_came_and_never_unsigned() {
    let blocks = json!([
        {"type": "thinking", "thinking": "First.", "signature": "one"},
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "text", "text": "So far, é."},
        {"type": "thinking", "thinking": "Second.", "signature": "two"},
        {"type": "text", "text": "Done."},
    ]);
    let server = anthropic("someone", blocks.clone());
    let bench = Bench::with_turns(&[2]);
    let mut input = bench.json("in.json");
    input[0]["stop"] = json!("x");
    bench.write("in.json", input);
    bench.replay(&server.url, "--api anthropic --keep-reasoning");
    let body = &server.requests()[1].body;
    assert_eq!(body["messages"][1]["content"], blocks);
    assert_eq!(body["stop_sequences"], json!(["x"]));

    agent_bench().replay(&server.url, "--api anthropic --keep-reasoning");
    assert!(!server.requests().pop().unwrap().body.to_string().contains("thinking"));
}

/// Refuses, with these words, each body for which `is_refused` holds.
fn demanding(words: &'static str, is_refused: fn(&Value) -> bool) -> Mock {
    listing(json!({"id": "m"}), move |request, wire| {
        if is_refused(&request.body) {
            wire.reply("400 Bad", json!({"error": {"message": words}}));
        } else {
            wire.answer(request);
        }
    })
}

/// The messages of a body that hold tool calls.
fn calls(body: &Value) -> impl Iterator<Item = &Value> {
    body["messages"].as_array().unwrap().iter().filter(|message| message["tool_calls"].is_array())
}

#[test]
fn the_probe_finds_what_a_server_demands_of_tools_however_it_words_it() {
    type Demand = (&'static str, fn(&Value) -> bool, &'static str, Value);
    let demands: [Demand; 5] = [
        (
            "\"auto\" tool choice requires --enable-auto-tool-choice",
            |body| body["tools"].is_array() && body["tool_choice"] != "none",
            "/tools/0/function/name",
            json!("read"),
        ),
        (
            "Missing `reasoning_content` field in the assistant message",
            |body| calls(body).any(|message| message["reasoning_content"].is_null()),
            "/messages/2/reasoning_content",
            json!("I will call a tool."),
        ),
        (
            "property 'reasoning_content' is unsupported",
            |body| calls(body).any(|message| message["reasoning_content"].is_string()),
            "/messages/2/role",
            json!("assistant"),
        ),
        (
            "Function call is missing a thought_signature",
            |body| calls(body).any(|message| message["tool_calls"][0]["extra_content"].is_null()),
            "/messages/4/tool_calls/0/extra_content/google/thought_signature",
            json!("skip_thought_signature_validator"),
        ),
        (
            "Tool call id was call_a_1 but must be a-z, A-Z, 0-9, with a length of 9",
            |body| calls(body).any(|message| !is_short_id(&message["tool_calls"][0]["id"])),
            "/messages/3/tool_call_id",
            json!(null),
        ),
    ];
    for (own_words, is_refused, pointer, expected) in demands {
        for words in [own_words, "invalid request"] {
            let (bench, server) = (agent_bench(), demanding(words, is_refused));
            if own_words.starts_with("Missing") {
                bench.write("in.json", bench.read("in.json").replace("I should look.", ""));
            }
            bench.replay(&server.url, "");
            assert_eq!(bench.column("outcome"), ["ok"; 3], "{words}");
            let body = &server.requests()[2].body;
            let expected = match &expected {
                Value::Null => &body["messages"][2]["tool_calls"][0]["id"],
                other => other,
            };
            assert_eq!(body.pointer(pointer), Some(expected), "{words}");
            let warnings = bench.summary()["warnings"].to_string();
            assert_eq!(warnings.matches("field_refused").count(), 1, "{warnings}");
        }
    }
}

#[test]
fn a_template_that_ignores_tools_gets_a_warning() {
    for renders_tools in [true, false] {
        let server = listing(json!({"id": "m"}), move |request, wire| {
            let tools = if renders_tools && request.body["tools"].is_array() { 50 } else { 0 };
            let usage = json!({"prompt_tokens": 30 + tools, "completion_tokens": 1});
            wire.stream(
                token("a") + FINISH + &event(json!({"choices": [], "usage": usage})) + DONE,
            );
        });
        let bench = agent_bench();
        bench.replay(&server.url, "");
        assert_eq!(bench.warning("tools_ignored").is_none(), renders_tools);
    }
}

#[test]
fn images_that_the_server_refuses_are_found_before_the_load() {
    let server = demanding("not a multimodal model", |body| body.to_string().contains("image_url"));
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    let chat = |content: Value| json!({"messages": [{"role": "user", "content": content}]});
    let bench = Bench::new();
    bench.write("in.json", json!([chat(json!([image]))]));
    let log = bench.start(&server.url, "").wait().expect_code(1).stderr;
    assert_has(&log, "with an image or other media, as the input has");
    assert_has(&log, "not a multimodal model");
    assert_eq!(server.count(), 0);

    // A few such conversations do not keep the others from running.
    bench.write(
        "in.json",
        json!([chat(json!([image])), chat(json!("a")), chat(json!("b")), chat(json!("c"))]),
    );
    bench.replay(&server.url, "");
    assert_has(&bench.warning("input_refused").unwrap(), "About 25.0% of the conversations");
}

#[test]
fn a_multimodal_model_of_dashscope_is_found_on_its_own_path() {
    let server = listing(json!({"id": "m"}), |request, wire| {
        if !request.path.ends_with("/multimodal-generation/generation") {
            return wire.reply(
                "400 Bad",
                json!({"code": "InvalidParameter", "message": "url error, please check url"}),
            );
        }
        let message = json!({"role": "assistant", "content": [{"text": "seen"}]});
        wire.stream(event(
            json!({"output": {"choices": [{"message": message, "finish_reason": "stop"}]}}),
        ));
    });
    Bench::with_turns(&[2]).replay(&server.url, "--api dashscope");
    let messages = &server.requests()[1].body["input"]["messages"];
    assert_eq!(messages[1]["content"], json!([{"text": "seen"}]));
}
