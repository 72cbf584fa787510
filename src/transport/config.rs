//! How to reach the server, and how to authenticate to it.

use std::time::Duration;

use base64::Engine;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use super::address::Address;
use super::proxy::Proxy;
use crate::base::error::{Error, Result};
use crate::dialect::Codec;

const OWN_USER_AGENT: &str = concat!("convbench/", env!("CARGO_PKG_VERSION"));
/// The headers that say where a request's body ends.
const FRAMING_HEADERS: [&str; 2] = ["content-length", "transfer-encoding"];

/// The config holds secrets, so it has no `Debug`, and goes to workers over their socket and never
/// in arguments.
#[derive(Clone, Serialize, Deserialize)]
pub struct HttpConfig {
    pub address: Address,
    /// The servers that convbench itself routes between, if it does. `address` is one of them.
    pub replicas: Vec<Replica>,
    pub api_key: Option<String>,
    /// The names and values from `--header`.
    pub headers: Vec<(String, String)>,
    /// The request header that carries the conversation's id to a router.
    pub affinity_header: Option<String>,
    /// The response header that names the replica which answered, in place of LiteLLM's.
    pub replica_header: Option<String>,
    pub proxy: Option<Proxy>,
    /// Certificates in DER, which are trusted beside the system's.
    pub ca_certificates: Vec<Vec<u8>>,
    /// Whether any certificate is accepted.
    pub insecure: bool,
    pub connect_timeout: Duration,
    /// How long the server may send nothing before a request fails.
    pub read_timeout: Option<Duration>,
    pub debug: bool,
    pub save_payloads: bool,
    /// Keys that were found in other flags.
    pub other_secrets: Vec<String>,
    /// Whether requests go to the URL as it was given, and not to the API's usual path under it.
    pub url_is_endpoint: bool,
    /// Whether a connection outlives a reply, once that is known.
    pub keeps_connections: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Replica {
    pub address: Address,
    pub proxy: Option<Proxy>,
}

impl HttpConfig {
    /// A config for each server that gets requests.
    pub fn of_each_server(&self) -> Vec<Self> {
        if self.replicas.is_empty() {
            return vec![self.clone()];
        }
        let mut configs = Vec::new();
        for Replica { address, proxy } in self.replicas.iter().cloned() {
            let is_probed_one = address.url() == self.address.url();
            let keeps_connections = if is_probed_one { self.keeps_connections } else { None };
            configs.push(Self { address, proxy, keeps_connections, ..self.clone() });
        }
        configs
    }

    /// The name that the records give this server, if it is one of several.
    pub fn replica_name(&self) -> Option<String> {
        let name = self.address.masked();
        let is_own = |replica: &Replica| replica.address.url() == self.address.url();
        let position = self.replicas.iter().position(is_own)?;
        // URLs that differ only in what is masked would otherwise pass for one replica.
        let num_alike = self.replicas.iter().filter(|other| other.address.masked() == name).count();
        Some(if num_alike > 1 { format!("{name} #{}", position + 1) } else { name })
    }

    /// The URL that prompts are sent to.
    pub fn endpoint(&self, codec: &Codec) -> Url {
        if self.url_is_endpoint {
            self.address.as_endpoint()
        } else {
            self.address.api(codec.path())
        }
    }

    pub fn is_tls(&self) -> bool {
        self.address.url().scheme() == "https"
    }

    /// The URL's `user:password`, encoded for basic authentication.
    pub fn basic_credentials(&self) -> Option<String> {
        let url = self.address.url();
        let user = url.username();
        let password = url.password().unwrap_or("");
        if user.is_empty() && password.is_empty() {
            return None;
        }
        let decoded: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
        Some(base64::engine::general_purpose::STANDARD.encode(decoded))
    }

    /// The dialect's headers, overridden by the user's.
    pub fn header_map(&self, codec: &Codec) -> Result<HeaderMap> {
        let mut map = HeaderMap::new();
        map.insert(USER_AGENT, HeaderValue::from_static(OWN_USER_AGENT));
        for (name, value) in codec.headers(self.api_key.as_deref()) {
            let value = HeaderValue::try_from(value).map_err(|_| {
                Error::usage("--api-key: the key holds a line break or another control character")
            })?;
            map.insert(name, value);
        }
        if let Some(credentials) = self.basic_credentials() {
            let value = HeaderValue::try_from(format!("Basic {credentials}"));
            map.insert(AUTHORIZATION, value.expect("base64 is plain text"));
        }
        map.extend(self.user_headers()?);
        Ok(map)
    }

    fn user_headers(&self) -> Result<HeaderMap> {
        let mut map = HeaderMap::new();
        for (name, value) in &self.headers {
            let (name, value) = typed_header(name, value)?;
            map.append(name, value);
        }
        Ok(map)
    }
}

/// Splits `Name: value` or `Name=value`. Errors never repeat the text, which may be a key.
pub fn parse_header(text: &str) -> Result<(String, String)> {
    let Some((name, value)) = text.split_once([':', '=']) else {
        return Err(bad_header("has no `:` or `=`"));
    };
    let name = name.trim();
    let value = value.trim();
    typed_header(name, value)?;
    if FRAMING_HEADERS.iter().any(|framing| name.eq_ignore_ascii_case(framing)) {
        let message = format!("--header: {name} depends on the body, and cannot be set");
        return Err(Error::usage(message));
    }
    Ok((name.to_owned(), value.to_owned()))
}

fn typed_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let Ok(name) = HeaderName::try_from(name) else {
        return Err(bad_header("has a name that HTTP does not allow"));
    };
    let Ok(value) = HeaderValue::try_from(value) else {
        return Err(bad_header("holds a line break or another control character"));
    };
    Ok((name, value))
}

fn bad_header(problem: &str) -> Error {
    Error::usage(format!("--header: a header {problem}"))
        .hint("write it like --header 'Name: value'")
}
