//! HTTP proxies. The connection to one is a stamping socket like any other, so the clock holds.

use std::io;

use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use url::Url;

use crate::base::error::{Error, Result};
use crate::base::net::is_loopback;

const MOST_HEAD_BYTES: u64 = 64 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Proxy {
    /// Without credentials.
    pub url: Url,
    /// The value of `Proxy-Authorization`.
    pub(super) credentials: Option<String>,
}

impl Proxy {
    /// The flag's proxy, or else the environment's, which is never used for this machine.
    pub fn choose(flag: Option<&str>, server: &Url) -> Result<Option<Self>> {
        let (matcher, source) = match flag {
            Some("") => return Ok(None),
            Some(url) => (Matcher::builder().all(url).build(), "--proxy"),
            None if is_loopback(server) => return Ok(None),
            None => (Matcher::from_env(), "the proxy variable"),
        };
        let unusable = || {
            Error::usage(format!("{source} is not the address of an http:// proxy"))
                .hint("write it like --proxy http://proxy:3128, or use --proxy '' for none")
        };
        let found = server.as_str().parse::<Uri>().ok().and_then(|uri| matcher.intercept(&uri));
        let Some(found) = found else {
            return if flag.is_some() { Err(unusable()) } else { Ok(None) };
        };
        let url = Url::parse(&found.uri().to_string()).ok().filter(|url| url.scheme() == "http");
        let credentials =
            found.basic_auth().and_then(|value| value.to_str().ok()).map(str::to_owned);
        Ok(Some(Self { url: url.ok_or_else(unusable)?, credentials }))
    }

    pub fn authorization(&self) -> Option<HeaderValue> {
        self.credentials.as_ref()?.parse().ok()
    }

    /// Asks for a tunnel to the server. The inner error is the proxy's refusal, as its status line.
    pub(super) async fn open_tunnel(
        &self,
        socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
        server: &Url,
    ) -> io::Result<std::result::Result<(), String>> {
        let place = format!(
            "{}:{}",
            server.host_str().unwrap_or(""),
            server.port_or_known_default().unwrap_or(443)
        );
        let credentials = self
            .credentials
            .as_ref()
            .map_or(String::new(), |value| format!("Proxy-Authorization: {value}\r\n"));
        socket
            .write_all(
                format!("CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{credentials}\r\n")
                    .as_bytes(),
            )
            .await?;

        // Reading ahead loses nothing: the server says nothing until TLS begins.
        let mut lines = BufReader::new(socket.take(MOST_HEAD_BYTES)).lines();
        let status_line = lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
        let is_open = status_line.split(' ').nth(1).is_some_and(|status| status.starts_with('2'));
        Ok(if is_open { Ok(()) } else { Err(status_line) })
    }
}
