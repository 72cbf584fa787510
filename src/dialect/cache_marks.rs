//! Cache breakpoints, without which Anthropic's models cache nothing.
//!
//! A prefix can hit only where an earlier request had a breakpoint. The one at a request's end
//! serves its own conversation, and those after the tools and the system prompt serve the others.

use serde_json::{Value, json};

use super::wire_format::Fields;

pub const CACHE_CONTROL: &str = "cache_control";

fn breakpoint() -> Value {
    json!({"type": "ephemeral"})
}

/// Puts a breakpoint at the end of the request, and one after its tools.
pub fn mark_fields(fields: &mut Fields) {
    if let Some(tools) = fields.get_mut("tools") {
        mark_last(tools);
    }
    fields.insert(CACHE_CONTROL.into(), breakpoint());
}

/// Puts a breakpoint after a text, or after the last of a list of blocks.
pub fn mark_last(content: &mut Value) {
    if let Value::String(text) = content
        && !text.is_empty()
    {
        *content = json!([{"type": "text", "text": text}]);
    }
    if let Some(Value::Object(last)) = content.as_array_mut().and_then(|blocks| blocks.last_mut()) {
        last.insert(CACHE_CONTROL.into(), breakpoint());
    }
}
