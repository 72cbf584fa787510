//! The settings that shape each request.

use serde_json::{Map, Value, json};

use crate::base::error::{Error, Result};
use crate::dialect::{Codec, RequestOptions};
use crate::records::is_set;
use crate::spec::{JsonSource, RunSpec, SamplingSpec};
use crate::workload::AnswerLength;

/// The codec lacks the model's name and chat template, which may have to wait for the server.
pub fn codec(spec: &RunSpec) -> Result<Codec> {
    let request = &spec.request;
    let codec = Codec::new(RequestOptions {
        api: spec.server.chosen_api(),
        own_dialect: spec.server.own_dialect.clone(),
        is_vendors_own: spec.server.is_vendors_own(),
        stream: request.stream,
        send_conversation_id: request.send_conversation_id,
        chains_responses: request.chain_responses,
        openai_fields: sampling_fields(&request.sampling),
        lengths_are_given: request.min_tokens != AnswerLength::Recorded
            || request.max_tokens != AnswerLength::Recorded,
        omits_default_seed: spec.load.preset.is_some(),
        query_template: body_fields("--query-template", request.query_template.as_ref())?,
        extra_args: body_fields("--extra-args", request.extra_args.as_ref())?,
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

/// The fields of an OpenAI chat request, which each API arranges in its own way.
fn sampling_fields(sampling: &SamplingSpec) -> Map<String, Value> {
    let all = [
        ("temperature", json!(sampling.temperature)),
        ("top_p", json!(sampling.top_p)),
        ("top_k", json!(sampling.top_k)),
        ("frequency_penalty", json!(sampling.frequency_penalty)),
        ("presence_penalty", json!(sampling.presence_penalty)),
        ("repetition_penalty", json!(sampling.repetition_penalty)),
        ("logprobs", json!(sampling.logprobs || sampling.top_logprobs.is_some())),
        ("top_logprobs", json!(sampling.top_logprobs)),
        ("n", json!(sampling.n_choices)),
        ("stop", json!(sampling.stop)),
        ("stop_token_ids", json!(sampling.stop_token_ids)),
        ("seed", json!(sampling.request_seed)),
        ("ignore_eos", json!(sampling.ignore_eos)),
    ];
    let mut fields = Map::new();
    for (name, value) in all {
        if is_set(&value) {
            fields.insert(name.into(), value);
        }
    }
    fields
}

fn body_fields(flag: &str, source: Option<&JsonSource>) -> Result<Map<String, Value>> {
    match source {
        Some(source) => source.read().map_err(|error| error.at(flag)),
        None => Ok(Map::new()),
    }
}
