//! Requests to a server's own pages, which are never measured.

use std::io::Read;
use std::time::Duration;

use http::{HeaderMap, Method};
use reqwest::blocking::Client;
use serde_json::Value;
use url::Url;

use crate::base::error::{Error, Result, root_cause};
use crate::base::net::is_loopback;
use crate::base::text::excerpt;
use crate::dialect::{Codec, error_message};
use crate::transport::{HttpConfig, Secrets, tls};

const GET_TIMEOUT: Duration = Duration::from_secs(3);
/// Emptying a large cache takes a while.
const POST_TIMEOUT: Duration = Duration::from_secs(60);
const MOST_PAGE_BYTES: u64 = 32 << 20;

#[derive(Clone)]
pub struct PageClient {
    pub(super) access: HttpConfig,
    client: Client,
    headers: HeaderMap,
    secrets: Secrets,
}

impl PageClient {
    pub fn new(access: &HttpConfig, codec: &Codec) -> Result<Self> {
        let mut builder = Client::builder().no_proxy();
        if let Some(proxy) = &access.proxy {
            let (relay, server) = (proxy.url.clone(), access.address.url().origin());
            let relay = reqwest::Proxy::custom(move |url| {
                (url.origin() == server || !is_loopback(url)).then(|| relay.clone())
            });
            builder = builder.proxy(
                proxy.authorization().into_iter().fold(relay, reqwest::Proxy::custom_http_auth),
            );
        }
        let client = builder
            .tls_backend_preconfigured(tls::client_config(access)?)
            .redirect(reqwest::redirect::Policy::none())
            // A kept connection could meet the server's close.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| {
                Error::server(format!("cannot set up HTTP: {}", root_cause(&error)))
            })?;
        Ok(Self {
            client,
            headers: access.header_map(codec)?,
            secrets: Secrets::of(access),
            access: access.clone(),
        })
    }

    /// The error is the cause, fit to be shown.
    pub(super) fn get(&self, url: Url) -> std::result::Result<String, String> {
        self.request(Method::GET, url, GET_TIMEOUT)
    }

    /// Null if there is no such page.
    pub(super) fn json(&self, url: Url) -> Value {
        self.get(url).ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub(super) fn post(&self, path_and_query: &str) -> std::result::Result<String, String> {
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        let mut url = self.access.address.page(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(url::form_urlencoded::parse(query.as_bytes()));
        }
        self.request(Method::POST, url, POST_TIMEOUT)
    }

    fn request(
        &self,
        method: Method,
        url: Url,
        timeout: Duration,
    ) -> std::result::Result<String, String> {
        // Keys go to the server under test alone.
        let is_own = url.origin() == self.access.address.url().origin();
        let headers = if is_own { self.headers.clone() } else { HeaderMap::new() };
        let shown = |cause: &str| excerpt(&self.secrets.scrub(cause), 200);
        let sent = self.client.request(method, url).headers(headers).timeout(timeout).send();
        let response = sent.map_err(|error| shown(&root_cause(&error.without_url())))?;
        let (status, mut text) = (response.status(), String::new());
        response
            .take(MOST_PAGE_BYTES)
            .read_to_string(&mut text)
            .map_err(|error| shown(&root_cause(&error)))?;
        self.secrets.scrub_answer(&mut text);
        match status.is_success() {
            true => Ok(text),
            false => {
                Err(format!("HTTP {}: {}", status.as_u16(), shown(&error_message(text.as_bytes()))))
            }
        }
    }
}
