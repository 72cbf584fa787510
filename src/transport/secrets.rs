//! Keeping keys out of everything that is printed or saved, even when a server echoes them.

use base64::Engine;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::address::{MASK, is_public_query_key};
use super::config::HttpConfig;
use super::proxy::Proxy;
use crate::base::text::excerpt;

/// Placeholder keys such as `x` or `EMPTY` must not garble the text that happens to hold them.
/// Answers are ordinary prose, so there the bar is higher.
const SHORTEST_IN_ERRORS: usize = 4;
const SHORTEST_IN_ANSWERS: usize = 8;

/// Unicode keeps these characters for a program's own use, so no answer holds them.
const MARKER: &str = "\u{FDD2}\u{FDD3}";

const PUBLIC_HEADERS: [&str; 7] = [
    "accept",
    "accept-encoding",
    "anthropic-beta",
    "anthropic-version",
    "content-type",
    "host",
    "user-agent",
];

/// The last word of a name whose value is a secret.
const SECRET_WORDS: [&str; 11] = [
    "key",
    "keys",
    "apikey",
    "token",
    "secret",
    "password",
    "passwd",
    "authorization",
    "bearer",
    "credentials",
    "cookie",
];

/// The longest come first, so that a secret inside another leaves no remainder.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(http: &HttpConfig) -> Self {
        let mut values: Vec<&str> = Vec::new();
        if let Some(key) = &http.api_key {
            values.push(key);
        }
        for (name, value) in &http.headers {
            // A plain word under a harmless name, as in `X-Env: production`, would garble answers.
            let is_plain_word = value.chars().all(|c| c.is_ascii_lowercase());
            if !Self::is_public_header(name) && (names_secret(name) || !is_plain_word) {
                values.push(value);
            }
        }
        values.extend(http.other_secrets.iter().map(String::as_str));

        let mut found = Vec::new();
        for value in values {
            // The key in `Bearer KEY` may be echoed without its scheme.
            let last_word = value.rsplit(' ').next().unwrap_or("");
            found.extend([value.to_owned(), last_word.to_owned()]);
        }
        for server in http.of_each_server() {
            found.extend(Self::in_url(server.address.url()));
            found.extend(server.basic_credentials());
            found.extend(server.proxy.iter().flat_map(proxy_secrets));
        }
        Self::new(found)
    }

    /// The credentials that another program's request holds. `in_body` are those found there.
    pub fn of_request(headers: &http::HeaderMap, url: &url::Url, in_body: Vec<String>) -> Self {
        let mut found = Self::in_url(url);
        let credentials = headers.iter().filter(|(name, _)| names_secret(name.as_str()));
        let of_headers =
            credentials.map(|(_, value)| String::from_utf8_lossy(value.as_bytes()).into_owned());
        for value in of_headers.chain(in_body) {
            // A key may be echoed without its scheme, and a cookie without its name.
            let words = value.split(';').filter_map(|part| part.rsplit(' ').next());
            for word in words {
                let of_cookie = word.split_once('=').map_or("", |(_, own)| own);
                found.extend([word.to_owned(), of_cookie.to_owned()]);
            }
            found.push(value);
        }
        Self::new(found)
    }

    fn new(found: Vec<String>) -> Self {
        let mut secrets: Vec<String> = found.into_iter().flat_map(spellings).collect();
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
        Self(secrets)
    }

    /// The URL's password, and the values of its query.
    pub fn in_url(url: &url::Url) -> Vec<String> {
        let mut found = vec![url.password().unwrap_or(url.username()).to_owned()];
        for pair in url.query().unwrap_or("").split('&') {
            let (key, value) = pair.split_once('=').unwrap_or(("", pair));
            if !is_public_query_key(key) {
                found.push(value.to_owned());
            }
        }
        found
    }

    /// What a shell command gives to names such as `--api-key` or `HF_TOKEN`, the passwords in its
    /// URLs, and the secrets that it inherits from the environment.
    pub fn in_command(command: &str) -> Vec<String> {
        let inherited =
            std::env::vars_os().filter(|(name, _)| names_secret(&name.to_string_lossy()));
        let mut found: Vec<String> =
            inherited.filter_map(|(_, value)| value.into_string().ok()).collect();
        let mut follows_name = false;
        for word in command
            .split(|c: char| c.is_whitespace() || "'\";".contains(c))
            .filter(|word| !word.is_empty())
        {
            follows_name &= !word.starts_with(['-', '&', '|', '>', '}', ',']);
            if follows_name {
                found.push(word.to_owned());
                continue;
            }
            let assigned = word.match_indices('=').find(|(at, _)| names_secret(&word[..*at]));
            if let Some((at, _)) = assigned {
                found.push(word[at + 1..].to_owned());
            }
            if let Some((_, after_scheme)) = word.split_once("://")
                && let Some((user, _)) = after_scheme.split_once('@')
            {
                let password = user.split_once(':').map_or(user, |(_, password)| password);
                found.push(password.to_owned());
            }
            follows_name = names_secret(word.trim_end_matches([':', '=']))
                && (assigned.is_none() || word.ends_with('='));
        }
        found
    }

    /// The strings under names such as `password`, at any depth.
    pub fn in_json(value: &Value, is_secret: bool) -> Vec<String> {
        match value {
            Value::String(text) if is_secret => vec![text.clone()],
            Value::Array(items) => {
                items.iter().flat_map(|item| Self::in_json(item, is_secret)).collect()
            }
            Value::Object(fields) => fields
                .iter()
                .flat_map(|(name, field)| Self::in_json(field, is_secret || names_secret(name)))
                .collect(),
            _ => Vec::new(),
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

    /// An excerpt of the text. It is scrubbed before it is cut, or half a key could be left at its end.
    pub fn quote(&self, text: &str, most_chars: usize) -> String {
        excerpt(&self.scrub(text), most_chars)
    }

    pub fn scrub_answer(&self, text: &mut String) {
        self.replace(text, SHORTEST_IN_ANSWERS);
    }

    /// Masks every string in the value.
    pub fn scrub_json(&self, value: &mut Value) {
        self.replace_in_json(value, SHORTEST_IN_ERRORS);
    }

    /// Masks every string of a value that holds prompts or answers.
    pub fn scrub_prose_json(&self, value: &mut Value) {
        self.replace_in_json(value, SHORTEST_IN_ANSWERS);
    }

    fn replace_in_json(&self, value: &mut Value, shortest: usize) {
        match value {
            Value::String(text) => self.replace(text, shortest),
            Value::Array(items) => {
                for item in items {
                    self.replace_in_json(item, shortest);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    self.replace_in_json(field, shortest);
                }
            }
            _ => {}
        }
    }

    /// Puts a numbered marker in the place of each secret, for an answer that is to be saved and
    /// read back. `reveal` undoes it.
    pub fn conceal(&self, text: &mut String) {
        for (number, secret) in self.0.iter().enumerate() {
            if secret.len() >= SHORTEST_IN_ANSWERS && text.contains(secret.as_str()) {
                *text = text.replace(secret.as_str(), &format!("{MARKER}{number}{MARKER}"));
            }
        }
    }

    /// Restores what `conceal` took out. A process that does not know the secrets gets masks.
    pub fn reveal(&self, text: &mut String) {
        let mut revealed = String::new();
        let mut rest = text.as_str();
        while let Some((before, marked)) = rest.split_once(MARKER)
            && let Some((number, after)) = marked.split_once(MARKER)
            && let Ok(number) = number.parse::<usize>()
        {
            revealed += before;
            revealed += self.0.get(number).map_or(MASK, String::as_str);
            rest = after;
        }
        if !revealed.is_empty() {
            *text = revealed + rest;
        }
    }

    fn replace(&self, text: &mut String, shortest: usize) {
        for secret in self.0.iter().take_while(|secret| secret.len() >= shortest) {
            if text.contains(secret.as_str()) {
                *text = text.replace(secret.as_str(), MASK);
            }
        }
    }
}

fn names_secret(name: &str) -> bool {
    let last_word = name.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or("");
    SECRET_WORDS.iter().any(|word| last_word.eq_ignore_ascii_case(word))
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

/// The secret as it was given, and as a server might write it back in a URL or in JSON.
fn spellings(secret: String) -> [String; 5] {
    let decoded = percent_decode_str(&secret).decode_utf8_lossy().into_owned();
    let encoded = url::form_urlencoded::byte_serialize(decoded.as_bytes()).collect();
    let escaped = decoded.replace('\\', "\\\\").replace('"', "\\\"");
    [secret, decoded, encoded, escaped.replace('/', "\\/"), escaped]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_wherever_a_command_puts_them() {
        let command = "HUB_TOKEN=s1 serve https://me:s2@host/m --api-key s3 s4 --max-num-batched-tokens n1 --hf-token=s5 n2 \
                       --password='s6' --config '{\"secret_key\": \"s7\", \"size\": \"n3\"}'";
        let found = Secrets::in_command(command);
        let is_found = |value: &str| found.iter().any(|secret| secret == value);
        assert!(["s1", "s2", "s3", "s4", "s5", "s6", "s7"].into_iter().all(is_found), "{command}");
        assert!(!["serve", "n1", "n2", "n3"].into_iter().any(is_found));
    }

    #[test]
    fn a_concealed_secret_comes_back_only_to_those_who_know_it() {
        let secrets = Secrets(vec!["long-secret".into(), "secret-2".into()]);
        let original = "long-secret and secret-2, then long-secret.";
        let mut concealed = original.to_owned();
        secrets.conceal(&mut concealed);
        assert!(!concealed.contains("secret"));

        let mut revealed = concealed.clone();
        secrets.reveal(&mut revealed);
        assert_eq!(revealed, original);
        Secrets::default().reveal(&mut concealed);
        assert_eq!(concealed, "*** and ***, then ***.");
    }

    #[test]
    fn secrets_in_json_are_taken_whole() {
        let body = serde_json::json!({"auth": {"password": "a:b c"}, "Authorization": ["d"], "max_tokens": "e"});
        assert_eq!(Secrets::in_json(&body, false), ["a:b c", "d"]);
    }
}
