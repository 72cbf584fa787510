//! The server's URL, in any of the forms that people paste.

use serde::{Deserialize, Serialize};
use url::Url;

use super::MASK;
use crate::base::error::{Error, Result};
use crate::dialect::Api;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address(Url);

/// The last segments of the endpoints that a URL may already name. Longer ones come first.
const ENDPOINTS: [(&str, Api); 4] = [
    ("/chat/completions", Api::Chat),
    ("/completions", Api::Completions),
    ("/messages", Api::Anthropic),
    ("/services/aigc/text-generation/generation", Api::Dashscope),
];

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let invalid = |why: &dyn std::fmt::Display| {
            Error::usage(format!("not a server's address: {why}"))
                .hint("write it like http://localhost:8000")
        };
        let with_scheme =
            if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let mut url = Url::parse(&with_scheme).map_err(|error| invalid(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid(&"the scheme must be http or https"));
        }
        url.set_fragment(None);
        url.as_str().parse::<http::Uri>().map_err(|error| invalid(&error))?;
        Ok(Self(url))
    }

    pub fn of(url: Url) -> Self {
        Self(url)
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// With this path if it has none.
    pub fn or_path(mut self, path: &str) -> Self {
        if self.0.path() == "/" {
            self.0.set_path(path);
        }
        self
    }

    pub fn named_api(&self) -> Option<Api> {
        let path = self.0.path().trim_end_matches('/');
        ENDPOINTS.into_iter().find(|(endpoint, _)| path.ends_with(endpoint)).map(|(_, api)| api)
    }

    /// The path without any endpoint: empty, or a prefix that may end in an API version.
    fn base(&self) -> &str {
        let path = self.0.path().trim_end_matches('/');
        ENDPOINTS.iter().find_map(|(endpoint, _)| path.strip_suffix(endpoint)).unwrap_or(path)
    }

    /// The base without its version, where a server's own pages are.
    fn root(&self) -> &str {
        let base = self.base();
        base.rsplit_once('/').filter(|(_, last)| is_version(last)).map_or(base, |(root, _)| root)
    }

    /// The URL of an API path such as `/v1/models`, given what the user's URL already holds.
    pub fn api(&self, usual_path: &str) -> Url {
        let (version, endpoint) =
            usual_path.split_at(usual_path.find("/v1/").map_or(0, |at| at + 3));
        let base = self.base();
        let names_endpoint = base != self.0.path().trim_end_matches('/');
        // Azure keeps its version in the query.
        let is_versioned =
            base.split('/').any(|segment| is_version(segment) || segment == "deployments");
        let version = if names_endpoint || is_versioned { "" } else { version };
        self.with_path(&format!("{base}{version}{endpoint}"))
    }

    /// Whether the path could be the whole endpoint of a server with its own layout.
    pub fn may_be_endpoint(&self) -> bool {
        let path = self.0.path().trim_end_matches('/');
        path.rsplit_once('/').is_some_and(|(_, last)| !is_version(last)) && self.base() == path
    }

    pub fn as_endpoint(&self) -> Url {
        self.with_path(self.0.path())
    }

    /// The URL of a page outside the API, such as `/version`.
    pub fn page(&self, path: &str) -> Url {
        self.with_path(&format!("{}{path}", self.root()))
    }

    fn with_path(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(path);
        let _ = url.set_username("").and(url.set_password(None));
        url
    }

    /// For showing and saving: credentials and query values are masked.
    pub fn masked(&self) -> String {
        let url = &self.0;
        let user = if url.username().is_empty() && url.password().is_none() {
            String::new()
        } else {
            format!("{MASK}@")
        };
        let place = &url[url::Position::BeforeHost..url::Position::AfterPath];
        let pairs: Vec<String> =
            url.query().into_iter().flat_map(|query| query.split('&')).map(mask_pair).collect();
        let query = if pairs.is_empty() { String::new() } else { format!("?{}", pairs.join("&")) };
        format!("{}://{user}{}{query}", url.scheme(), place.trim_end_matches('/'))
    }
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

/// `v1`, `v4`, `v1beta`.
fn is_version(segment: &str) -> bool {
    let rest = segment.strip_prefix('v').unwrap_or("");
    let suffix = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    suffix.len() < rest.len()
        && (suffix.is_empty() || suffix.starts_with("beta") || suffix.starts_with("alpha"))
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
