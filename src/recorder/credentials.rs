//! Taking the credentials out of a request's body, where gateways and remote tools have them.

use serde_json::{Map, Value};
use url::Url;

use crate::base::text::words_of;
use crate::transport::Secrets;

/// These fields are what the model reads or must keep to, where a name such as `password` is only a word.
const PROMPT_FIELDS: [&str; 15] = [
    "messages",
    "input",
    "prompt",
    "system",
    "instructions",
    "tools",
    "functions",
    "text",
    "response_format",
    "output_format",
    "output_config",
    "structured_outputs",
    "guided_json",
    "chat_template_kwargs",
    "prompt_cache_key",
];
/// A field with one of these words in its name holds a credential.
const SECRET_WORDS: [&str; 13] = [
    "key",
    "keys",
    "apikey",
    "token",
    "secret",
    "password",
    "passwd",
    "auth",
    "authorization",
    "bearer",
    "credentials",
    "cookie",
    "headers",
];

/// Returns those that were there, so that they can be masked wherever else they appear.
pub fn take_credentials(request: &mut Map<String, Value>) -> Vec<String> {
    let mut found = Vec::new();
    take_from_fields(request, &mut found);
    let tools = request.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten();
    for tool in tools.filter_map(Value::as_object_mut) {
        if tool.contains_key("server_label") || tool.contains_key("server_url") {
            take_from_fields(tool, &mut found);
        }
    }
    found
}

fn take_from_fields(fields: &mut Map<String, Value>, found: &mut Vec<String>) {
    fields.retain(|name, value| {
        if PROMPT_FIELDS.contains(&name.as_str()) {
            return true;
        }
        let mut secret_words = words_of(name);
        secret_words.retain(|word| SECRET_WORDS.contains(&word.as_str()));
        let is_secret = !secret_words.is_empty();
        // A field without text, such as `stop_token_ids`, is no credential.
        let texts = if is_secret { Secrets::in_json(value, true) } else { Vec::new() };
        if texts.is_empty() {
            take_from_value(value, found);
            return true;
        }
        match value.as_object() {
            Some(headers) if secret_words == ["headers"] => found.extend(header_secrets(headers)),
            _ => found.extend(texts),
        }
        false
    });
}

/// Any header may hold a credential, except those known to be public, such as `Content-Type`.
fn header_secrets(headers: &Map<String, Value>) -> Vec<String> {
    let mut secrets = Vec::new();
    for (name, value) in headers {
        let is_public = Secrets::is_public_header(name) && value.is_string();
        if !is_public {
            secrets.extend(Secrets::in_json(value, true));
        }
    }
    secrets
}

fn take_from_value(value: &mut Value, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => take_from_fields(fields, found),
        Value::Array(items) => {
            for item in items {
                take_from_value(item, found);
            }
        }
        Value::String(text) if text.contains("://") => {
            let Ok(mut url) = Url::parse(text) else { return };
            if url.query().is_some() || url.authority().contains('@') {
                found.extend(Secrets::in_url(&url));
                url.set_query(None);
                let _ = url.set_password(None).and(url.set_username(""));
                *text = url.into();
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_go_under_any_name_and_the_rest_stays() {
        let kept = json!({"stop_token_ids": [1], "prompt_cache_key": "session",
            "chat_template_kwargs": {"bos_token": "<s>"}, "api_base": "https://host/v1",
            "extra_body": {"top_k": 3}, "tools": [{"server_url": "https://host/mcp"}]});
        let mut body = kept.clone();
        for name in ["accessToken", "clientSecret", "aws_access_key_id", "auth"] {
            body["extra_body"][name] = "planted".into();
        }
        body["api_base"] = "https://bob:planted@host/v1".into();
        body["tools"][0] =
            json!({"server_url": "https://host/mcp?k=planted", "headers": {"X": "planted"}});
        let found = take_credentials(body.as_object_mut().unwrap());
        assert_eq!(body, kept);
        assert_eq!(found.iter().filter(|secret| *secret == "planted").count(), 7);
    }

    #[test]
    fn the_value_of_a_public_header_is_no_secret() {
        let mut body = json!({
            "extra_headers": {"Content-Type": "application/json", "X-Tenant": "planted"},
            "headers": {"Accept": "text/event-stream"},
            "credentials": {"host": "planted"},
            "secret_headers": {"User-Agent": "planted"},
        });
        let found = take_credentials(body.as_object_mut().unwrap());
        assert_eq!(found, ["planted"; 3]);
        assert_eq!(body, json!({}));
    }
}
