//! The server's URL, in any of the forms that people paste.
//!
//! In `http://host/team/v1/chat/completions`, the *endpoint* is `/chat/completions`, the *base* is
//! `/team/v1`, and the *root* is `/team`.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use url::{Position, Url};

use crate::base::error::{Error, Result};
use crate::dialect::Api;

/// What stands for a secret in everything that is shown or saved.
pub const MASK: &str = "***";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address(Url);

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let with_scheme =
            if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let mut url = Url::parse(&with_scheme).map_err(invalid_address)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid_address("the scheme must be http or https"));
        }
        url.set_fragment(None);
        url.as_str().parse::<http::Uri>().map_err(invalid_address)?;
        Ok(Self(url))
    }

    pub fn from_url(url: Url) -> Self {
        Self(url)
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Gives the address this path if it has none.
    pub fn or_path(mut self, path: &str) -> Self {
        if self.0.path() == "/" {
            self.0.set_path(path);
        }
        self
    }

    /// The API whose endpoint the URL ends in.
    pub fn named_api(&self) -> Option<Api> {
        Api::split_endpoint(self.trimmed_path()).map(|(_, api)| api)
    }

    fn trimmed_path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// The path without any endpoint: empty, or a prefix that may end in an API version.
    fn base(&self) -> &str {
        let path = self.trimmed_path();
        Api::split_endpoint(path).map_or(path, |(base, _)| base)
    }

    /// The base without its version, where a server's own pages are.
    fn root(&self) -> &str {
        let base = self.base();
        match base.rsplit_once('/') {
            Some((root, last_segment)) if is_version(last_segment) => root,
            _ => base,
        }
    }

    fn names_endpoint(&self) -> bool {
        self.base() != self.trimmed_path()
    }

    /// The URL of an API path such as `/v1/models`, given what the user's URL already holds.
    pub fn api(&self, usual_path: &str) -> Url {
        let base = self.base();
        // Azure's URLs have `deployments` in the path, and keep their version in the query.
        let is_versioned =
            base.split('/').any(|segment| is_version(segment) || segment == "deployments");
        let rest = if self.names_endpoint() || is_versioned {
            after_version(usual_path)
        } else {
            usual_path
        };
        self.with_path(&format!("{base}{rest}"))
    }

    /// Whether the path could be the whole endpoint of a server with its own layout.
    pub fn may_be_endpoint(&self) -> bool {
        let Some((_, last_segment)) = self.trimmed_path().rsplit_once('/') else {
            return false;
        };
        !is_version(last_segment) && !self.names_endpoint()
    }

    /// The URL with the path that the user gave.
    pub fn as_endpoint(&self) -> Url {
        self.with_path(self.0.path())
    }

    /// The URL of a page outside the API, such as `/version`.
    pub fn page(&self, path: &str) -> Url {
        self.with_path(&format!("{}{path}", self.root()))
    }

    /// The URL with another path and no credentials.
    fn with_path(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(path);
        // These calls fail only for a URL that can have no credentials.
        let _ = url.set_username("");
        let _ = url.set_password(None);
        url
    }

    /// The URL for showing and saving, with its credentials and query values masked.
    pub fn masked(&self) -> String {
        let url = &self.0;
        let mut text = format!("{}://", url.scheme());
        if !url.username().is_empty() || url.password().is_some() {
            text.push_str(MASK);
            text.push('@');
        }
        text.push_str(url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/'));
        if let Some(query) = url.query() {
            let pairs: Vec<String> = query.split('&').map(mask_pair).collect();
            text.push('?');
            text.push_str(&pairs.join("&"));
        }
        text
    }
}

fn invalid_address(why: impl Display) -> Error {
    Error::usage(format!("not a server's address: {why}"))
        .hint("write it like http://localhost:8000")
}

pub fn is_public_query_key(key: &str) -> bool {
    key == "api-version"
}

fn mask_pair(pair: &str) -> String {
    match pair.split_once('=') {
        Some((key, _)) if is_public_query_key(key) => pair.to_owned(),
        Some((key, _)) => format!("{key}={MASK}"),
        None => MASK.to_owned(),
    }
}

/// The part of a path that follows `/v1`, or the whole path if it has no such segment.
fn after_version(path: &str) -> &str {
    match path.find("/v1/") {
        Some(start) => &path[start + "/v1".len()..],
        None => path,
    }
}

/// Whether a path's segment is an API version, such as `v1`, `v4` or `v1beta`.
fn is_version(segment: &str) -> bool {
    let Some(after_v) = segment.strip_prefix('v') else {
        return false;
    };
    let suffix = after_v.trim_start_matches(|c: char| c.is_ascii_digit());
    let has_number = suffix.len() < after_v.len();
    has_number && (suffix.is_empty() || suffix.starts_with("beta") || suffix.starts_with("alpha"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chat(text: &str) -> String {
        Address::parse(text).unwrap().api("/v1/chat/completions").into()
    }

    #[test]
    fn every_spelling_finds_the_endpoint() {
        let tails = [
            "",
            "/",
            "/v1",
            "/v1/",
            "/v1/chat/completions",
            "/v1/chat/completions/",
            "/v1/completions",
        ];
        for url in ["h:80", "http://h:80"]
            .iter()
            .flat_map(|start| tails.map(|tail| format!("{start}{tail}")))
        {
            assert_eq!(chat(&url), "http://h/v1/chat/completions", "{url}");
        }
    }

    #[test]
    fn prefixes_and_queries_of_gateways_are_kept() {
        assert_eq!(chat("https://h/team"), "https://h/team/v1/chat/completions");
        assert_eq!(chat("https://h/v1beta/openai/"), "https://h/v1beta/openai/chat/completions");
        assert_eq!(chat("https://h/chat/completions"), "https://h/chat/completions");
        assert_eq!(chat("https://h/v100-pool"), "https://h/v100-pool/v1/chat/completions");
        assert_eq!(
            chat("https://h/openai/deployments/d?api-version=1"),
            "https://h/openai/deployments/d/chat/completions?api-version=1"
        );
        assert_eq!(
            Address::parse("h/team/v1").unwrap().page("/version").as_str(),
            "http://h/team/version"
        );
    }

    #[test]
    fn credentials_are_masked() {
        let address = Address::parse("https://me:pw@h:1/v1?api-version=2&key=abc").unwrap();
        assert_eq!(address.masked(), "https://***@h:1/v1?api-version=2&key=***");
    }
}
