//! OpenTelemetry's spans for generative AI, flat or as OTLP exports them.

use std::time::Duration;

use serde_json::{Value, json};

use super::OnExchange;
use super::entry::Exchange;
use crate::base::error::{Error, Result};
use crate::input::formats::has_dataset_key;
use crate::input::notes;
use crate::input::record::{JsonObject, Record};
use crate::input::values::{
    SECOND, id_text, moment, normalize_numbers, parse_if_json, time_between,
};

/// OTLP, Tempo and Jaeger nest their spans in lists under these keys.
const LIST_KEYS: [&str; 6] =
    ["resourceSpans", "batches", "data", "scopeSpans", "instrumentationLibrarySpans", "spans"];
/// An agent's or a workflow's span repeats the messages of the calls inside it.
const NOT_CALLS: [&str; 6] = ["agent", "workflow", "tool", "embed", "retriev", "rerank"];
/// Each attribute under `gen_ai.request.` with one of these names is the body's field of that name.
const REQUEST_FIELDS: [&str; 8] = [
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "stop_sequences",
];
/// No real attribute's name has this many steps, and a made-up one must not overflow the stack.
const MOST_LEVELS: usize = 64;

/// Whether the record is a span, or holds spans. `field` gives its values.
pub fn recognises<'a>(field: &dyn Fn(&str) -> &'a Value) -> bool {
    let has = |key: &str| !field(key).is_null();
    let has_id = ["span_id", "spanId", "spanID", "trace_id", "context"].into_iter().any(has);
    let holds_spans = |key: &str| {
        let first = &field(key)[0];
        first.is_object() && recognises(&|key| &first[key])
    };
    if has_dataset_key(&has) {
        return false;
    }
    (has_id && (has("attributes") || has("operationName")))
        || has("resourceSpans")
        || has("gen_ai.input.messages")
        || field("spans")[0]["attributes"].is_object()
        || LIST_KEYS.into_iter().any(holds_spans)
}

pub fn read(record: &mut Record, on_exchange: OnExchange) -> Result<()> {
    let mut spans = Vec::new();
    gather_spans(record.take_rest().into(), &mut spans);
    let is_single = spans.len() == 1;
    for (index, span) in spans.into_iter().enumerate() {
        let read = read_span(span, record)
            .and_then(|exchange| exchange.map_or(Ok(()), |own| on_exchange(own, record)));
        read.map_err(
            |error| if is_single { error } else { error.at(format!("span {}", index + 1)) },
        )?;
    }
    Ok(())
}

fn gather_spans(mut value: Value, spans: &mut Vec<Value>) {
    for key in LIST_KEYS {
        if let Some(Value::Array(items)) = value.get_mut(key).map(Value::take) {
            for item in items {
                gather_spans(item, spans);
            }
            return;
        }
    }
    if value.is_object() {
        spans.push(value);
    }
}

