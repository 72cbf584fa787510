//! Telling a key that may hold content, lengths, times or links from a mere label.

use serde_json::Value;

use crate::base::text::words_of;

/// A key matters if its name has one of these words, or its plural.
const TELLING_WORDS: [&str; 53] = [
    "at",
    "date",
    "datetime",
    "answer",
    "attachment",
    "audio",
    "call",
    "choice",
    "chosen",
    "completion",
    "content",
    "context",
    "conversation",
    "dialog",
    "dialogue",
    "document",
    "file",
    "function",
    "history",
    "image",
    "input",
    "instruction",
    "message",
    "option",
    "output",
    "passage",
    "prompt",
    "query",
    "question",
    "reasoning",
    "request",
    "response",
    "salt",
    "system",
    "text",
    "thinking",
    "tool",
    "video",
    "len",
    "length",
    "token",
    "delay",
    "duration",
    "latency",
    "time",
    "timestamp",
    "ts",
    "wait",
    "arrival",
    "parent",
    "previous",
    "session",
    "thread",
];
/// A table may run the words of a name together, as in `numimages`.
const TELLING_ENDINGS: [&str; 4] = ["images", "tokens", "hashes", "hash_ids"];
/// An id under a name with one of these words ties records together. Any other is a label.
const LINKING_WORDS: [&str; 5] = ["conversation", "parent", "previous", "session", "thread"];
/// A name that ends in one of these words only describes something else, as `question_type` does.
const LABEL_WORDS: [&str; 16] = [
    "category", "count", "format", "hash", "index", "kind", "label", "language", "mode", "model",
    "name", "role", "score", "source", "type", "version",
];
/// No label is as long as this, so such a text matters under any name.
const SHORTEST_PROSE_BYTES: usize = 200;

pub fn seems_to_matter(key: &str, value: &Value) -> bool {
    let is_empty = match value {
        Value::Null | Value::Bool(_) => true,
        Value::Number(_) => false,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    };
    !is_empty && (is_prose(value) || has_telling_name(key))
}

fn is_prose(value: &Value) -> bool {
    match value {
        Value::String(text) => text.len() >= SHORTEST_PROSE_BYTES && !is_one_ascii_word(text),
        Value::Array(items) => items.iter().any(is_prose),
        _ => false,
    }
}

/// A signature, a digest or a link is long too.
fn is_one_ascii_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub fn has_telling_name(key: &str) -> bool {
    let words = words_of(key);
    let has_one_of = |known: &[&str]| {
        let is_known = |word: &str| known.contains(&word);
        words.iter().any(|word| is_known(word) || word.strip_suffix('s').is_some_and(is_known))
    };
    if TELLING_ENDINGS.iter().any(|ending| key.to_lowercase().ends_with(ending)) {
        return true;
    }
    match words.last().map(String::as_str) {
        Some("id" | "ids" | "uuid") => has_one_of(&LINKING_WORDS),
        Some(last) if LABEL_WORDS.contains(&last) => false,
        _ => has_one_of(&TELLING_WORDS),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn content_lengths_times_and_links_matter_and_labels_do_not() {
        let telling = ["context", "Choices", "out_len", "startTime", "session_id", "numimages"];
        for key in telling {
            assert!(seems_to_matter(key, &json!("1")), "{key}");
            assert!(!seems_to_matter(key, &json!("")), "{key}");
        }
        for key in ["id", "question_id", "category", "question_type", "model", "hashed_ip"] {
            assert!(!seems_to_matter(key, &json!("1")), "{key}");
        }
        assert!(seems_to_matter("artikel", &json!("Ein Wort. ".repeat(30))));
        assert!(!seems_to_matter("signature", &json!("Ab3".repeat(100))));
    }
}
