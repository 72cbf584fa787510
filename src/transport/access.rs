//! How to reach the server, and who to say that we are.

use std::time::Duration;

use base64::Engine;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Address, Proxy};
use crate::base::error::{Error, Result};
use crate::dialect::Codec;

/// It holds secrets, so it has no `Debug`, and goes to workers over
/// their socket and never in arguments.
#[derive(Clone, Serialize, Deserialize)]
pub struct HttpConfig {
    pub address: Address,
    pub api_key: Option<String>,
    pub headers: Vec<(String, String)>,
    pub affinity_header: Option<String>,
    /// The response header that names who answered.
    pub replica_header: Option<String>,
    pub proxy: Option<Proxy>,
    /// In DER, trusted beside the system's.
    pub ca_certificates: Vec<Vec<u8>>,
    pub insecure: bool,
    pub connect_timeout: Duration,
    pub read_timeout: Option<Duration>,
    pub debug: bool,
    pub save_payloads: bool,
    /// Keys that were found in other flags.
    pub other_secrets: Vec<String>,
    /// Requests go to the URL as it was given, and not to the API's usual path under it.
    pub url_is_endpoint: bool,
    /// Whether a connection outlives a reply, once that is known.
    pub keeps_connections: Option<bool>,
}

impl HttpConfig {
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
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or(""));
        let decoded: Vec<u8> = percent_decode_str(&pair).collect();
        (pair != ":").then(|| base64::engine::general_purpose::STANDARD.encode(decoded))
    }

    /// The dialect's headers, overridden by the user's.
    pub fn header_map(&self, codec: &Codec) -> Result<HeaderMap> {
        let mut map = HeaderMap::new();
        map.insert(
            USER_AGENT,
            HeaderValue::from_static(concat!("convbench/", env!("CARGO_PKG_VERSION"))),
        );
        for (name, value) in codec.headers(self.api_key.as_deref()) {
            let value = HeaderValue::try_from(value).map_err(|_| {
                Error::usage("--api-key: the key holds a line break or another control character")
            })?;
            map.insert(name, value);
        }
        if let Some(credentials) = self.basic_credentials() {
            map.insert(
                AUTHORIZATION,
                format!("Basic {credentials}").try_into().expect("base64 is plain text"),
            );
        }
        let mut own = HeaderMap::new();
        for (name, value) in &self.headers {
            let (name, value) = typed_header(name, value)?;
            own.append(name, value);
        }
        map.extend(own);
        Ok(map)
    }
}

/// Splits `Name: value` or `Name=value`. Errors never repeat the text, which may be a key.
pub fn parse_header(text: &str) -> Result<(String, String)> {
    let (name, value) =
        text.split_once([':', '=']).ok_or_else(|| bad_header("has no `:` or `=`"))?;
    let (name, value) = (name.trim(), value.trim());
    typed_header(name, value)?;
    if ["content-length", "transfer-encoding"]
        .iter()
        .any(|framing| name.eq_ignore_ascii_case(framing))
    {
        return Err(Error::usage(format!(
            "--header: {name} depends on the body, and cannot be set"
        )));
    }
    Ok((name.to_owned(), value.to_owned()))
}

fn typed_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let name = name.try_into().map_err(|_| bad_header("has a name that HTTP does not allow"))?;
    Ok((
        name,
        value
            .try_into()
            .map_err(|_| bad_header("holds a line break or another control character"))?,
    ))
}

fn bad_header(problem: &str) -> Error {
    Error::usage(format!("--header: a header {problem}"))
        .hint("write it like --header 'Name: value'")
}
