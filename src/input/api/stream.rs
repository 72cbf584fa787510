//! Putting a recorded stream of events together into the reply that the API gives without streaming.

use serde_json::{Value, json};

use crate::base::sse::{SseEvent, SseParser};

/// No real reply has more blocks or calls, and a made-up index must not fill the memory.
const MOST_ITEMS: usize = 1024;

/// Returns None if the body is neither a JSON object or list, nor events.
pub fn whole_reply(body: &[u8]) -> Option<Value> {
    if body.trim_ascii_start().starts_with(b"{") || body.trim_ascii_start().starts_with(b"[") {
        return serde_json::from_slice(body).ok();
    }
    let mut reply = json!({});
    let mut add = |event: SseEvent| {
        if let Ok(event @ Value::Object(_)) = serde_json::from_slice(event.data) {
            add_event(event, &mut reply);
        }
        Ok(())
    };
    let mut parser = SseParser::default();
    parser.feed(body, &mut add).and_then(|()| parser.finish(&mut add)).ok()?;
    for block in reply.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(Value::String(json)) = block.as_object_mut()?.shift_remove("partial_json") {
            block["input"] = serde_json::from_str(&json).unwrap_or(json!({}));
        }
    }
    if reply == json!({}) { None } else { Some(reply) }
}

fn add_event(mut event: Value, reply: &mut Value) {
    match event["type"].as_str().unwrap_or("") {
        // The Responses API ends with the whole reply.
        _ if event["response"].is_object() => *reply = event["response"].take(),
        "message_start" if event["message"].is_object() => *reply = event["message"].take(),
        "content_block_start" | "content_block_delta" => {
            let Some(block) = item_at(&mut reply["content"], &event["index"]) else { return };
            overwrite(block, event["content_block"].take());
            if let Some(delta) = event["delta"].as_object_mut() {
                delta.shift_remove("type");
            }
            append(block, event["delta"].take());
        }
        "message_delta" => {
            overwrite(reply, event["delta"].take());
            // A gateway fills the counts that it does not have at hand with zeros.
            let counts_input = event["usage"]["cache_read_input_tokens"].as_u64() > Some(0);
            merge(&mut reply["usage"], event["usage"].take(), |count, later| {
                if later != 0 || counts_input || count.is_null() {
                    *count = later;
                }
            });
        }
        "error" if event["error"].is_null() => reply["error"] = event,
        "" | "error" => add_chunk(event, reply),
        _ => {}
    }
}

/// Adds a chunk of a chat or a text completion.
fn add_chunk(mut chunk: Value, reply: &mut Value) {
    let choices = chunk["choices"].take();
    overwrite(reply, chunk);
    for mut choice in
        choices.as_array().into_iter().flatten().filter(|own| own.is_object()).cloned()
    {
        let Some(whole) = item_at(&mut reply["choices"], &choice["index"]) else { continue };
        overwrite(whole, json!({"finish_reason": choice["finish_reason"]}));
        append(whole, json!({"text": choice["text"]}));
        let mut delta = choice["delta"].take();
        if !delta.is_object() {
            continue;
        }
        let calls = delta["tool_calls"].take();
        append(&mut whole["message"], delta);
        whole["message"]["role"] = "assistant".into();
        for call in calls.as_array().into_iter().flatten() {
            let Some(whole) = item_at(&mut whole["message"]["tool_calls"], &call["index"]) else {
                continue;
            };
            overwrite(whole, json!({"id": call["id"], "type": call["type"]}));
            append(&mut whole["function"], call["function"].clone());
        }
    }
}

/// The object at this index of a list, which grows to have it.
fn item_at<'a>(list: &'a mut Value, index: &Value) -> Option<&'a mut Value> {
    let index =
        usize::try_from(index.as_u64().unwrap_or(0)).ok().filter(|&own| own < MOST_ITEMS)?;
    if list.is_null() {
        *list = json!([]);
    }
    let items = list.as_array_mut()?;
    if items.len() <= index {
        items.resize(index + 1, json!({}));
    }
    items.get_mut(index).filter(|item| item.is_object())
}

/// Has `combine` put each field of `part` that is not null into the same field of `whole`.
fn merge(whole: &mut Value, part: Value, combine: impl Fn(&mut Value, Value)) {
    let Value::Object(fields) = part else { return };
    if !whole.is_object() {
        *whole = json!({});
    }
    for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        combine(&mut whole[key], value);
    }
}

/// An empty text replaces nothing, so that a later chunk cannot blank out an id.
fn overwrite(whole: &mut Value, part: Value) {
    merge(whole, part, |field, value| {
        if value != "" || field.is_null() {
            *field = value;
        }
    });
}

fn append(whole: &mut Value, part: Value) {
    merge(whole, part, |field, value| match (field, value) {
        (Value::String(text), Value::String(more)) => *text += &more,
        (field, value) => *field = value,
    });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;
    use crate::input::api::RecordedReply;

    #[test]
    fn a_stream_gives_what_the_whole_reply_does() {
        let samples = [
            [
                include_str!("../../../tests/replies/chat.sse"),
                include_str!("../../../tests/replies/chat.json"),
            ],
            [
                include_str!("../../../tests/replies/anthropic.sse"),
                include_str!("../../../tests/replies/anthropic.json"),
            ],
            [
                include_str!("../../../tests/replies/responses.sse"),
                include_str!("../../../tests/replies/responses.json"),
            ],
        ];
        for sample in samples.into_iter().flatten() {
            let RecordedReply { answer, usage, .. } = RecordedReply::read(sample.into());
            let answer = answer.unwrap();
            assert!(answer.text().starts_with("Café"), "{sample}");
            assert_eq!(answer.tool_calls[0]["function"]["name"], "f", "{sample}");
            assert_eq!([usage.input, usage.output], [Some(30), Some(9)], "{sample}");
        }
    }

    #[test]
    fn zeros_in_the_last_usage_replace_no_count() {
        let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 80, "output_tokens": 1});
        let start = json!({"type": "message_start", "message": {"usage": usage}});
        let usage = json!({"input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 50});
        let end = json!({"type": "message_delta", "delta": {}, "usage": usage});
        let reply = whole_reply(format!("data: {start}\n\ndata: {end}\n\n").as_bytes()).unwrap();
        assert_eq!(
            reply["usage"],
            json!({"input_tokens": 100, "cache_read_input_tokens": 80, "output_tokens": 50})
        );
    }

    fn any_event() -> impl Strategy<Value = Value> {
        let words = ["message_start", "message_delta", "content_block_delta", "error", ""];
        let keys = "type|choices|delta|message|content|index|tool_calls|function|usage|response";
        let leaf = prop_oneof![
            prop::sample::select(words.to_vec()).prop_map(Value::from),
            (0..3u8).prop_map(Value::from)
        ];
        leaf.prop_recursive(5, 40, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((keys, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(property_config())]

        #[test]
        fn events_of_any_shape_give_an_object_or_nothing(events in prop::collection::vec(any_event(), 0..8)) {
            let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
            prop_assert!(whole_reply(stream.as_bytes()).is_none_or(|reply| reply.is_object()));
        }
    }
}
