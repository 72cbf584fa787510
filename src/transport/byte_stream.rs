//! A socket, with or without TLS around it, that never joins bytes which arrived apart.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::client::TlsStream;

use super::socket::Socket;

pub trait ByteStream: AsyncWrite {
    /// Gives bytes of only one of the socket's reads, so that they have that read's stamp.
    fn poll_read_once(
        self: Pin<&mut Self>,
        cx: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>>;
}

impl ByteStream for Socket {
    fn poll_read_once(
        self: Pin<&mut Self>,
        cx: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.poll_read(cx, out)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> ByteStream for TlsStream<S> {
    /// The stream's own `poll_read` goes on until the socket has nothing more. A task that is late
    /// would then give its first token the stamp of its last.
    fn poll_read_once(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let record = ready!(self.as_mut().poll_fill_buf(cx))?;
        let count = record.len().min(out.remaining());
        out.put_slice(&record[..count]);
        self.consume(count);
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::sync::Arc;

    use rustls::pki_types::PrivatePkcs8KeyDer;
    use rustls::{ClientConfig, RootCertStore, ServerConfig};
    use tokio::io::AsyncWriteExt;
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;
    use crate::base::net::crypto_provider;

    #[tokio::test]
    async fn tokens_that_wait_behind_tls_come_out_one_by_one() {
        let signed = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(signed.signing_key.serialize_der());
        let mut roots = RootCertStore::empty();
        roots.add(signed.cert.der().clone()).unwrap();
        let client = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let server = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![signed.cert.der().clone()], key.into())
            .unwrap();
        let (near, far) = tokio::io::duplex(1 << 16);
        let (mut client, mut server) = tokio::try_join!(
            TlsConnector::from(Arc::new(client)).connect("localhost".try_into().unwrap(), near),
            TlsAcceptor::from(Arc::new(server)).accept(far),
        )
        .unwrap();

        let tokens = ["first", "second", "third"];
        for token in tokens {
            server.write_all(token.as_bytes()).await.unwrap();
        }
        for token in tokens {
            let mut room = [0; 100];
            let mut out = ReadBuf::new(&mut room);
            poll_fn(|cx| Pin::new(&mut client).poll_read_once(cx, &mut out)).await.unwrap();
            assert_eq!(out.filled(), token.as_bytes());
        }
    }
}
