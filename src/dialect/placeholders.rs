//! The `%` placeholders of a query template.

use serde_json::{Map, Value, json};

use super::envelope::HISTORY;
use super::{RequestOptions, TurnRequest};

pub fn mentions(value: &Value, placeholder: &str) -> bool {
    match value {
        Value::String(text) => {
            text.split('%').skip(1).any(|piece| leading_name(piece) == placeholder)
        }
        Value::Array(items) => items.iter().any(|item| mentions(item, placeholder)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, placeholder)),
        _ => false,
    }
}

fn leading_name(text: &str) -> &str {
    &text[..text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())]
}

pub fn fill_object(
    template: &Map<String, Value>,
    options: &RequestOptions,
    ask: &TurnRequest,
) -> Map<String, Value> {
    template.iter().map(|(key, value)| (key.clone(), fill(value, options, ask))).collect()
}

/// In one pass, so that a placeholder inside a question stays text.
fn fill(template: &Value, options: &RequestOptions, ask: &TurnRequest) -> Value {
    match template {
        Value::Object(fields) => fill_object(fields, options, ask).into(),
        Value::Array(items) => items.iter().map(|item| fill(item, options, ask)).collect(),
        Value::String(text) if text == "%messages" => HISTORY.into(),
        Value::String(text) if text == "%min_tokens" => json!(ask.lengths.min),
        Value::String(text) if text == "%max_tokens" => json!(ask.lengths.max),
        Value::String(text) => {
            let mut pieces = text.split('%');
            let mut filled = pieces.next().unwrap_or("").to_owned();
            for piece in pieces {
                let name = leading_name(piece);
                match name {
                    "m" => filled += &options.model,
                    "p" => filled += ask.question,
                    "id" => filled += ask.conversation_id,
                    _ => filled.extend(["%", name]),
                }
                filled += &piece[name.len()..];
            }
            filled.into()
        }
        other => other.clone(),
    }
}
