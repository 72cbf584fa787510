//! Which certificates to trust.

use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use super::HttpConfig;
use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;
use crate::base::net::crypto_provider;

/// The file's certificates, in DER.
pub fn read_ca_file(path: &Path) -> Result<Vec<Vec<u8>>> {
    let pem = std::fs::read(path).map_err(|error| cannot_read(path, &error))?;
    let is_usable =
        |certificate: &CertificateDer| RootCertStore::empty().add(certificate.clone()).is_ok();
    let certificates =
        CertificateDer::pem_slice_iter(&pem).filter_map(|item| item.ok().filter(is_usable));
    Some(certificates.map(|certificate| certificate.to_vec()).collect::<Vec<_>>())
        .filter(|found| !found.is_empty())
        .ok_or_else(|| {
            Error::usage(format!("{} holds no certificate in PEM format", path.display()))
        })
}

pub fn config(access: &HttpConfig) -> Result<ClientConfig> {
    let provider = crypto_provider();
    let own: Vec<CertificateDer> = access.ca_certificates.iter().cloned().map(Into::into).collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(own.clone());
    // Reading the system's store takes time that a plain run need not spend.
    if access.is_tls() && !access.insecure {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let verifier = Verifier {
        standard: WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .ok(),
        own,
        insecure: access.insecure,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::server(format!("cannot set up TLS: {error}")))?;
    let mut config = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

#[derive(Debug)]
struct Verifier {
    /// None when no authority is known at all.
    standard: Option<Arc<WebPkiServerVerifier>>,
    /// From `--ca-file`.
    own: Vec<CertificateDer<'static>>,
    insecure: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if self.insecure {
            return Ok(ServerCertVerified::assertion());
        }
        let standard = self.standard.as_ref().ok_or(CertificateError::UnknownIssuer)?;
        match standard.verify_server_cert(certificate, chain, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as an authority, which the
            // standard check refuses from a server. Here the user has named that very certificate.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.own.contains(certificate) =>
            {
                rustls::client::verify_server_name(
                    &ParsedCertificate::try_from(certificate)?,
                    name,
                )?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
