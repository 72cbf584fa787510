//! The APIs, and the flags that shape a request.

use crate::support::*;

pub const CHATML: &str = "{% for m in messages %}<{{ m.role }}> {{ m.content }} </> {% endfor %}{% if add_generation_prompt %}<assistant> {% endif %}";

#[test]
fn every_dialect_replays_against_the_simulator_streamed_and_whole() {
    let bench = Bench::with_turns(&[2]);
    bench.write("model/chat_template.jinja", CHATML);
    for api in [
        "chat",
        "completions",
        "dashscope",
        "anthropic",
        "responses",
        "responses --chain-responses",
    ] {
        for (mode, chunks) in [("", 3), ("--no-stream", 1)] {
            let (_simulator, url) = bench.simulator("-m model --block-size 1");
            bench.replay(&url, &format!("--api {api} {mode}"));
            let [first, second] = &bench.records()[..] else { panic!("{api} {mode}") };
            // The first prompt, and all of its answer but the last token.
            assert_eq!(
                number(&second["cached_tokens"]),
                number(&first["input_num_tokens"]) + 2.0,
                "{api} {mode}"
            );
            assert_eq!(
                [&second["output_num_tokens"], &second["output_num_chunks"]],
                [3, chunks],
                "{api} {mode}"
            );
            assert_eq!(bench.warning("field_refused"), None);
        }
    }
}

#[test]
fn several_choices_all_count_and_the_first_enters_the_history() {
    let bench = Bench::with_turns(&[2]);
    let (_simulator, url) = bench.simulator("-m model");
    for api in ["chat", "dashscope", "completions --no-chat-template"] {
        bench.replay(&url, &format!("--n-choices 3 --api {api}"));
        assert_eq!(
            (bench.column("output_num_tokens"), bench.column("input_num_content_tokens")),
            (vec![json!(9); 2], vec![json!(3), json!(9)]),
            "{api}"
        );
        assert_eq!(bench.warning("output_length_differs"), None);
    }
}

#[test]
fn completions_render_the_history_with_the_models_template() {
    let (bench, server) = (
        Bench::with_turns(&[2]),
        Mock::start(|_, wire| wire.stream(event(json!({"choices": [{"text": "live"}]})) + DONE)),
    );
    assert_has(
        &bench.start(&server.url, "--api completions").wait().expect_code(2).stderr,
        "--no-chat-template",
    );
    bench.write(
        "model/tokenizer_config.json",
        json!({"chat_template": "{{ raise_exception('no users') }}"}),
    );
    assert_has(
        &bench.start(&server.url, "--api completions").wait().expect_code(2).stderr,
        "refuses conversation c0",
    );

    bench.write("model/tokenizer_config.json", json!({"chat_template": CHATML}));
    bench.replay(&server.url, "--api completions --logprobs 2");
    let second = &server.requests()[1];
    assert_eq!((second.path.as_str(), &second.body["logprobs"]), ("/v1/completions", &json!(2)));
    assert_eq!(
        second.body["prompt"],
        "<user> question c0 t1 </> <assistant> live </> <user> question c0 t2 </> <assistant> "
    );
}

#[test]
fn anthropic_gets_its_headers_and_its_reasoning_back_signed() {
    let server =
        Mock::handling_all(|_, wire| wire.stream(include_str!("../replies/anthropic.sse")));
    Bench::with_turns(&[2]).replay(&server.url, "--api anthropic --api-key k --keep-reasoning");
    let second = &server.requests()[1];
    assert_eq!(
        [&second.path, &second.headers["x-api-key"], &second.headers["anthropic-version"]],
        ["/v1/messages", "k", "2023-06-01"]
    );
    let expected = json!([{"type": "thinking", "thinking": "Hm.", "signature": "sig"}, {"type": "text", "text": "Café 😀\n"}]);
    assert_eq!(second.body["messages"][1]["content"], expected);
}

