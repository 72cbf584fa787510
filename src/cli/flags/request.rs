//! What each request asks for.

use std::ffi::OsStr;

use super::flag::{self, Flag};
use super::options::Options;
use crate::base::error::Result;
use crate::cli::values;

pub(super) fn flags() -> Vec<Flag> {
    vec![
        Flag::value("limit-min-tokens", "N", values::answer_length, |o| {
            &mut o.spec.request.min_tokens
        })
        .may_be_negative()
        .help(
            "min_tokens; 0 is the length of the dataset's answer, and a negative number sends none",
        ),
        Flag::value("limit-max-tokens", "N", values::answer_length, |o| {
            &mut o.spec.request.max_tokens
        })
        .may_be_negative()
        .help(
            "max_tokens; 0 is the length of the dataset's answer, and a negative number sends none",
        ),
        Flag::switch_off("no-stream", |o| &mut o.spec.request.stream)
            .help("Ask for whole replies; TTFT and TPOT are then unknown"),
        Flag::switch("send-conversation-id", |o| &mut o.spec.request.send_conversation_id).help(
            "Send the conversation's id as the field conversation_id and the header X-Session-ID",
        ),
        Flag::switch("chain-responses", |o| &mut o.spec.request.chain_responses)
            .help("With --api responses, send previous_response_id in place of the history"),
        Flag::choice("history", "HISTORY", |o| &mut o.spec.request.history)
            .help("Whose answers go into the history; dataset gives two runs identical prompts"),
        Flag::switch("keep-reasoning", |o| &mut o.spec.request.keep_reasoning)
            .help("Send the model's reasoning back in the history"),
        Flag::switch_off("no-chat-template", |o| &mut o.spec.request.chat_template)
            .help("With --api completions, send the messages' bare text"),
        Flag::optional("extra-args", "JSON|@FILE", values::json_or_file, |o| {
            &mut o.spec.request.extra_args
        })
        .json()
        .secret()
        .help("Fields to merge into every body; null removes one"),
        Flag::optional("query-template", "JSON|@FILE", values::json_or_file, |o| {
            &mut o.spec.request.query_template
        })
        .json()
        .secret()
        .help("A body to start from; with %p or %messages in it, the whole body"),
    ]
}

pub(super) fn sampling_flags() -> Vec<Flag> {
    vec![
        Flag::optional("temperature", "X", values::not_negative, |o| {
            &mut o.spec.request.sampling.temperature
        })
        .help("Randomness of the answers [default: 0]"),
        Flag::optional("top-p", "X", values::share, |o| &mut o.spec.request.sampling.top_p)
            .help("Sample from the likeliest tokens that add up to this share"),
        Flag::optional("top-k", "N", values::integer, |o| &mut o.spec.request.sampling.top_k)
            .may_be_negative()
            .help("Sample from this many of the likeliest tokens"),
        Flag::optional("frequency-penalty", "X", values::finite, |o| {
            &mut o.spec.request.sampling.frequency_penalty
        })
        .may_be_negative()
        .help("Discourage tokens by how often they have appeared"),
        Flag::optional("presence-penalty", "X", values::finite, |o| {
            &mut o.spec.request.sampling.presence_penalty
        })
        .may_be_negative()
        .help("Discourage tokens that have appeared at all"),
        Flag::optional("repetition-penalty", "X", values::not_negative, |o| {
            &mut o.spec.request.sampling.repetition_penalty
        })
        .help("Scale down tokens that have appeared; 1 is neutral"),
        Flag::custom("logprobs", "N", set_logprobs, spell_logprobs)
            .with(|arg| arg.num_args(0..=1))
            .help("Ask for log probabilities, with N alternatives for each token"),
        Flag::optional("n-choices", "N", values::count, |o| &mut o.spec.request.sampling.n_choices)
            .help("Answers for each request; the first goes into the history"),
        Flag::list("stop", "TEXT", values::text, |o| &mut o.spec.request.sampling.stop)
            .with(|arg| arg.num_args(1..))
            .help("End an answer at any of these texts"),
        Flag::list("stop-token-ids", "ID", values::integer, |o| {
            &mut o.spec.request.sampling.stop_token_ids
        })
        .with(|arg| arg.num_args(1..))
        .comma_separated()
        .help("End an answer at any of these tokens"),
        Flag::optional("request-seed", "N", values::integer, |o| {
            &mut o.spec.request.sampling.request_seed
        })
        .may_be_negative()
        .help("The seed that the server samples with [default: 0]"),
        Flag::switch("ignore-eos", |o| &mut o.spec.request.sampling.ignore_eos)
            .help("Generate past the end of the answer, up to max_tokens"),
    ]
}

fn set_logprobs(options: &mut Options, values: &[&OsStr]) -> Result<()> {
    let sampling = &mut options.spec.request.sampling;
    sampling.logprobs = true;
    sampling.top_logprobs = match values.first() {
        Some(value) => Some(values::integer(flag::text(value)?)?),
        None => None,
    };
    Ok(())
}

fn spell_logprobs(options: &mut Options) -> Vec<Option<String>> {
    let sampling = &options.spec.request.sampling;
    if !sampling.logprobs {
        return Vec::new();
    }
    vec![sampling.top_logprobs.map(|alternatives| alternatives.to_string())]
}
