//! Keeping keys out of everything that is printed or saved, even when a server echoes them.

use base64::Engine;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::address::is_public_query_key;
use super::{Access, Proxy};

pub const MASK: &str = "***";

/// Placeholder keys such as `x` or `EMPTY` must not garble the text that happens to hold them.
/// Answers are ordinary prose, so there the bar is higher.
const SHORTEST_IN_ERRORS: usize = 4;
const SHORTEST_IN_ANSWERS: usize = 8;

const PUBLIC_HEADERS: [&str; 7] = [
    "accept",
    "accept-encoding",
    "anthropic-beta",
    "anthropic-version",
    "content-type",
    "host",
    "user-agent",
];

const SECRET_NAMES: [&str; 9] = [
    "api_key",
    "apikey",
    "access_key",
    "hf_token",
    "access_token",
    "auth_token",
    "secret",
    "password",
    "bearer",
];

/// Longest first, so that a secret inside another leaves no remainder.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(access: &Access) -> Self {
        let url = access.address.url();
        let private_headers =
            access.headers.iter().filter(|(name, _)| !Self::is_public_header(name));
        let query_values =
            url.query().into_iter().flat_map(|query| query.split('&')).filter_map(|pair| {
                let (key, value) = pair.split_once('=').unwrap_or(("", pair));
                (!is_public_query_key(key)).then_some(value)
            });
        let given = (access.api_key.as_deref().into_iter())
            .chain(
                private_headers
                    .flat_map(|(_, value)| [value, value.rsplit(' ').next().unwrap_or("")]),
            )
            .chain([url.password().unwrap_or(url.username())])
            .chain(query_values)
            .map(str::to_owned)
            .chain(access.basic_credentials())
            .chain(access.proxy.iter().flat_map(proxy_secrets))
            .chain(access.other_secrets.iter().cloned());
        let mut secrets: Vec<String> = given.flat_map(spellings).collect();
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
        Self(secrets)
    }

    /// The values that a command line or JSON text gives to names such as `--api-key` or `HF_TOKEN`.
    pub fn find_in(text: &str) -> Vec<String> {
        let is_separator = |c: char| c.is_whitespace() || "=:,;'\"{}[]".contains(c);
        let words: Vec<&str> = text.split(is_separator).filter(|word| !word.is_empty()).collect();
        let names_secret = |name: &str| {
            let name = name.to_lowercase().replace('-', "_");
            SECRET_NAMES.iter().any(|ending| name.ends_with(ending)) || name == "token"
        };
        words
            .windows(2)
            .filter(|pair| names_secret(pair[0]))
            .map(|pair| pair[1].to_owned())
            .collect()
    }

    /// Masks every string in the value.
    pub fn scrub_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.scrub(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.scrub_json(field)),
            _ => {}
        }
    }

    pub fn is_public_header(name: &str) -> bool {
        PUBLIC_HEADERS.iter().any(|public| name.eq_ignore_ascii_case(public))
    }

    pub fn scrub(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.replace(&mut text, SHORTEST_IN_ERRORS);
        text
    }

    pub fn scrub_answer(&self, text: &mut String) {
        self.replace(text, SHORTEST_IN_ANSWERS);
    }

    fn replace(&self, text: &mut String, shortest: usize) {
        for secret in self.0.iter().take_while(|secret| secret.len() >= shortest) {
            if text.contains(secret.as_str()) {
                *text = text.replace(secret.as_str(), MASK);
            }
        }
    }
}

/// The header's value, and the password in it.
fn proxy_secrets(proxy: &Proxy) -> Vec<String> {
    let encoded =
        proxy.credentials.as_deref().and_then(|value| value.strip_prefix("Basic ")).unwrap_or("");
    let pair = base64::engine::general_purpose::STANDARD.decode(encoded).unwrap_or_default();
    vec![
        encoded.to_owned(),
        String::from_utf8_lossy(&pair).split_once(':').unwrap_or_default().1.to_owned(),
    ]
}

/// As given, and as a server might write it back in a URL or in JSON.
fn spellings(secret: String) -> [String; 5] {
    let decoded = percent_decode_str(&secret).decode_utf8_lossy().into_owned();
    let encoded = url::form_urlencoded::byte_serialize(decoded.as_bytes()).collect();
    let escaped = decoded.replace('\\', "\\\\").replace('"', "\\\"");
    [secret, decoded, encoded, escaped.replace('/', "\\/"), escaped]
}
