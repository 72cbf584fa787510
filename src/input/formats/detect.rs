//! Telling which format a document has.

use std::path::Path;

use super::agent_log::{self, AgentLog};
use super::conversations::{self, ConversationsJson, OneConversation};
use super::format::Format;
use super::name::FormatName;
use super::prompts::{self, Prompts};
use super::questions::{self, Questions};
use super::sharegpt::ShareGpt;
use super::sizes::{self, Sizes};
use super::trace::{self, Trace};
use super::transcripts::{Atif, ClaudeCode, Codex, Filler};
use super::ultrachat::{self, UltraChat};
use super::weka::{self, Weka};
use super::wildchat::WildChat;
use super::{template, transcripts};
use crate::base::error::{Error, Result};
use crate::base::text::excerpt;
use crate::input::document::{Document, Origin};
use crate::input::record::JsonObject;
use crate::input::request_log;

/// A file may open with records that say nothing of its format.
pub const MAX_RECORDS_CHECKED: usize = 20;
/// The keys of an unrecognised record that the error lists.
const MAX_KEYS_LISTED: usize = 20;

/// The order matters, because a record with `messages` may have a `prompt` as well.
const DETECTED: [FormatName; 16] = {
    use FormatName::*;
    [
        Trace,
        ClaudeCode,
        Codex,
        Atif,
        RequestLog,
        Conversations,
        Sharegpt,
        Wildchat,
        Bailian,
        Mooncake,
        Weka,
        AgentLog,
        Questions,
        Ultrachat,
        Prompts,
        Sizes,
    ]
};

/// Returns the format that recognises the document. If the user `named` one, only that is tried.
pub fn detect(named: Option<FormatName>, document: &Document) -> Result<FormatName> {
    let first_record = document.peek(0)?;
    let later =
        (1..document.len().min(MAX_RECORDS_CHECKED)).map_while(|index| document.peek(index).ok());
    let records: Vec<JsonObject> = std::iter::once(first_record).chain(later).collect();
    let candidates: &[FormatName] = if named.is_some() { named.as_slice() } else { &DETECTED };
    for record in &records {
        for &name in candidates {
            let is_recognised = match name {
                FormatName::RequestLog if named.is_some() => request_log::holds_requests(record),
                FormatName::RequestLog => request_log::is_log(record, &records, document),
                _ => recognises(name, record),
            };
            if is_recognised {
                return Ok(name);
            }
        }
    }
    Err(unknown(&records[0], named.is_some(), document.origin() == Origin::Table)
        .at(document.place(0)))
}

/// Whether a record has a key under which datasets have their text. Its other keys are then labels,
/// even if a log or a transcript has the same ones.
pub fn has_dataset_key(has: &dyn Fn(&str) -> bool) -> bool {
    let keys = [
        "messages",
        "conversations",
        "conversation",
        "turns",
        "question",
        "instruction",
        "prompt",
        "query",
    ];
    keys.into_iter().any(has)
}

fn recognises(name: FormatName, record: &JsonObject) -> bool {
    match name {
        FormatName::Conversations => {
            record.contains_key("messages") || conversations::is_message(record)
        }
        FormatName::Requests => record.contains_key("messages"),
        FormatName::Sharegpt => record.contains_key("conversations"),
        FormatName::Wildchat => record.contains_key("conversation"),
        FormatName::Mooncake => sizes::is_mooncake(record),
        FormatName::Bailian => sizes::is_bailian(record),
        FormatName::Sizes => sizes::has_sizes(record),
        FormatName::Weka => weka::recognises(record),
        FormatName::Trace => trace::recognises(record),
        FormatName::AgentLog => agent_log::recognises(record),
        FormatName::Questions => questions::recognises(record),
        FormatName::Ultrachat => ultrachat::recognises(record),
        // Lines of text have been turned into records of prompts by now.
        FormatName::Prompts | FormatName::Lines => prompts::recognises(record),
        FormatName::ClaudeCode | FormatName::Codex
            if has_dataset_key(&|key| record.contains_key(key)) =>
        {
            false
        }
        FormatName::ClaudeCode => transcripts::is_claude_code(record),
        FormatName::Codex => transcripts::is_codex(record),
        FormatName::Atif => transcripts::is_atif(record),
        FormatName::RequestLog | FormatName::Generator => false,
    }
}

/// Makes the reader of a file that has been recognised. A request log and a generator config have
/// readers of another kind.
pub fn implementation<'a>(
    name: FormatName,
    document: &Document,
    path: &'a Path,
    filler: &'a Filler,
) -> Result<Box<dyn Format + 'a>> {
    Ok(match name {
        FormatName::Conversations if conversations::is_message(&document.peek(0)?) => {
            Box::new(OneConversation)
        }
        FormatName::Conversations => Box::new(ConversationsJson { whole_requests: false }),
        FormatName::Requests => Box::new(ConversationsJson { whole_requests: true }),
        FormatName::Sharegpt => Box::new(ShareGpt),
        FormatName::Wildchat => Box::new(WildChat),
        FormatName::Mooncake | FormatName::Bailian | FormatName::Sizes => {
            Box::new(Sizes::new(name, document))
        }
        FormatName::Weka => Box::new(Weka),
        FormatName::Trace => Box::new(Trace),
        FormatName::AgentLog => Box::new(AgentLog),
        FormatName::Questions => Box::new(Questions),
        FormatName::Ultrachat => Box::new(UltraChat),
        FormatName::Prompts | FormatName::Lines => Box::new(Prompts),
        FormatName::ClaudeCode => Box::new(ClaudeCode { path, filler }),
        FormatName::Codex => Box::new(Codex { filler }),
        FormatName::Atif => Box::new(Atif { path, filler }),
        FormatName::RequestLog | FormatName::Generator => unreachable!("it holds no conversations"),
    })
}

fn unknown(record: &JsonObject, is_named: bool, is_table: bool) -> Error {
    let error = ["error", "detail"].iter().find_map(|key| record.get(*key));
    if let Some(error) = error.filter(|error| !error.is_null() && record.len() <= 3) {
        let problem = format!(
            "it is a server's error, and not the dataset: {}",
            excerpt(&error.to_string(), 200)
        );
        return Error::input(problem).hint("download it again");
    }
    if record.contains_key("custom_id")
        && (record.contains_key("response") || record.contains_key("result"))
    {
        return Error::input("it holds a batch's results, and none of its requests")
            .hint("give the file that the batch was made from");
    }
    let problem = if is_named { "not the format that --format names" } else { "unknown format" };
    let keys = record.keys().take(MAX_KEYS_LISTED).map(|key| excerpt(key, 40));
    let error =
        Error::input(format!("{problem}; its keys are: {}", Vec::from_iter(keys).join(", ")));
    if is_table {
        return error.hint(format!(
            "a table's first line must name its columns. Pass --prompt-template '{}' to build a \
             prompt from them, or --format lines for a prompt on each line",
            template::suggestion(record).unwrap_or("{COLUMN}".into())
        ));
    }
    match template::suggestion(record) {
        Some(text) => error.hint(format!(
            "to make a prompt of each record, pass something like --prompt-template '{text}'"
        )),
        None => error.hint(
            "a record needs messages, a prompt or counts of tokens; docs/inputs.md has the formats",
        ),
    }
}
