//! Telling which format a document has.

use strum::VariantArray;

use super::agent_log::AgentLog;
use super::conversations::ConversationsJson;
use super::format::Format;
use super::mooncake::Mooncake;
use super::name::FormatName;
use super::prompts::Prompts;
use super::questions::Questions;
use super::sharegpt::ShareGpt;
use super::ultrachat::UltraChat;
use super::weka::Weka;
use super::wildchat::WildChat;
use crate::base::error::{Error, Result};
use crate::input::document::Document;

/// A file may open with a few records that say nothing of its format.
const MAX_RECORDS_CHECKED: usize = 20;
/// The keys of an unrecognised record that the error lists.
const MAX_KEYS_LISTED: usize = 20;

/// Returns the format that recognises the document. If the user `named` one, only that is tried.
pub fn detect(named: Option<FormatName>, document: &Document) -> Result<&'static dyn Format> {
    let first_record = document.object(0)?;
    let found = first_to_recognise(&candidates(named), document);
    // A record that was mended here is counted when it is parsed again for its conversation.
    document.take_mended();
    if let Some(format) = found {
        return Ok(format);
    }

    let problem =
        if named.is_some() { "not the format that --format names" } else { "unknown format" };
    let keys: Vec<&str> = first_record.keys().map(String::as_str).take(MAX_KEYS_LISTED).collect();
    let error = Error::input(format!("{problem}; its keys are: {}", keys.join(", ")));
    Err(error.at(document.place(0)).hint(
        "a record needs one of messages, conversations, conversation, data, turns, \
         user_questions, question, instruction, prompt, hash_ids or requests; or \
         conversation_id with role",
    ))
}

/// Finds a format whose records are too large to parse just to tell what they are.
pub fn detect_in_text(named: Option<FormatName>, text: &str) -> Option<&'static dyn Format> {
    candidates(named).into_iter().find(|format| format.recognises_text(text))
}

fn candidates(named: Option<FormatName>) -> Vec<&'static dyn Format> {
    let names = match named {
        Some(name) => &[name],
        None => FormatName::VARIANTS,
    };
    names.iter().copied().filter_map(implementation).collect()
}

/// Returns None for a generator config, which holds no conversations.
fn implementation(name: FormatName) -> Option<&'static dyn Format> {
    match name {
        FormatName::Conversations => Some(&ConversationsJson { whole_requests: false }),
        FormatName::Requests => Some(&ConversationsJson { whole_requests: true }),
        FormatName::Sharegpt => Some(&ShareGpt),
        FormatName::Wildchat => Some(&WildChat),
        FormatName::Mooncake => Some(&Mooncake),
        FormatName::Weka => Some(&Weka),
        FormatName::AgentLog => Some(&AgentLog),
        FormatName::Questions => Some(&Questions),
        FormatName::Ultrachat => Some(&UltraChat),
        // Lines of text have been turned into records of prompts by now.
        FormatName::Prompts | FormatName::Lines => Some(&Prompts),
        FormatName::Generator => None,
    }
}

/// Tries the document's first records in order, and gives up at one that cannot be parsed.
fn first_to_recognise(
    candidates: &[&'static dyn Format],
    document: &Document,
) -> Option<&'static dyn Format> {
    for index in 0..document.len().min(MAX_RECORDS_CHECKED) {
        let record = document.object(index).ok()?;
        for &format in candidates {
            if format.recognises(&record) {
                return Some(format);
            }
        }
    }
    None
}
