//! Where requests go, and the headers that they carry.

use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rustls::pki_types::ServerName;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use super::config::HttpConfig;
use super::proxy::Proxy;
use super::tls;
use crate::base::error::{Error, Result};
use crate::base::seed::unique_number;
use crate::dialect::{Body, Codec};
use crate::plan::SignsOfLife;

const ESCAPED_IN_HEADERS: &AsciiSet = &CONTROLS.add(b'%');
const SESSION_HEADER: &str = "x-session-id";

/// What follows from an `HttpConfig`, worked out once for all the connections of a process.
pub struct Target {
    pub(super) config: HttpConfig,
    pub(super) tls: Option<TlsTarget>,
    /// Whether the server keeps a connection open after a reply, or None until that is known.
    pub(super) keeps_connections: Cell<Option<bool>>,
    pub signs_of_life: Rc<Cell<SignsOfLife>>,
    addresses: OnceCell<Vec<SocketAddr>>,
    /// This counts connections from a random start, so that workers begin at different addresses.
    connection_number: Cell<usize>,
    endpoint_uri: Uri,
    models_uri: Uri,
    /// The headers that are the same in every request.
    headers: HeaderMap,
    /// The headers that carry the conversation's id.
    pub(super) id_headers: Vec<HeaderName>,
}

pub(super) struct TlsTarget {
    pub connector: TlsConnector,
    pub server_name: ServerName<'static>,
}

impl Target {
    pub fn new(config: HttpConfig, codec: &Codec) -> Result<Self> {
        let endpoint = config.endpoint(codec);
        let headers = common_headers(&config, codec, &endpoint)?;
        let tls = tls_target(&config, &endpoint)?;
        let endpoint_uri = request_uri(&config, &endpoint)?;
        let models_uri = request_uri(&config, &config.address.api("/v1/models"))?;
        let id_headers = id_headers(&config, codec)?;
        Ok(Self {
            tls,
            keeps_connections: Cell::new(config.keeps_connections),
            signs_of_life: Rc::default(),
            addresses: OnceCell::new(),
            connection_number: Cell::new(unique_number() as u16 as usize),
            endpoint_uri,
            models_uri,
            headers,
            id_headers,
            config,
        })
    }

    /// The addresses of the proxy, or of the server if there is no proxy, in the order in which the
    /// next connection is to try them. They are looked up once, so that a slow resolver is not
    /// measured again with each connection.
    pub(super) async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        let url = match &self.config.proxy {
            Some(proxy) => &proxy.url,
            None => self.config.address.url(),
        };
        let mut addresses = self.addresses.get_or_try_init(|| look_up(url)).await?.clone();
        let number = self.connection_number.replace(self.connection_number.get() + 1);
        // The resolver's choice between IPv4 and IPv6 stands, since only one of them may work.
        let prefers_ipv4 = addresses.first().is_some_and(SocketAddr::is_ipv4);
        addresses.sort_by_key(|address| address.is_ipv4() != prefers_ipv4);
        for family in addresses.chunk_by_mut(|a, b| a.is_ipv4() == b.is_ipv4()) {
            family.rotate_left(number % family.len());
        }
        Ok(addresses)
    }

    pub(super) fn request(&self, conversation_id: &str, body: Body) -> Request<Body> {
        let mut request = self.build_request(Method::POST, &self.endpoint_uri, body);
        for name in &self.id_headers {
            // An id is the dataset's text, and must not be able to start a header of its own.
            let id = utf8_percent_encode(conversation_id, ESCAPED_IN_HEADERS).to_string();
            let value = HeaderValue::try_from(id).expect("control characters are encoded");
            request.headers_mut().insert(name, value);
        }
        request
    }

    /// A request for the list of models, which costs the server next to nothing.
    pub(super) fn ping_request(&self) -> Request<Body> {
        self.build_request(Method::GET, &self.models_uri, Body::default())
    }

    fn build_request(&self, method: Method, uri: &Uri, body: Body) -> Request<Body> {
        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = uri.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }
}

/// The proxy that reads the requests and passes them on. Only plain HTTP has one, since TLS goes
/// through a proxy in a tunnel.
fn forwarding_proxy(config: &HttpConfig) -> Option<&Proxy> {
    if config.is_tls() { None } else { config.proxy.as_ref() }
}

/// The URL as the request line gives it. A forwarding proxy needs all of it.
fn request_uri(config: &HttpConfig, url: &Url) -> Result<Uri> {
    let start = match forwarding_proxy(config) {
        Some(_) => Position::BeforeScheme,
        None => Position::BeforePath,
    };
    url[start..].parse().map_err(invalid_url)
}

fn common_headers(config: &HttpConfig, codec: &Codec, endpoint: &Url) -> Result<HeaderMap> {
    let host = &endpoint[Position::BeforeHost..Position::AfterPort];
    let mut headers = HeaderMap::new();
    headers.insert(HOST, host.parse().map_err(invalid_url)?);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
    // A compressor holds tokens back, so their times would be its own and not the server's.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    if let Some(proxy) = forwarding_proxy(config)
        && let Some(authorization) = proxy.authorization()
    {
        headers.insert(PROXY_AUTHORIZATION, authorization);
    }
    headers.extend(config.header_map(codec)?);
    Ok(headers)
}

fn id_headers(config: &HttpConfig, codec: &Codec) -> Result<Vec<HeaderName>> {
    let mut names = Vec::new();
    if codec.options().send_conversation_id {
        names.push(HeaderName::from_static(SESSION_HEADER));
    }
    if let Some(name) = &config.affinity_header {
        let name = HeaderName::try_from(name)
            .map_err(|_| Error::usage("--affinity-header: not a header's name"))?;
        names.push(name);
    }
    Ok(names)
}

fn tls_target(config: &HttpConfig, endpoint: &Url) -> Result<Option<TlsTarget>> {
    if !config.is_tls() {
        return Ok(None);
    }
    let server_name = ServerName::try_from(bare_host(endpoint).to_owned()).map_err(invalid_url)?;
    let connector = TlsConnector::from(Arc::new(tls::client_config(config)?));
    Ok(Some(TlsTarget { connector, server_name }))
}

async fn look_up(url: &Url) -> io::Result<Vec<SocketAddr>> {
    let port = url.port_or_known_default().unwrap_or(80);
    let addresses = tokio::net::lookup_host((bare_host(url), port)).await?;
    Ok(addresses.collect())
}

/// The URL's host, without the brackets of an IPv6 address.
fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or("").trim_matches(['[', ']'])
}

fn invalid_url(error: impl Display) -> Error {
    Error::usage(format!("--url: {error}"))
}
