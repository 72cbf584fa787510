use bytes::Buf;
use serde_json::{Value, json};

use crate::base::conversation::{Message, Role};
use crate::dialect::{Adaptation, Api, Codec, Lengths, RequestOptions, TurnRequest};

fn options(api: Api) -> RequestOptions {
    RequestOptions { api, model: "m".into(), stream: true, ..RequestOptions::default() }
}

fn object(value: Value) -> serde_json::Map<String, Value> {
    value.as_object().unwrap().clone()
}

fn body_for(options: RequestOptions, messages: Value) -> Value {
    let (codec, messages) =
        (Codec::new(options).unwrap(), serde_json::from_value::<Vec<Message>>(messages).unwrap());
    let mut lifted = serde_json::Map::new();
    let rest = &codec.opening(messages.to_vec(), &mut lifted);
    let fields = Value::from(lifted).to_string();
    let (history, question, lengths) =
        ([codec.encode(rest)], codec.question(rest), Lengths { min: Some(9), max: Some(9) });
    let (body, _) = codec
        .body(&TurnRequest {
            conversation_id: "c",
            fields: fields.as_bytes(),
            history: &history,
            question: &question,
            lengths,
            previous_response_id: None,
        })
        .unwrap();
    serde_json::from_reader(body.reader()).unwrap()
}

fn messages() -> Value {
    json!([{"role": "system", "content": "s"}, {"role": "user", "content": "say \"%m\""}])
}

fn body(options: RequestOptions) -> Value {
    body_for(options, messages())
}

#[test]
fn each_dialect_has_its_own_layout() {
    let openai_fields = object(json!({"top_k": 5, "stop": ["x"]}));
    let of = |api| body(RequestOptions { openai_fields: openai_fields.clone(), ..options(api) });
    let parameters = json!({"temperature": 0, "seed": 0, "max_tokens": 9, "top_k": 5, "stop": ["x"], "result_format": "message", "incremental_output": true});
    assert_eq!(
        of(Api::Dashscope),
        json!({"model": "m", "input": {"messages": messages()}, "parameters": parameters})
    );
    let system = json!([{"type": "text", "text": "s", "cache_control": {"type": "ephemeral"}}]);
    let anthropic = json!({
        "model": "m", "system": system, "messages": [messages()[1]], "temperature": 0, "stream": true, "max_tokens": 9,
        "top_k": 5, "stop_sequences": ["x"], "cache_control": {"type": "ephemeral"},
    });
    assert_eq!(of(Api::Anthropic), anthropic);
    let completions = of(Api::Completions);
    assert_eq!(
        (&completions["prompt"], completions.get("messages")),
        (&json!("s\n\nsay \"%m\""), None)
    );
}

#[test]
fn tool_calls_and_images_become_anthropic_blocks() {
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{\"a\": 1}"}});
    let history = json!([
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}}]},
        {"role": "assistant", "content": null, "tool_calls": [call("1"), call("2")]},
        {"role": "tool", "tool_call_id": "1", "content": "r"},
        {"role": "tool", "tool_call_id": "2", "content": "r"},
        {"role": "assistant", "content": ""},
    ]);
    let uses =
        ["1", "2"].map(|id| json!({"type": "tool_use", "id": id, "name": "f", "input": {"a": 1}}));
    let results =
        ["1", "2"].map(|id| json!({"type": "tool_result", "tool_use_id": id, "content": "r"}));
    let expected = json!([
        {"role": "user", "content": [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QQ=="}}]},
        {"role": "assistant", "content": uses},
        {"role": "user", "content": results},
        {"role": "assistant", "content": "(empty)"},
    ]);
    assert_eq!(body_for(options(Api::Anthropic), history)["messages"], expected);
}

#[test]
fn flags_beat_the_template_and_extra_arguments_beat_both() {
    let layered = body(RequestOptions {
        query_template: object(
            json!({"messages": [], "temperature": 1, "top_p": 0.1, "top_k": 1, "max_tokens": 4, "user": "%m/%id 5%pure"}),
        ),
        openai_fields: object(json!({"top_p": 0.2, "top_k": 2})),
        extra_args: object(json!({"top_k": 3, "seed": null, "stream_options": {"more": true}})),
        ..options(Api::Chat)
    });
    let expected = json!({
        "model": "m", "messages": messages(), "temperature": 1, "top_p": 0.2, "top_k": 3, "min_tokens": 4, "max_tokens": 4,
        "user": "m/c 5%pure", "stream": true, "stream_options": {"include_usage": true, "more": true},
    });
    assert_eq!(layered, expected);
}

#[test]
fn a_template_with_its_own_place_for_the_prompt_is_the_whole_body() {
    let query_template =
        object(json!({"query": "Q: %p", "past": "%messages", "limit": "%max_tokens"}));
    assert_eq!(
        body(RequestOptions { query_template, ..options(Api::Chat) }),
        json!({"query": "Q: say \"%m\"", "past": messages(), "limit": 9})
    );
}

#[test]
fn fields_that_servers_refuse_together_are_not_sent_together() {
    let extra_args = object(json!({"stream": false, "max_completion_tokens": 5}));
    let sent = body(RequestOptions { extra_args, ..options(Api::Chat) });
    assert_eq!(
        (sent.get("stream_options"), sent.get("max_tokens"), &sent["min_tokens"]),
        (None, None, &json!(5))
    );
}

#[test]
fn adaptations_reach_nested_fields() {
    let sent = body(RequestOptions {
        adaptations: vec![Adaptation::Omit("seed".into())],
        ..options(Api::Dashscope)
    });
    assert_eq!(
        (sent["parameters"].get("seed"), &sent["parameters"]["temperature"]),
        (None, &json!(0))
    );
}

#[test]
fn a_body_shares_its_history_and_reads_the_same_in_any_steps() {
    let codec = Codec::new(RequestOptions::default()).unwrap();
    let history = ["a \"quoted\"\n", "é", "\0convbench history\0"]
        .map(|text| codec.encode(&[Message::new(Role::User, text)]));
    let (body, _) =
        codec.body(&TurnRequest { history: &history, ..TurnRequest::default() }).unwrap();

    let mut slices = [std::io::IoSlice::new(&[]); 16];
    body.chunks_vectored(&mut slices);
    assert!(slices.iter().any(|slice| slice.as_ptr() == history[1].as_ptr()));

    for step in 1..40 {
        let (mut rest, mut read) = (body.clone(), Vec::new());
        while rest.has_remaining() {
            read.extend(rest.copy_to_bytes(step.min(rest.remaining())));
        }
        let contents = serde_json::from_slice::<Value>(&read).unwrap()["messages"].take();
        assert_eq!(
            contents,
            json!(
                ["a \"quoted\"\n", "é", "\0convbench history\0"]
                    .map(|text| json!({"role": "user", "content": text}))
            )
        );
    }
}
