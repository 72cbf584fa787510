//! The audit from the server's own tokens, and tokenizers in other formats.

use crate::support::*;

/// A token for each byte of the messages, each of which opens with two of its own.
fn tokens_of(body: &Value) -> Vec<u8> {
    let Some(messages) = body["messages"].as_array() else {
        return body["prompt"].as_str().unwrap().into();
    };
    let text = |message: &Value| format!("<>{}", message["content"].as_str().unwrap());
    (messages.iter().map(text).collect::<String>() + "<>").into()
}

/// Describes itself as vLLM. Its `/tokenize` gives `extra` more tokens than its usage counts.
fn server(extra: usize) -> Mock {
    Mock::handling_all(move |request, wire| match request.path.as_str() {
        "/v1/models" => wire.reply("200 OK", json!({"data": [{"id": "m", "owned_by": "vllm"}]})),
        "/tokenize" => wire.reply(
            "200 OK",
            json!({"tokens": ([tokens_of(&request.body), vec![0; extra]].concat())}),
        ),
        "/v1/chat/completions" => {
            let usage =
                json!({"prompt_tokens": tokens_of(&request.body).len(), "completion_tokens": 3});
            wire.stream(
                token("abc") + FINISH + &event(json!({"choices": [], "usage": usage})) + DONE,
            )
        }
        _ => wire.reply("404 Not Found", "{}"),
    })
}

#[test]
fn wrong_or_missing_local_tokens_are_replaced_by_the_servers_after_the_load() {
    for model in ["-m ./model", ""] {
        let (bench, mock) = (Bench::with_turns(&[3]), server(0));
        bench
            .convbench(&format!("-i in.json {model} -u {} --out-dir run", mock.url))
            .expect_code(0);
        let audit = &bench.summary()["cache"]["audit"];
        assert_eq!(json!([audit["template"], audit["approximate"]]), json!(["server", false]));
        // Each turn can hit the prompt before it, and that turn's answer but for its last token.
        assert_eq!(bench.column("input_num_tokens"), [18, 39, 60]);
        assert_eq!(bench.column("ideal_cached_tokens"), [0, 20, 41]);

        let paths: Vec<String> =
            mock.all_requests().into_iter().map(|request| request.path).collect();
        let first_tokenize = paths.iter().position(|path| path == "/tokenize").unwrap();
        assert!(
            !paths[first_tokenize..].iter().any(|path| path.contains("completions")),
            "{paths:?}"
        );
    }
}

#[test]
fn tokens_that_are_not_as_many_as_the_server_counted_are_not_used() {
    let (bench, mock) = (Bench::with_turns(&[3]), server(1));
    bench.replay(&mock.url, "");
    let audit = &bench.summary()["cache"]["audit"];
    assert_eq!(json!([audit["template"], audit["approximate"]]), json!(["assumed", true]));
}

#[test]
fn a_folder_with_a_tiktoken_file_counts_tokens() {
    use base64::Engine;
    let bench = Bench::new();
    let tokens = (0..=u8::MAX).map(|byte| vec![byte]).chain([b"ab".to_vec()]);
    let line =
        |(rank, token)| format!("{} {rank}\n", base64::prelude::BASE64_STANDARD.encode(token));
    bench.write("kimi/tiktoken.model", tokens.enumerate().map(line).collect::<String>());
    bench.write("in.json", json!([{"messages": [{"role": "user", "content": "abab<|end|>"}]}]));
    let refused = bench.convbench("inspect -i in.json -m ./kimi").expect_code(2);
    assert_has(&refused.stderr, "tokenizer_config.json");

    bench.write(
        "kimi/tokenizer_config.json",
        json!({"added_tokens_decoder": {"257": {"content": "<|end|>"}}}),
    );
    let inspected = bench.convbench("inspect -i in.json -m ./kimi --json").expect_code(0);
    let profile: Value = serde_json::from_str(&inspected.stdout).unwrap();
    assert_eq!(number(&profile["metrics"]["question_size"]["max"]), 3.0);
}