#[test]
fn sampling_flags_reach_the_body() {
    let server = Mock::healthy();
    Bench::with_turns(&[1]).replay(
        &server.url,
        "--temperature 0.5 --top-p 0.9 --top-k -1 --frequency-penalty -0.5 --presence-penalty 1 --repetition-penalty 1.1 \
         --logprobs 3 --n-choices 2 --stop a,b c --stop d --stop-token-ids 1,2 --request-seed 7 --ignore-eos \
         --extra-args '{\"min_tokens\": null, \"priority\": 1}' --affinity-header X-Route",
    );
    let request = &server.requests()[0];
    let expected = json!({
        "temperature": 0.5, "top_p": 0.9, "top_k": -1, "frequency_penalty": -0.5, "presence_penalty": 1.0,
        "repetition_penalty": 1.1, "logprobs": true, "top_logprobs": 3, "n": 2, "stop": ["a,b", "c", "d"],
        "stop_token_ids": [1, 2], "seed": 7, "ignore_eos": true, "min_tokens": null, "priority": 1,
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, value)| assert_eq!(&request.body[name], value, "{name}"));
    assert_eq!(request.headers["x-route"], "c0");
}

#[test]
fn a_server_with_its_own_path_and_body_is_reached() {
    let (bench, server) = (Bench::with_turns(&[1]), Mock::healthy());
    bench.write("body.json", json!({"engine": "%m", "text": "%p", "limit": "%max_tokens"}));
    bench.replay(
        &format!("{}/generate", server.url),
        "--query-template @body.json --extra-args '{\"tier\": 2}'",
    );
    let request = &server.requests()[0];
    assert_eq!(
        (request.path.as_str(), &request.body),
        (
            "/generate",
            &json!({"engine": "./model", "text": "question c0 t1", "limit": 3, "tier": 2})
        )
    );
}

#[test]
fn the_datasets_history_is_sent_whatever_the_server_says() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    bench.replay(&server.url, "--history dataset -o out.json");
    assert_eq!(
        server.requests()[1].contents(),
        ["question c0 t1", "the recorded answer", "question c0 t2"]
    );
    assert_eq!(bench.json("out.json")[0]["messages"][1]["content"], "answer c0 t1");
}

#[test]
fn only_the_warm_up_is_capped() {
    let bench = Bench::with_turns(&[2]);
    bench.replay(&Mock::healthy().url, "--warmup-step --warmup-max-tokens 1");
    assert_eq!(
        [bench.column("requested_min_tokens"), bench.column("requested_max_tokens")],
        [[1, 3]; 2]
    );
}

#[test]
fn debug_shows_requests_and_events() {
    let log = Bench::with_turns(&[1]).replay(&Mock::healthy().url, "--debug").stderr;
    for part in [
        "--- probe",
        "> POST /v1/chat/completions",
        "\"content\":\"question c0 t1\"",
        "< 200 OK",
        " ms: data: [DONE]",
    ] {
        assert_has(&log, part);
    }
}

#[test]
fn a_hosted_model_runs_without_a_tokenizer() {
    let (bench, server) = (
        Bench::with_turns(&[1]),
        Mock::start(|_, wire| wire.stream_paced([token("a b"), token(" c") + &ending(3)])),
    );
    bench.replay(&server.url, "-m hosted-4o");
    // "the recorded answer" has 19 characters.
    assert_eq!(server.requests()[0].body["max_tokens"], 5);
    assert_has(&bench.warning("no_tokenizer").unwrap(), "--tokenizer");
    let record = &bench.records()[0];
    assert_eq!((&record["token_source"], record["tpot_ms"].is_number()), (&json!("server"), true));
    assert_eq!(
        [&record["output_num_first_chunk_tokens"], &record["approx_cached_percent"]],
        [&json!(null); 2]
    );

    bench.replay(&server.url, "-m hosted-4o --tokenizer model");
    assert_eq!(
        (&server.requests()[1].body["max_tokens"], bench.warning("no_tokenizer")),
        (&json!(3), None)
    );
}
