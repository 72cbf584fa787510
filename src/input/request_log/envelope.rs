//! A record that is a request's body, or has one inside: the lines of `convbench record`, of a batch,
//! of LiteLLM's logs, and of any application's own.

use serde_json::Value;

use super::entry::Exchange;
use crate::base::error::Result;
use crate::input::api::{RecordedUsage, is_error};
use crate::input::formats::OUTPUT_KEYS;
use crate::input::notes;
use crate::input::record::{JsonObject, Record};
use crate::input::values::{
    MILLISECOND, SECOND, START_KEYS, is_since_epoch, moment, normalize_numbers, parse_if_json,
    time_between,
};

pub const BODY_KEYS: [&str; 7] =
    ["request", "body", "request_body", "params", "payload", "proxy_server_request", "modelInput"];
/// These repeat what other keys say, or describe the server that was recorded.
const REDUNDANT: [&str; 17] = [
    "ttft_ms",
    "completionStartTime",
    "response_time",
    "request_duration_ms",
    "total_tokens",
    "prompt_tokens",
    "input_tokens",
    "input_length",
    "response_cost",
    "request_tags",
    "error_str",
    "response_cost_failure_debug_info",
    "standard_built_in_tools_params",
    "total_cost",
    "guardrail_information",
    "requester_metadata",
    "saved_cache_cost",
];

pub fn is_body(value: &Value) -> bool {
    let value = if value.is_string() { &parse_if_json(value.clone()) } else { value };
    ["messages", "input", "prompt"].iter().any(|key| !value[key].is_null())
        || value.get("body").is_some_and(is_body)
}

pub fn read(record: &mut Record) -> Result<Exchange> {
    let url = record.take_first(&["url", "path", "endpoint", "call_type"]);
    let status = record.take_first(&["status", "status_code"]);
    let mut exchange = Exchange {
        url: url.as_str().unwrap_or("").to_owned(),
        id: record.id(&["custom_id", "id", "request_id", "recordId"]),
        session: record.id(&["session_id", "conversation_id", "thread_id", "trace_id"]),
        reply: record.take_first(&["response", "response_body"]),
        ..Exchange::default()
    };
    if is_failure(&status) || is_error(record.peek("error")) {
        exchange.skipped = Some(notes::FAILED_REQUEST);
    } else if record.take("cache_hit").to_string().to_lowercase().contains("true") {
        exchange.skipped = Some(notes::GATEWAYS_OWN);
    }
    read_times(record, &mut exchange)?;
    let of_usage = RecordedUsage::read(&record.take("usage")).output;
    exchange.output_tokens = record.tokens(&OUTPUT_KEYS)?.filter(|&tokens| tokens > 0).or(of_usage);
    record.ignore(&REDUNDANT);
    exchange.body = take_body(record, &mut exchange)?;
    unwrap_reply(&mut exchange)?;
    Ok(exchange)
}

fn is_failure(status: &Value) -> bool {
    match normalize_numbers(status.clone()) {
        Value::Number(code) => code.as_u64() >= Some(400),
        other => matches!(other.as_str(), Some("failure" | "failed" | "error")),
    }
}

fn read_times(record: &mut Record, exchange: &mut Exchange) -> Result<()> {
    // AIPerf's traces count milliseconds from their start.
    let is_trace = record.has("output_length") || record.has("delay");
    exchange.start = record.moment(&START_KEYS, if is_trace { MILLISECOND } else { SECOND })?;
    if !is_trace && exchange.start.is_some_and(|start| !start.is_zero() && !is_since_epoch(start)) {
        record.note(notes::TIME_IN_SECONDS);
    }
    exchange.wait = record.milliseconds("delay")?;
    let end = record.moment(&["endTime", "end_time"], SECOND)?;
    let stated = record.milliseconds(record.first_of(&["latency_ms", "duration_ms"]))?;
    exchange.latency = time_between(exchange.start, end).or(stated);
    Ok(())
}

/// A reply may be given with its status and the time of its end around its body.
fn unwrap_reply(exchange: &mut Exchange) -> Result<()> {
    let reply = &mut exchange.reply;
    let Some(key) = ["body", "body_raw"].into_iter().find(|key| !reply[key].is_null()) else {
        return Ok(());
    };
    if is_failure(&reply["status_code"]) || is_failure(&reply["status"]) {
        exchange.skipped = Some(notes::FAILED_REQUEST);
    }
    let end = moment(&reply["timestamp"], "timestamp", SECOND)?;
    exchange.latency = exchange.latency.or(time_between(exchange.start, end));
    *reply = reply[key].take();
    Ok(())
}

fn take_body(record: &mut Record, exchange: &mut Exchange) -> Result<JsonObject> {
    if let Some(key) = BODY_KEYS.iter().find(|key| is_body(record.peek(key))) {
        let request = record.take(key);
        let mut request = record.child(request)?;
        // LiteLLM's spend logs have the messages a second time.
        record.ignore(&["messages"]);
        if !is_body(request.peek("body")) {
            return Ok(request.take_rest());
        }
        // A request may be given with its URL, its time and its headers around its body.
        exchange.url = request.text("url").unwrap_or(std::mem::take(&mut exchange.url));
        exchange.start = exchange.start.or(request.moment(&START_KEYS, SECOND)?);
        let body = request.take("body");
        return Ok(request.child(body)?.take_rest());
    }
    let mut body = JsonObject::new();
    if let Value::Object(parameters) = parse_if_json(record.take("model_parameters")) {
        body = parameters;
    }
    exchange.has_labels = true;
    body.extend(record.take_rest());
    Ok(body)
}
