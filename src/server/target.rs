//! Where requests go, and the headers that they carry.

use std::cell::Cell;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use rustls::pki_types::ServerName;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use super::{Address, tls};
use crate::base::error::{Error, Result};
use crate::dialect::Speaker;

const ESCAPED_IN_HEADERS: &AsciiSet = &CONTROLS.add(b'%');
const SESSION_HEADER: HeaderName = HeaderName::from_static("x-session-id");

/// How to reach the server. It holds secrets, so it has no `Debug`, and goes to workers over
/// their socket and never in arguments.
#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    pub address: Address,
    pub api_key: Option<String>,
    pub headers: Vec<(String, String)>,
    pub connect_timeout: Duration,
    /// Whether a connection outlives a reply, once that is known.
    pub keeps_connections: Option<bool>,
}

impl Access {
    pub fn is_tls(&self) -> bool {
        self.address.url().scheme() == "https"
    }

    /// The URL's `user:password`, encoded for basic authentication.
    pub(super) fn basic_credentials(&self) -> Option<String> {
        let url = self.address.url();
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or(""));
        let decoded: Vec<u8> = percent_decode_str(&pair).collect();
        (pair != ":").then(|| base64::engine::general_purpose::STANDARD.encode(decoded))
    }

    /// The dialect's headers, overridden by the user's.
    pub(super) fn header_map(&self, speaker: &Speaker) -> Result<HeaderMap> {
        let mut map = HeaderMap::new();
        map.insert(
            USER_AGENT,
            HeaderValue::from_static(concat!("convbench/", env!("CARGO_PKG_VERSION"))),
        );
        for (name, value) in speaker.headers(self.api_key.as_deref()) {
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

/// `Access`, worked out once for every connection of a process.
pub struct Target {
    pub(super) access: Access,
    pub(super) tls: Option<(TlsConnector, ServerName<'static>)>,
    pub keeps_connections: Cell<Option<bool>>,
    addresses: OnceCell<Vec<SocketAddr>>,
    uri: Uri,
    models_uri: Uri,
    headers: HeaderMap,
    id_headers: Vec<HeaderName>,
}

impl Target {
    pub fn new(access: Access, speaker: &Speaker) -> Result<Self> {
        let url = access.address.api(speaker.path());
        let invalid = |error: &dyn std::error::Error| Error::usage(format!("--url: {error}"));
        let mut headers = HeaderMap::new();
        let host = url[Position::BeforeHost..Position::AfterPort].parse();
        headers.insert(HOST, host.map_err(|error| invalid(&error))?);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.extend(access.header_map(speaker)?);

        let tls = match access.is_tls() {
            true => {
                let name = ServerName::try_from(bare_host(&url).to_owned())
                    .map_err(|error| invalid(&error))?;
                Some((TlsConnector::from(Arc::new(tls::config(&access)?)), name))
            }
            false => None,
        };
        let uri_of =
            |url: &Url| url[Position::BeforePath..].parse::<Uri>().map_err(|error| invalid(&error));
        let (uri, models_uri) = (uri_of(&url)?, uri_of(&access.address.api("/v1/models"))?);
        let keeps_connections = Cell::new(access.keeps_connections);
        let id_headers =
            speaker.options().send_conversation_id.then_some(SESSION_HEADER).into_iter().collect();
        Ok(Self {
            access,
            tls,
            keeps_connections,
            addresses: OnceCell::new(),
            uri,
            models_uri,
            headers,
            id_headers,
        })
    }

    /// Looked up once, so that a slow resolver is not measured again with each connection.
    pub(super) async fn addresses(&self) -> std::io::Result<&[SocketAddr]> {
        let url = self.access.address.url();
        let place = (bare_host(url), url.port_or_known_default().unwrap_or(80));
        let look_up = || async { tokio::net::lookup_host(place).await.map(Vec::from_iter) };
        self.addresses.get_or_try_init(look_up).await.map(Vec::as_slice)
    }

    /// A request that costs the server next to nothing.
    pub(super) fn idle_request<B: Default>(&self) -> Request<B> {
        self.with_headers(Method::GET, &self.models_uri, B::default())
    }

    fn with_headers<B>(&self, method: Method, uri: &Uri, body: B) -> Request<B> {
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut()) = (method, uri.clone());
        *request.headers_mut() = self.headers.clone();
        request
    }

    pub(super) fn request<B>(&self, conversation_id: &str, body: B) -> Request<B> {
        let mut request = self.with_headers(Method::POST, &self.uri, body);
        for name in &self.id_headers {
            // An id is the dataset's text, and must not be able to start a header of its own.
            let id = utf8_percent_encode(conversation_id, ESCAPED_IN_HEADERS).to_string();
            request
                .headers_mut()
                .insert(name, id.try_into().expect("control characters are encoded"));
        }
        request
    }
}

/// Without the brackets of an IPv6 address.
fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or("").trim_matches(['[', ']'])
}
