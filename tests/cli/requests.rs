//! What a request holds.

use crate::support::*;

fn first_request(flags: &str) -> Request {
    let server = Mock::healthy();
    Bench::with_turns(&[1]).replay(&server.url, flags);
    server.requests().remove(0)
}

#[test]
fn the_default_request_is_that_of_the_vllm_script() {
    let request = first_request("--trust-remote-code");
    let expected = json!({
        "model": "./model",
        "messages": [{"role": "user", "content": "question c0 t1"}],
        "temperature": 0,
        "seed": 0,
        "stream": true,
        "stream_options": {"include_usage": true},
        "min_tokens": 3,
        "max_tokens": 3,
    });
    assert_eq!((request.path.as_str(), request.body), ("/v1/chat/completions", expected));
    assert!(!request.headers.contains_key("authorization"));
}

#[test]
fn flags_reach_the_body_and_the_headers() {
    let request = first_request(
        "--served-model-name other --limit-min-tokens -1 --limit-max-tokens 7 --send-conversation-id \
         --api-key sk-1 --header 'X-A: b=c' --header X-D=e:f",
    );
    assert_eq!([&request.body["model"], &request.body["conversation_id"]], ["other", "c0"]);
    assert_eq!((request.body.get("min_tokens"), &request.body["max_tokens"]), (None, &json!(7)));
    let headers =
        ["authorization", "x-a", "x-d", "x-session-id"].map(|name| request.headers[name].as_str());
    assert_eq!(headers, ["Bearer sk-1", "b=c", "e:f", "c0"]);
}

#[test]
fn the_key_comes_from_the_environment_by_default() {
    let (bench, server) = (Bench::with_turns(&[1]), Mock::healthy());
    let mut command = bench.command(&format!(
        "run -i in.json -m model/tokenizer.json -u 127.0.0.1:{}/v1/",
        server.port
    ));
    command.env("OPENAI_API_KEY", "sk-from-env");
    Running::start(command).wait().expect_code(0);
    assert_eq!(server.requests()[0].headers["authorization"], "Bearer sk-from-env");
}

#[test]
fn without_streaming_ttft_and_tpot_are_unknown() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    bench.replay(&server.url, "--no-stream");
    let request = &server.requests()[1];
    assert_eq!(
        (&request.body["stream"], request.body.get("stream_options")),
        (&json!(false), None)
    );
    assert_eq!(request.contents()[1], "answer c0 t1");
    let record = &bench.records()[0];
    assert_eq!(
        [&record["ttft_ms"], &record["tpot_ms"], &record["output_num_tokens"]],
        [&json!(null), &json!(null), &json!(3)]
    );
    assert_eq!(bench.warning("not_streamed"), None);
}

#[test]
fn an_id_cannot_start_a_header() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    let id = "é\r\nX-Evil: 1";
    bench.write("in.json", json!([{"id": id, "messages": [{"role": "user", "content": "q"}]}]));
    bench.replay(&server.url, "--send-conversation-id");
    let request = &server.requests()[0];
    assert_eq!(
        (request.headers["x-session-id"].as_str(), request.headers.get("x-evil")),
        ("%C3%A9%0D%0AX-Evil: 1", None)
    );
    assert_eq!(request.body["conversation_id"], id);
}

#[test]
fn a_turn_with_no_recorded_answer_asks_for_at_most_256_tokens() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    bench.write("in.json", json!({"conversations": [{"from": "system", "value": "s"}, {"from": "human", "value": "q"}]}));
    bench.replay(&server.url, "");
    let body = &server.requests()[0].body;
    assert_eq!(
        (body.get("min_tokens"), &body["max_tokens"], &body["messages"][0]["role"]),
        (None, &json!(256), &json!("system"))
    );
    assert_eq!(bench.column("input_num_turns"), [2]);
}

#[test]
fn a_long_history_of_many_messages_arrives_whole() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    let questions: Vec<String> =
        (0..80).map(|turn| format!("{turn}{}", "x".repeat(3000))).collect();
    let messages = questions.iter().flat_map(|text| {
        [json!({"role": "user", "content": text}), json!({"role": "assistant", "content": "a"})]
    });
    bench.write("in.json", json!([{"messages": messages.collect::<Value>()}]));
    bench.replay(&server.url, "");
    let last = server.requests().pop().unwrap();
    assert_eq!(last.contents().into_iter().step_by(2).collect::<Vec<_>>(), questions);
}

#[test]
fn generated_sizes_reach_the_server() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    bench.write("configs/book.txt", "call me a benchmark");
    bench.write("configs/c.json", json!({
        "filetype": "generate_conversations", "num_conversations": 2, "text_files": ["book.txt"], "print_stats": true,
        "prompt_input": {"num_turns": 4, "common_prefix_num_tokens": 50, "prefix_num_tokens": 30, "num_tokens": 9},
        "prompt_output": {"num_tokens": {"distribution": "constant", "value": 6}},
    }));
    let ended = bench.replay(&server.url, "-i configs/c.json --no-early-stop");
    let size = |request: &Request| {
        (request.question().split(' ').count(), number(&request.body["max_tokens"]))
    };
    assert_eq!(
        server.requests().iter().map(size).collect::<Vec<_>>(),
        [(89, 6.0), (9, 6.0), (89, 6.0), (9, 6.0)]
    );
    assert_has(server.requests()[0].question(), "call me a benchmark call me");
    assert_has(&ended.stdout, "prompt_output.num_tokens=constant(value=6)");
    assert_has(&ended.stderr, "question_size");
}
