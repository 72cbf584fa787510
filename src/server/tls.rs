//! Which certificates to trust.

use rustls::{ClientConfig, RootCertStore};

use super::Access;
use crate::base::crypto;
use crate::base::error::{Error, Result};

pub fn config(access: &Access) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(crypto::provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::broken(format!("cannot set up TLS: {error}")))?;
    let mut roots = RootCertStore::empty();
    // Reading the system's store takes time that a plain run need not spend.
    if access.is_tls() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}
