//! HTTP proxies. The connection to a proxy is a stamping socket like any other, so requests through
//! it are timed in the same way.

use std::io;

use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use url::Url;

use crate::base::error::{Error, Result};
use crate::base::net::is_loopback;

const MAX_HEAD_BYTES: u64 = 64 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Proxy {
    /// The proxy's URL, without credentials.
    pub url: Url,
    /// The value of `Proxy-Authorization`.
    pub(super) credentials: Option<String>,
}

/// A proxy's answer to `CONNECT`.
pub(super) enum TunnelAnswer {
    Open,
    Refused { status_line: String },
}

impl Proxy {
    /// Takes the proxy from the `--proxy` flag, or else from the environment.
    pub fn choose(flag: Option<&str>, server: &Url) -> Result<Option<Self>> {
        match flag {
            Some("") => Ok(None),
            Some(url) => Ok(Some(Self::from_flag(url, server)?)),
            None => Self::from_environment(server),
        }
    }

    fn from_flag(url: &str, server: &Url) -> Result<Self> {
        let matcher = Matcher::builder().all(url).build();
        let Some(intercept) = intercept_for(&matcher, server) else {
            return Err(unusable_proxy("--proxy"));
        };
        Self::from_intercept(&intercept).ok_or_else(|| unusable_proxy("--proxy"))
    }

    /// The environment's proxy is never used for a server on this machine.
    fn from_environment(server: &Url) -> Result<Option<Self>> {
        if is_loopback(server) {
            return Ok(None);
        }
        let Some(intercept) = intercept_for(&Matcher::from_env(), server) else {
            return Ok(None);
        };
        match Self::from_intercept(&intercept) {
            Some(proxy) => Ok(Some(proxy)),
            None => Err(unusable_proxy("the proxy variable")),
        }
    }

    /// Returns None unless the proxy has an `http://` URL.
    fn from_intercept(intercept: &Intercept) -> Option<Self> {
        let url = Url::parse(&intercept.uri().to_string()).ok()?;
        if url.scheme() != "http" {
            return None;
        }
        let credentials = intercept.basic_auth().and_then(|value| value.to_str().ok());
        Some(Self { url, credentials: credentials.map(str::to_owned) })
    }

    pub fn authorization(&self) -> Option<HeaderValue> {
        self.credentials.as_ref()?.parse().ok()
    }

    /// Asks the proxy, at the other end of the socket, for a tunnel to the server.
    pub(super) async fn request_tunnel(
        &self,
        socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
        server: &Url,
    ) -> io::Result<TunnelAnswer> {
        socket.write_all(self.connect_request(server).as_bytes()).await?;

        // Reading ahead loses nothing: the server says nothing until TLS begins.
        let mut lines = BufReader::new(socket.take(MAX_HEAD_BYTES)).lines();
        let status_line = lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        while let Some(header) = lines.next_line().await? {
            if header.is_empty() {
                break;
            }
        }
        let status = status_line.split(' ').nth(1).unwrap_or("");
        if status.starts_with('2') {
            Ok(TunnelAnswer::Open)
        } else {
            Ok(TunnelAnswer::Refused { status_line })
        }
    }

    fn connect_request(&self, server: &Url) -> String {
        let host = server.host_str().unwrap_or("");
        let port = server.port_or_known_default().unwrap_or(443);
        let mut request = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n");
        if let Some(credentials) = &self.credentials {
            request.push_str(&format!("Proxy-Authorization: {credentials}\r\n"));
        }
        request.push_str("\r\n");
        request
    }
}

/// The proxy that the matcher has for this server.
fn intercept_for(matcher: &Matcher, server: &Url) -> Option<Intercept> {
    let uri: Uri = server.as_str().parse().ok()?;
    matcher.intercept(&uri)
}

fn unusable_proxy(source: &str) -> Error {
    Error::usage(format!("{source} is not the address of an http:// proxy"))
        .hint("write it like --proxy http://proxy:3128, or use --proxy '' for none")
}
