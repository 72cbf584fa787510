//! The `%` placeholders of a query template.

use serde_json::{Map, Value, json};

use super::options::RequestOptions;
use super::turn_request::TurnRequest;

/// The string that stands for the history until the rest of a body has been serialised.
pub const HISTORY_MARKER: &str = "\0convbench history\0";
/// The history's marker as it appears in serialised JSON.
pub const HISTORY_MARKER_JSON: &[u8] = br#""\u0000convbench history\u0000""#;

/// Whether any string in the template holds this placeholder, which is named without its `%`.
pub fn is_used(template: &Map<String, Value>, placeholder: &str) -> bool {
    template.values().any(|value| is_used_in_value(value, placeholder))
}

fn is_used_in_value(value: &Value, placeholder: &str) -> bool {
    match value {
        Value::String(text) => {
            text.split('%').skip(1).any(|piece| leading_name(piece) == placeholder)
        }
        Value::Array(items) => items.iter().any(|item| is_used_in_value(item, placeholder)),
        Value::Object(fields) => is_used(fields, placeholder),
        _ => false,
    }
}

/// The letters, digits and underscores at the start of a text.
fn leading_name(text: &str) -> &str {
    match text.find(|c: char| !c.is_alphanumeric() && c != '_') {
        Some(end) => &text[..end],
        None => text,
    }
}

/// Copies a template with its placeholders filled in for one request.
pub fn fill_object(
    template: &Map<String, Value>,
    options: &RequestOptions,
    request: &TurnRequest,
) -> Map<String, Value> {
    template.iter().map(|(key, value)| (key.clone(), fill_value(value, options, request))).collect()
}

fn fill_value(template: &Value, options: &RequestOptions, request: &TurnRequest) -> Value {
    match template {
        Value::Object(fields) => fill_object(fields, options, request).into(),
        Value::Array(items) => {
            items.iter().map(|item| fill_value(item, options, request)).collect()
        }
        Value::String(text) => match text.as_str() {
            "%messages" => HISTORY_MARKER.into(),
            "%min_tokens" => json!(request.lengths.min),
            "%max_tokens" => json!(request.lengths.max),
            _ => fill_text(text, options, request).into(),
        },
        other => other.clone(),
    }
}

/// Fills a string in one pass, so that a placeholder inside a question stays text.
fn fill_text(template: &str, options: &RequestOptions, request: &TurnRequest) -> String {
    let mut pieces = template.split('%');
    let mut filled = pieces.next().unwrap_or("").to_owned();
    for piece in pieces {
        let name = leading_name(piece);
        match name {
            "m" => filled += &options.model,
            "p" => filled += request.question,
            "id" => filled += request.conversation_id,
            _ => filled.extend(["%", name]),
        }
        filled += &piece[name.len()..];
    }
    filled
}
