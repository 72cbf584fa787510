//! Where requests go, and the headers that they carry.

use std::cell::Cell;
use std::net::SocketAddr;
use std::sync::Arc;

use http::header::{ACCEPT, CONTENT_TYPE, HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rustls::pki_types::ServerName;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use super::{HttpConfig, tls};
use crate::base::error::{Error, Result};
use crate::dialect::Codec;

const ESCAPED_IN_HEADERS: &AsciiSet = &CONTROLS.add(b'%');
const SESSION_HEADER: &str = "x-session-id";

/// `HttpConfig`, worked out once for every connection of a process.
pub struct Target {
    pub(super) access: HttpConfig,
    pub(super) tls: Option<(TlsConnector, ServerName<'static>)>,
    pub keeps_connections: Cell<Option<bool>>,
    addresses: OnceCell<Vec<SocketAddr>>,
    uri: Uri,
    models_uri: Uri,
    headers: HeaderMap,
    /// The headers that carry the conversation's id.
    pub(super) id_headers: Vec<HeaderName>,
}

impl Target {
    pub fn new(access: HttpConfig, codec: &Codec) -> Result<Self> {
        let url = access.endpoint(codec);
        let invalid = |error: &dyn std::error::Error| Error::usage(format!("--url: {error}"));
        // TLS goes through a proxy in a tunnel. Plain requests are handed to it with the whole URL.
        let relay = access.proxy.as_ref().filter(|_| !access.is_tls());
        let uri_start = if relay.is_some() { Position::BeforeScheme } else { Position::BeforePath };
        let uri_of = |url: &Url| url[uri_start..].parse::<Uri>().map_err(|error| invalid(&error));

        let mut headers = HeaderMap::new();
        headers.insert(
            HOST,
            url[Position::BeforeHost..Position::AfterPort]
                .parse()
                .map_err(|error| invalid(&error))?,
        );
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.extend(
            relay.and_then(|proxy| proxy.authorization()).map(|value| (PROXY_AUTHORIZATION, value)),
        );
        headers.extend(access.header_map(codec)?);

        let session = codec.options().send_conversation_id.then_some(SESSION_HEADER);
        let id_headers =
            session.into_iter().chain(access.affinity_header.as_deref()).map(HeaderName::try_from);
        let id_headers = id_headers.collect::<std::result::Result<_, _>>();
        let tls = match access.is_tls() {
            true => {
                let name = ServerName::try_from(bare_host(&url).to_owned())
                    .map_err(|error| invalid(&error))?;
                Some((TlsConnector::from(Arc::new(tls::config(&access)?)), name))
            }
            false => None,
        };
        Ok(Self {
            tls,
            keeps_connections: Cell::new(access.keeps_connections),
            addresses: OnceCell::new(),
            uri: uri_of(&url)?,
            models_uri: uri_of(&access.address.api("/v1/models"))?,
            headers,
            id_headers: id_headers
                .map_err(|_| Error::usage("--affinity-header: not a header's name"))?,
            access,
        })
    }

    /// Of the proxy, or else the server. Looked up once, so that a slow resolver is not measured
    /// again with each connection.
    pub(super) async fn addresses(&self) -> std::io::Result<&[SocketAddr]> {
        let url = self.access.proxy.as_ref().map_or(self.access.address.url(), |proxy| &proxy.url);
        let place = (bare_host(url), url.port_or_known_default().unwrap_or(80));
        let look_up = || async { tokio::net::lookup_host(place).await.map(Vec::from_iter) };
        self.addresses.get_or_try_init(look_up).await.map(Vec::as_slice)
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
}

/// Without the brackets of an IPv6 address.
fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or("").trim_matches(['[', ']'])
}
