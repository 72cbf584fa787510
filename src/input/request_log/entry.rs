//! One logged request, read from its body and its reply.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::pool::{GroupId, Pool};
use crate::base::conversation::{Message, Role};
use crate::base::error::{Error, Result};
use crate::base::logged_prompt::into_groups;
use crate::base::text::grouped;
use crate::base::traced_prompt::MOST_TOKENS;
use crate::input::api::{RecordedReply, instructions, read_messages, take_request_fields};
use crate::input::notes::{self, InputNote};
use crate::input::record::{JsonObject, Record};
use crate::input::values::{id_text, parse_if_json};

const OTHER_ENDPOINTS: [&str; 12] = [
    "embed",
    "count_tokens",
    "input_tokens",
    "moderation",
    "rerank",
    "tokenize",
    "/score",
    "/audio/",
    "speech",
    "transcription",
    "/images/",
    "image_generation",
];
/// Engines take these beside OpenAI's own. In a dataset, a key of such a name may be a label.
const ENGINE_FIELDS: [&str; 12] = [
    "guided_json",
    "guided_regex",
    "guided_choice",
    "guided_grammar",
    "best_of",
    "use_beam_search",
    "length_penalty",
    "bad_words",
    "skip_special_tokens",
    "enable_thinking",
    "priority",
    "verbosity",
];
/// These say how a reply is delivered, stored or billed, or who asked for it.
const NOT_OF_LOAD: [&str; 19] = [
    "model",
    "stream",
    "user",
    "store",
    "service_tier",
    "safety_identifier",
    "include",
    "anthropic_version",
    "anthropic_beta",
    "request_id",
    "stream_options",
    "prompt_cache_key",
    "prompt_cache_retention",
    "cache_control",
    "extra_headers",
    "timeout",
    "max_retries",
    "return_cached_tokens_details",
    "client_metadata",
];

/// What a container knows of a request.
#[derive(Default)]
pub struct Exchange {
    pub url: String,
    pub body: JsonObject,
    pub reply: Value,
    /// A reply was saved, even if `reply` is null because it could not be decoded.
    pub has_reply: bool,
    /// Why it is not to be sent, if the container knows a reason.
    pub skipped: Option<InputNote>,
    /// The body is the whole record, so a key that no API has may be a label of the log's.
    pub has_labels: bool,
    pub id: Option<String>,
    pub session: Option<String>,
    pub start: Option<Duration>,
    pub latency: Option<Duration>,
    /// The time from the previous answer, where that is given in place of the start.
    pub wait: Option<Duration>,
    pub output_tokens: Option<u32>,
}

pub struct Entry {
    pub id: Option<String>,
    pub session: Option<String>,
    pub groups: Vec<GroupId>,
    pub fields: Arc<JsonObject>,
    pub answer: Option<GroupId>,
    pub answer_tokens: Option<u32>,
    pub max_tokens: Option<u32>,
    pub start: Option<Duration>,
    pub latency: Option<Duration>,
    pub wait: Option<Duration>,
    pub response_id: Option<String>,
    /// The request named this response in place of its history.
    pub previous_response_id: Option<String>,
    /// Its first group is the field `instructions`, which a chain does not carry on.
    pub has_instructions: bool,
}