/// Returns None for a span that is no call of a model.
fn read_span(mut span: Value, record: &Record) -> Result<Option<Exchange>> {
    let mut attributes = take_attributes(&mut span);
    let session_key =
        |key: &&String| key.ends_with("session.id") || key.ends_with("conversation.id");
    let session = attributes.keys().find(session_key).and_then(|key| id_text(&attributes[key]));
    attributes.retain(|key, _| key.starts_with("gen_ai.") || key.starts_with("llm."));
    let mut attributes = record.child(attributes.into())?;

    let operation = attributes.take_first(&["gen_ai.operation.name", "llm.request.type"]);
    let is_call =
        operation.as_str().is_some_and(|name| !NOT_CALLS.iter().any(|word| name.contains(word)));
    let messages = take_list(
        &mut attributes,
        &["gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages"],
    )?;
    if messages.is_null() || (operation.is_string() && !is_call) {
        if is_call {
            record.note(notes::EMPTY_SPAN);
        }
        attributes.ignore_rest();
        return Ok(None);
    }

    let body = take_body(messages, &mut attributes)?;
    let output_keys = [
        "gen_ai.output.messages",
        "gen_ai.output.text",
        "gen_ai.completion",
        "llm.output_messages",
    ];
    let usage_keys = [
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ];
    let time = |keys: [&str; 3]| {
        let key = keys.into_iter().find(|key| !span[key].is_null()).unwrap_or(keys[0]);
        moment(&span[key], key, SECOND)
    };
    let start = time(["start_time", "startTimeUnixNano", "startTime"])?;
    let end = time(["end_time", "endTimeUnixNano", "endTime"])?;
    let jaegers_latency =
        normalize_numbers(span["duration"].clone()).as_u64().map(Duration::from_micros);
    let trace =
        [&span["traceID"], &span["trace_id"], &span["traceId"], &span["context"]["trace_id"]];
    let status = normalize_numbers(span["status"].clone());
    let has_failed = status["code"] == 2 || status.to_string().contains("ERROR\"");
    let exchange = Exchange {
        body,
        reply: take_list(&mut attributes, &output_keys)?,
        output_tokens: attributes.tokens(&usage_keys)?.filter(|&tokens| tokens > 0),
        session: session.or(trace.into_iter().find_map(id_text)),
        skipped: if has_failed { Some(notes::FAILED_REQUEST) } else { None },
        start,
        latency: time_between(start, end).or(jaegers_latency),
        ..Exchange::default()
    };
    ignore_redundant(&mut attributes);
    Ok(Some(exchange))
}

/// A flat span has its attributes among its own fields.
fn take_attributes(span: &mut Value) -> JsonObject {
    match ["attributes", "tags"].into_iter().find_map(|key| span.get_mut(key).map(Value::take)) {
        Some(Value::Array(pairs)) => from_pairs(&pairs),
        Some(other) => parse_if_json(other).as_object().cloned().unwrap_or_default(),
        None => span.as_object().cloned().unwrap_or_default(),
    }
}

/// Makes the body of the request that a span describes.
fn take_body(messages: Value, attributes: &mut Record) -> Result<JsonObject> {
    let mut body = JsonObject::new();
    body.insert("messages".into(), messages);
    body.insert("system".into(), parse_if_json(attributes.take("gen_ai.system_instructions")));
    let tools =
        take_list(attributes, &["gen_ai.tool.definitions", "llm.request.functions", "llm.tools"])?;
    body.insert("tools".into(), tools);
    for name in REQUEST_FIELDS {
        body.insert(name.into(), attributes.take(&format!("gen_ai.request.{name}")));
    }
    body.insert("n".into(), attributes.take("gen_ai.request.choice.count"));
    if attributes.take("gen_ai.output.type") == "json" {
        body.insert("response_format".into(), json!({"type": "json_object"}));
    }
    body.retain(|_, value| !value.is_null());
    if let Value::Object(parameters) = parse_if_json(attributes.take("llm.invocation_parameters")) {
        for (name, value) in parameters {
            body.entry(name).or_insert(value);
        }
    }
    Ok(body)
}

/// What is left of the usage and of the response says nothing of the request.
fn ignore_redundant(attributes: &mut Record) {
    let is_of_input = |key: &str| {
        ["prompt", "input.", "tool", "instruction"].iter().any(|word| key.contains(word))
    };
    let is_redundant = |key: &&str| !is_of_input(key) || key.contains("token");
    let redundant: Vec<String> =
        attributes.keys().filter(is_redundant).map(str::to_owned).collect();
    attributes.ignore(&Vec::from_iter(redundant.iter().map(String::as_str)));
}

/// OTLP has a list of `{key, value}`, and wraps each value in an object that names its type.
fn from_pairs(pairs: &[Value]) -> JsonObject {
    let field = |pair: &Value| Some((pair["key"].as_str()?.to_owned(), unwrapped(&pair["value"])));
    pairs.iter().filter_map(field).collect()
}

