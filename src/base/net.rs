//! What this program's clients and servers all need of the network.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use url::{Host, Url};

use super::error::{Error, Result};

/// Returns the cryptography for TLS. It also becomes the process's default, which is where reqwest
/// looks for it.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
)]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    let _ = rustls::crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().expect("one has just been installed").clone()
}

/// Whether the URL means this machine, which no proxy could reach.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => {
            address.to_canonical().is_loopback() || address.is_unspecified()
        }
        None => false,
    }
}

pub fn this_host() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn listen(host: &str, port: u16) -> Result<TcpListener> {
    let listener = TcpListener::bind((host, port)).map_err(|error| {
        Error::usage(format!("cannot listen on {host}:{port}: {error}"))
            .hint("--port 0 picks a free port")
    })?;
    // The default backlog would drop connections when thousands of clients start together.
    let _ = nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXCONN);
    Ok(listener)
}

/// Waits for the next connection, and makes it send each token at once. No connection is lost if
/// the wait is cancelled.
pub async fn accept(listener: &tokio::net::TcpListener) -> tokio::net::TcpStream {
    const RETRY_DELAY: Duration = Duration::from_millis(10);
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            let _ = stream.set_nodelay(true);
            return stream;
        }
        // The process is most likely out of file descriptors until a connection closes.
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
