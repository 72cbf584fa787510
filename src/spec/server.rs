//! Where requests are sent.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::dialect::{Api, OwnDialect};
use crate::plan::Route;
use crate::transport::Address;

const DEFAULT_URL: &str = "http://localhost:8000";

/// Where requests are sent, and how long they may take.
#[derive(Clone)]
#[non_exhaustive]
pub struct ServerSpec {
    /// The server, with or without the scheme, `/v1` or the endpoint's path.
    pub url: String,
    /// Spread the requests over these servers, in place of `url` (`--replica-url`).
    pub replica_urls: Vec<String>,
    /// How they are spread. The default is sticky.
    pub route: Option<Route>,
    /// The server's API. The default is that of the endpoint in the URL, or else chat.
    pub api: Option<Api>,
    /// The model's name in the API. The default is the input's `model`.
    pub served_model_name: Option<String>,
    /// The tokens that a prompt and its answer may have together. The default is what the server
    /// states.
    pub context_length: Option<u64>,
    /// The server's key. The default is the API's usual variable, and an empty key sends none.
    pub api_key: Option<String>,
    /// The names and values of extra headers (`--header`).
    pub headers: Vec<(String, String)>,
    /// Send the conversation's id in this header, for a router.
    pub affinity_header: Option<String>,
    /// Trust the certificates in this PEM file too.
    pub ca_file: Option<PathBuf>,
    /// Accept any certificate.
    pub insecure: bool,
    /// An `http://` proxy. The default is that of the proxy variables, and an empty one is none.
    pub proxy: Option<String>,
    /// How long to wait for the server to come up, or back. The default is 30 seconds.
    pub ready_timeout: Option<Duration>,
    /// Send a probe request before the run (`--no-test-connection` turns it off).
    pub test_connection: bool,
    /// The time that opening a connection may take.
    pub connect_timeout: Duration,
    /// The longest silence within a request.
    pub read_timeout: Option<Duration>,
    /// The time that a whole request may take (`--request-timeout-sec`). It is raised to 0.2 s for
    /// each requested token.
    pub request_timeout: Duration,
    /// How often a failed request is tried again. Every attempt is a record.
    pub max_retries: u32,
    /// Fail the run when over this share of requests fails.
    pub max_error_rate: Option<f64>,
    /// A launched server is guarded by this very binary, so only the command can launch one.
    pub(crate) launch: Option<String>,
    /// A program's own dialect takes the place of `api`.
    pub(crate) own_dialect: Option<OwnDialect>,
}

impl Default for ServerSpec {
    fn default() -> Self {
        Self {
            url: DEFAULT_URL.into(),
            replica_urls: Vec::new(),
            route: None,
            api: None,
            served_model_name: None,
            context_length: None,
            api_key: None,
            headers: Vec::new(),
            affinity_header: None,
            ca_file: None,
            insecure: false,
            proxy: None,
            ready_timeout: None,
            test_connection: true,
            connect_timeout: Duration::from_secs(10),
            read_timeout: None,
            request_timeout: Duration::from_secs(120),
            max_retries: 0,
            max_error_rate: None,
            launch: None,
            own_dialect: None,
        }
    }
}

impl ServerSpec {
    /// One replica stands for them all where the model and the API are learnt.
    pub(crate) fn take_url_from_replicas(&mut self) {
        if let Some(first) = self.replica_urls.first()
            && self.url == DEFAULT_URL
        {
            self.url.clone_from(first);
        }
    }

    pub(crate) fn chosen_api(&self) -> Api {
        let in_url = || Address::parse(&self.url).ok()?.named_api();
        self.api.or_else(in_url).unwrap_or_default()
    }

    /// Whether the URL is that of the API's own vendor, and not of a server that imitates it.
    pub(crate) fn is_vendors_own(&self) -> bool {
        let Ok(address) = Address::parse(&self.url) else { return false };
        self.chosen_api().is_vendors_host(address.url().host_str().unwrap_or(""))
    }
}

/// Keys can stand in many of the fields, so only those that cannot hold one are shown.
impl fmt::Debug for ServerSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerSpec")
            .field("url", &Address::parse(&self.url).ok().map(|address| address.masked()))
            .field("api", &self.api)
            .field("served_model_name", &self.served_model_name)
            .finish_non_exhaustive()
    }
}
