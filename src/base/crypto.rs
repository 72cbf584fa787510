//! The cryptography behind TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// Also makes it the process's default, where reqwest looks for one.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
)]
pub fn provider() -> Arc<CryptoProvider> {
    let _ = rustls::crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().expect("one has just been installed").clone()
}
