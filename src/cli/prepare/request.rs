//! The flags that shape each request.

use serde_json::{Map, Value, json};

use crate::base::error::{Error, Result};
use crate::cli::flags::{RunFlags, SamplingFlags};
use crate::cli::reading::text_or_file;
use crate::dialect::{Api, Codec, RequestOptions};

/// Without the model's name and chat template, which may have to wait for the server.
pub fn codec(flags: &RunFlags) -> Result<Codec> {
    let request = &flags.request;
    if request.no_chat_template && flags.server.api() != Api::Completions {
        return Err(Error::usage("--no-chat-template needs --api completions")
            .hint("with the other APIs, the server applies the template"));
    }
    let codec = Codec::new(RequestOptions {
        api: flags.server.api(),
        own_dialect: flags.own_dialect.clone(),
        stream: !request.no_stream,
        send_conversation_id: request.send_conversation_id,
        keep_reasoning: request.keep_reasoning,
        sampling: sampling_fields(&request.sampling),
        lengths_are_given: request.limit_min_tokens != 0 || request.limit_max_tokens != 0,
        query_template: json_object(request.query_template.as_deref())
            .map_err(|error| error.at("--query-template"))?,
        extra_args: json_object(request.extra_args.as_deref())
            .map_err(|error| error.at("--extra-args"))?,
        ..RequestOptions::default()
    })?;
    let flag = match codec.unsupported_field() {
        None => return Ok(codec),
        Some("n") => "n-choices".to_owned(),
        Some("seed") => "request-seed".to_owned(),
        Some(field) => field.replace('_', "-"),
    };
    Err(Error::usage(format!("--{flag}: this --api has no such setting"))
        .hint("leave it out, or send a field anyway with --extra-args"))
}

fn sampling_fields(flags: &SamplingFlags) -> Map<String, Value> {
    let fields = [
        ("temperature", json!(flags.temperature)),
        ("top_p", json!(flags.top_p)),
        ("top_k", json!(flags.top_k)),
        ("frequency_penalty", json!(flags.frequency_penalty)),
        ("presence_penalty", json!(flags.presence_penalty)),
        ("repetition_penalty", json!(flags.repetition_penalty)),
        ("logprobs", json!(flags.logprobs.is_some())),
        ("top_logprobs", json!(flags.logprobs.flatten())),
        ("n", json!(flags.n_choices)),
        ("stop", json!(flags.stop)),
        ("stop_token_ids", json!(flags.stop_token_ids)),
        ("seed", json!(flags.request_seed)),
        ("ignore_eos", json!(flags.ignore_eos)),
    ];
    let is_given = |value: &Value| ![json!(null), json!(false), json!([])].contains(value);
    fields
        .into_iter()
        .filter(|(_, value)| is_given(value))
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// Errors never quote the text, which may hold a key.
fn json_object(given: Option<&str>) -> Result<Map<String, Value>> {
    let Some(given) = given else { return Ok(Map::new()) };
    let text = text_or_file(given)?;
    let problem = match serde_json::from_str(&text) {
        Ok(Value::Object(fields)) => return Ok(fields),
        Ok(_) => "not a JSON object".to_owned(),
        Err(error) => format!("not valid JSON: {error}"),
    };
    Err(Error::usage(problem).hint("write it like '{\"key\": \"value\"}', or name a file as @FILE"))
}