impl Entry {
    /// Returns None for an exchange that is skipped, with a note of why.
    pub fn read(exchange: Exchange, parent: &Record, pool: &Pool) -> Result<Option<Self>> {
        let Exchange { url, mut body, reply, .. } = exchange;
        // OpenAI's client merges this into the body, and a log may have it from before that.
        if let Some(Value::Object(extra)) = body.shift_remove("extra_body") {
            body.extend(extra);
        }
        let mut body = parent.child(body.into())?;
        let has_reply = exchange.has_reply
            || ![Value::Null, "".into(), "{}".into(), json!({}), json!([])].contains(&reply);
        let reply = RecordedReply::read(reply);
        // A bare body for embeddings has the same keys as one for the Responses API.
        let model = body.peek("model").as_str().unwrap_or("");
        let is_for_embeddings = model.contains("embed") && body.has("input");
        let skip = |mut body: Record, note: InputNote| {
            body.note(note);
            body.ignore_rest();
            Ok(None)
        };
        if is_other_endpoint(&url) || is_for_embeddings {
            return skip(body, notes::NOT_GENERATION);
        } else if let Some(why) = exchange.skipped {
            return skip(body, why);
        } else if reply.is_error {
            return skip(body, notes::FAILED_REQUEST);
        }

        let system = instructions(&mut body, &["system", "instructions"]);
        let has_instructions = system.is_some();
        let mut messages = match take_messages(&mut body)? {
            Ok(messages) => messages,
            Err(why) => return skip(body, why),
        };
        drop_cache_marks(&mut messages);
        let groups = group_messages(system, messages);

        let mut fields = take_request_fields(&mut body)?;
        for name in ENGINE_FIELDS {
            if body.has(name) {
                fields.insert(name.into(), body.take(name));
            }
        }
        let max_tokens = take_length_limit(&mut fields);
        let answer_tokens = exchange.output_tokens.or(reply.usage.output);
        if answer_tokens > Some(MOST_TOKENS) {
            let most = grouped(MOST_TOKENS.into());
            return Err(Error::input(format!("its answer is over {most} tokens")));
        }
        // The count is of all the choices together.
        let choices = fields.get("n").and_then(Value::as_u64).unwrap_or(1).clamp(1, 1024) as u32;
        let is_answer_known = answer_tokens.is_some() || reply.answer.is_some();
        if has_reply && !is_answer_known {
            body.note(notes::UNREADABLE_REPLY);
        }
        let own_session = id_text(&body.take("metadata")["session_id"]);
        let session =
            exchange.session.or(body.id(&["session_id", "conversation_id"])).or(own_session);
        let previous_response_id = body.id(&["previous_response_id"]);
        body.ignore(&NOT_OF_LOAD);
        if !exchange.has_labels {
            body.note_rest();
        }
        Ok(Some(Self {
            id: exchange.id,
            session,
            groups: groups.into_iter().map(|group| pool.add_group(group)).collect(),
            fields: pool.add_fields(fields),
            answer: reply.answer.map(|answer| pool.add_group(vec![answer])),
            answer_tokens: answer_tokens.map(|tokens| tokens.div_ceil(choices)),
            // An answer is asked for at its recorded length, and a limit counts only without one.
            max_tokens: if is_answer_known { None } else { max_tokens },
            start: exchange.start,
            latency: exchange.latency,
            wait: exchange.wait,
            response_id: reply.id,
            previous_response_id,
            has_instructions,
        }))
    }
}

/// Whether a URL, or LiteLLM's name for a call, is known to ask for no text.
pub fn is_other_endpoint(url: &str) -> bool {
    // The name of a host or of a deployment may have any word in it.
    !is_text_endpoint(url) && OTHER_ENDPOINTS.iter().any(|word| path_of(url).contains(word))
}

pub fn is_text_endpoint(url: &str) -> bool {
    ["/completions", "/messages", "/responses"].iter().any(|end| path_of(url).ends_with(end))
}

fn path_of(url: &str) -> String {
    url.split('?').next().unwrap_or("").to_lowercase()
}

/// Takes the messages of a Chat, Messages, Responses or Completions body, or says why it has none.
fn take_messages(body: &mut Record) -> Result<std::result::Result<Vec<Message>, InputNote>> {
    let key = body.first_of(&["messages", "input", "prompt", "text_input"]);
    let content = body.take(key);
    let messages = match if key == "messages" { parse_if_json(content) } else { content } {
        Value::Array(items) if items.iter().all(Value::is_object) => read_messages(items, body)?,
        Value::Array(items) if key != "messages" => match &items[..] {
            [Value::String(text)] => vec![Message::new(Role::User, text.as_str())],
            _ => return Ok(Err(notes::SEVERAL_PROMPTS)),
        },
        Value::Array(items) => read_messages(items, body)?,
        Value::String(text) => vec![Message::new(Role::User, text)],
        Value::Null if body.has("contents") => return Ok(Err(notes::OTHER_API)),
        _ => Vec::new(),
    };
    let is_redacted = |message: &Message| message.content == "redacted-by-litellm";
    if messages.is_empty() || messages.iter().any(is_redacted) {
        return Ok(Err(notes::NO_MESSAGES));
    }
    if key == "prompt" {
        body.note(notes::TEXT_COMPLETION);
    }
    Ok(Ok(messages))
}

/// The instructions that open a request are one group, whether they were a field or messages.
fn group_messages(system: Option<Message>, messages: Vec<Message>) -> Vec<Vec<Message>> {
    let mut groups = into_groups(messages);
    if let Some(system) = system {
        match groups.first_mut() {
            Some(first) if first[0].is_instruction() => first.insert(0, system),
            _ => groups.insert(0, vec![system]),
        }
    }
    groups
}

/// Takes out every field that bounds the answer's length, and returns the upper bound.
fn take_length_limit(fields: &mut JsonObject) -> Option<u32> {
    let mut take = |name: &str| u32::try_from(fields.shift_remove(name)?.as_u64()?).ok();
    take("min_tokens");
    let max_tokens = take("max_tokens");
    take("max_completion_tokens").or(max_tokens)
}

/// An application moves its cache breakpoints with each turn, and convbench sets its own.
fn drop_cache_marks(messages: &mut [Message]) {
    let parts = messages.iter_mut().filter_map(|message| message.content.as_array_mut()).flatten();
    for part in parts.filter_map(Value::as_object_mut) {
        part.shift_remove("cache_control");
    }
}
