//! Requests to a server's own pages, which are never measured.

use std::io::Read;
use std::time::Duration;

use http::{HeaderMap, Method};
use reqwest::blocking::Client;
use serde_json::Value;
use url::Url;

use crate::base::error::{Error, Result, root_cause};
use crate::base::net::is_loopback;
use crate::dialect::{Codec, error_message};
use crate::transport::{Address, HttpConfig, Proxy, Secrets, tls};

const GET_TIMEOUT: Duration = Duration::from_secs(3);
/// Emptying a large cache takes a while.
const POST_TIMEOUT: Duration = Duration::from_secs(60);
/// A server tokenizes the longest prompt in a few seconds, so one that takes longer has stalled.
const JSON_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_PAGE_BYTES: u64 = 32 << 20;

/// A page's text as it came, which may echo a key, or else the cause of the failure, fit to be shown.
type PageResult = std::result::Result<String, String>;

#[derive(Clone)]
pub struct PageClient {
    server: Address,
    client: Client,
    /// Each server under test has the headers that its requests carry.
    servers: Vec<(Address, HeaderMap)>,
    secrets: Secrets,
}

impl PageClient {
    pub fn new(config: &HttpConfig, codec: &Codec) -> Result<Self> {
        let mut builder = Client::builder().no_proxy();
        if let Some(proxy) = &config.proxy {
            builder = builder.proxy(reqwest_proxy(proxy, config.address.url()));
        }
        let client = builder
            .tls_backend_preconfigured(tls::client_config(config)?)
            .redirect(reqwest::redirect::Policy::none())
            // No connection is kept, since a request on one could meet the server's close.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| {
                Error::server(format!("cannot set up HTTP: {}", root_cause(&error)))
            })?;
        let mut servers = Vec::new();
        for server in config.of_each_server() {
            servers.push((server.address.clone(), server.header_map(codec)?));
        }
        Ok(Self { server: config.address.clone(), client, servers, secrets: Secrets::of(config) })
    }

    /// The URL of one of the server's pages outside its API, such as `/version`.
    pub(super) fn page_url(&self, path: &str) -> Url {
        self.server.page(path)
    }

    /// The URL of that page on each of the servers that get requests.
    pub(super) fn page_urls(&self, path: &str) -> Vec<Url> {
        self.servers.iter().map(|(server, _)| server.page(path)).collect()
    }

    pub(super) fn get(&self, url: Url) -> PageResult {
        self.request(Method::GET, url, None, GET_TIMEOUT)
    }

    /// Gets a JSON page. The result is null if there is no such page, or it is not JSON.
    pub(super) fn json(&self, url: Url) -> Value {
        match self.get(url) {
            Ok(text) => serde_json::from_str(&text).unwrap_or(Value::Null),
            Err(_) => Value::Null,
        }
    }

    /// Posts to one of the server's pages. The query is added to any that the server's URL has.
    pub(super) fn post(&self, path_and_query: &str) -> PageResult {
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        let mut url = self.page_url(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(url::form_urlencoded::parse(query.as_bytes()));
        }
        self.request(Method::POST, url, None, POST_TIMEOUT)
    }

    /// Posts JSON to one of the server's pages. Returns None unless JSON comes back.
    pub(super) fn post_json(&self, path: &str, body: &Value) -> Option<Value> {
        let text =
            self.request(Method::POST, self.page_url(path), Some(body), JSON_TIMEOUT).ok()?;
        serde_json::from_str(&text).ok()
    }

    fn request(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
        timeout: Duration,
    ) -> PageResult {
        // Keys go to the servers under test alone.
        let server = self.servers.iter().find(|(own, _)| own.url().origin() == url.origin());
        let headers = server.map(|(_, headers)| headers.clone()).unwrap_or_default();
        let mut request = self.client.request(method, url).headers(headers).timeout(timeout);
        if let Some(body) = body {
            request = request.json(body);
        }
        let response =
            request.send().map_err(|error| self.fit_to_show(&root_cause(&error.without_url())))?;
        let status = response.status();
        let mut text = String::new();
        if let Err(error) = response.take(MAX_PAGE_BYTES).read_to_string(&mut text) {
            return Err(self.fit_to_show(&root_cause(&error)));
        }
        if !status.is_success() {
            let message = self.fit_to_show(&error_message(text.as_bytes()));
            return Err(format!("HTTP {}: {message}", status.as_u16()));
        }
        Ok(text)
    }

    fn fit_to_show(&self, cause: &str) -> String {
        self.secrets.quote(cause, 200)
    }
}

/// The proxy is used for the server, as it is during the load. Other pages go through it unless
/// they are on this machine, which no proxy could reach.
fn reqwest_proxy(proxy: &Proxy, server: &Url) -> reqwest::Proxy {
    let proxy_url = proxy.url.clone();
    let server_origin = server.origin();
    let rule = reqwest::Proxy::custom(move |url| {
        let uses_proxy = url.origin() == server_origin || !is_loopback(url);
        if uses_proxy { Some(proxy_url.clone()) } else { None }
    });
    match proxy.authorization() {
        Some(authorization) => rule.custom_http_auth(authorization),
        None => rule,
    }
}