fn unwrapped(value: &Value) -> Value {
    let Some((kind, inner)) = value.as_object().and_then(|fields| fields.iter().next()) else {
        return value.clone();
    };
    let items = inner["values"].as_array().map_or(&[][..], Vec::as_slice);
    match kind.as_str() {
        "arrayValue" => items.iter().map(unwrapped).collect(),
        "kvlistValue" => from_pairs(items).into(),
        _ => inner.clone(),
    }
}

/// Takes the first of these attributes that the span has. Older conventions spread a list over many,
/// such as `gen_ai.prompt.0.role`.
fn take_list(attributes: &mut Record, names: &[&str]) -> Result<Value> {
    for name in names {
        if attributes.has(name) {
            return Ok(parse_if_json(attributes.take(name)));
        }
        let layout = layout_of(attributes, name)?;
        if let Value::Array(items) = take_laid_out(&layout, attributes) {
            return Ok(items
                .into_iter()
                .filter(Value::is_object)
                .map(with_parsed_fields)
                .collect());
        }
    }
    Ok(Value::Null)
}

/// Nests the keys of the attributes that the list `name` is spread over, as in
/// `{"0": {"role": "gen_ai.prompt.0.role"}}`. An index stays a key, so a large one costs no memory.
fn layout_of(attributes: &Record, name: &str) -> Result<Value> {
    let prefix = format!("{name}.");
    let mut layout = Value::Null;
    for key in attributes.keys() {
        let Some(path) = key.strip_prefix(&prefix) else { continue };
        let steps: Vec<&str> = path.split('.').collect();
        if !is_index(steps[0]) || !attributes.has(key) {
            continue;
        }
        if steps.len() > MOST_LEVELS {
            return Err(Error::input(format!(
                "an attribute of `{name}` is nested over {MOST_LEVELS} levels deep"
            )));
        }
        if let Some(place) = place_of(&mut layout, &steps) {
            *place = key.into();
        }
    }
    Ok(layout)
}

/// Returns None if the steps lead through another attribute's value.
fn place_of<'a>(mut place: &'a mut Value, steps: &[&str]) -> Option<&'a mut Value> {
    for &step in steps {
        // OpenInference wraps each item in an object of its kind.
        if ["message", "tool_call", "message_content", "tool"].contains(&step) {
            continue;
        }
        if place.is_string() {
            return None;
        }
        place = &mut place[if step == "contents" { "content" } else { step }];
    }
    Some(place)
}

/// Takes the attributes that a layout names. Those under indices make a list, without any gaps.
fn take_laid_out(layout: &Value, attributes: &mut Record) -> Value {
    match layout {
        Value::String(key) => attributes.take(key),
        Value::Object(parts) if parts.keys().all(|step| is_index(step)) => {
            let mut items = Vec::from_iter(parts);
            items.sort_by_key(|(step, _)| step.parse::<u64>().ok());
            items.into_iter().map(|(_, item)| take_laid_out(item, attributes)).collect()
        }
        Value::Object(parts) => {
            let mut fields = JsonObject::new();
            for (step, part) in parts {
                fields.insert(step.clone(), take_laid_out(part, attributes));
            }
            fields.into()
        }
        _ => Value::Null,
    }
}

fn is_index(step: &str) -> bool {
    step.parse::<u64>().is_ok()
}

/// An attribute can hold a schema or a list of parts only as a string of JSON.
fn with_parsed_fields(mut item: Value) -> Value {
    if let Some(schema) = item.get_mut("json_schema") {
        return parse_if_json(schema.take());
    }
    for key in ["parameters", "input_schema", "content"] {
        let Some(field) = item.get_mut(key) else { continue };
        let parsed = parse_if_json(field.clone());
        if key != "content" || parsed[0]["type"].is_string() {
            *field = parsed;
        }
    }
    item
}
