//! Which certificates to trust.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use super::config::HttpConfig;
use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;
use crate::base::net::crypto_provider;

/// Reads a PEM file, and returns its usable certificates in DER.
pub fn read_ca_file(path: &Path) -> Result<Vec<Vec<u8>>> {
    let pem = std::fs::read(path).map_err(|error| cannot_read(path, &error))?;
    let mut certificates = Vec::new();
    for certificate in CertificateDer::pem_slice_iter(&pem).flatten() {
        let is_usable = RootCertStore::empty().add(certificate.clone()).is_ok();
        if is_usable {
            certificates.push(certificate.to_vec());
        }
    }
    if certificates.is_empty() {
        return Err(Error::usage(format!("{} holds no certificate in PEM format", path.display())));
    }
    Ok(certificates)
}

pub fn client_config(config: &HttpConfig) -> Result<ClientConfig> {
    let provider = crypto_provider();
    let verifier = CertificateVerifier::new(config, &provider);
    let mut tls_config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::server(format!("cannot set up TLS: {error}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    tls_config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(tls_config)
}

/// The standard check of a server's certificate, with exceptions for `--ca-file` and `--insecure`.
#[derive(Debug)]
struct CertificateVerifier {
    /// The standard verifier, or None when no authority is known at all.
    standard: Option<Arc<WebPkiServerVerifier>>,
    /// The certificates from `--ca-file`.
    user_certificates: Vec<CertificateDer<'static>>,
    insecure: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl CertificateVerifier {
    fn new(config: &HttpConfig, provider: &Arc<CryptoProvider>) -> Self {
        let user_certificates: Vec<CertificateDer> =
            config.ca_certificates.iter().cloned().map(CertificateDer::from).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(user_certificates.clone());
        // Reading the system's store takes time that a plain run need not spend.
        if config.is_tls() && !config.insecure {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        Self {
            standard: builder.build().ok(),
            user_certificates,
            insecure: config.insecure,
            algorithms: provider.signature_verification_algorithms,
        }
    }
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, rustls::Error> {
        if self.insecure {
            return Ok(ServerCertVerified::assertion());
        }
        let standard = self.standard.as_ref().ok_or(CertificateError::UnknownIssuer)?;
        match standard.verify_server_cert(certificate, chain, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as an authority, which the
            // standard check refuses from a server. Here the user has named that very certificate.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.user_certificates.contains(certificate) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
