//! One HTTP/1.1 connection over a stamping socket.
//!
//! It reads only when asked, and one read at a time. So the socket's latest stamp is always that of
//! the bytes being decoded.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Buf;
use http::Request;
use nix::errno::Errno;
use rustls::CertificateError;
use tokio::io::ReadBuf;
use tokio::net::TcpStream;
use url::Url;

use super::byte_stream::ByteStream;
use super::exchange::ConnectErrorKind;
use super::http1::{self, ResponseHead, ResponseReader};
use super::proxy::{Proxy, TunnelAnswer};
use super::request_progress::RequestProgress;
use super::socket::Socket;
use super::target::Target;
use crate::base::error::root_cause;
use crate::base::failure::{Failure, Outcome};
use crate::dialect::Body;

const READ_BYTES: usize = 16 << 10;
/// After this many bytes a connection lets the timers run. tokio's budget counts only reads, so with
/// full ones a worker could decode for seconds without seeing a timeout.
const BYTES_BETWEEN_YIELDS: usize = 256 << 10;
const SLICES_PER_WRITE: usize = 128;

/// Why a connection could not be opened.
pub struct ConnectError {
    pub kind: ConnectErrorKind,
    pub message: String,
}

pub struct Connection {
    pub progress: Rc<RequestProgress>,
    stream: Pin<Box<dyn ByteStream>>,
    /// What is left of the request. A server may answer before it has read it all.
    unsent: Option<Body>,
    write_error: Option<io::Error>,
    response: ResponseReader,
    /// The start of the body, which came in the same read as the head.
    after_head: Vec<u8>,
    bytes_since_yield: usize,
}

/// What one read did for the response's head.
enum HeadRead {
    Incomplete,
    Complete { head: ResponseHead, after_head: Vec<u8> },
    NotHttp { why: String },
    Closed,
}

impl Connection {
    pub async fn open(
        target: &Target,
        progress: &Rc<RequestProgress>,
    ) -> Result<Self, ConnectError> {
        let limit = target.config.connect_timeout;
        progress.reset();
        // The future is boxed, since a TLS handshake's state would otherwise be part of every
        // client.
        let connecting = Box::pin(Self::connect(target, progress.clone()));
        match tokio::time::timeout(limit, connecting).await {
            Ok(result) => result,
            Err(_) => Err(ConnectError {
                kind: ConnectErrorKind::NotListening,
                message: format!("no connection within {limit:?}"),
            }),
        }
    }

    async fn connect(target: &Target, progress: Rc<RequestProgress>) -> Result<Self, ConnectError> {
        let proxy = target.config.proxy.as_ref();
        let addresses = target
            .addresses()
            .await
            .map_err(|error| network_error(ConnectErrorKind::UnknownHost, proxy, &error))?;
        let mut socket = open_socket(&addresses, &progress)
            .await
            .map_err(|error| network_error(ConnectErrorKind::NotListening, proxy, &error))?;
        let Some(tls) = &target.tls else {
            return Ok(Self::new(socket, progress));
        };
        if let Some(proxy) = proxy {
            open_tunnel(proxy, &mut socket, target.config.address.url()).await?;
        }
        let handshake = tls.connector.connect(tls.server_name.clone(), socket);
        let stream = handshake.await.map_err(|error| handshake_error(&error))?;
        Ok(Self::new(stream, progress))
    }

    fn new(stream: impl ByteStream + 'static, progress: Rc<RequestProgress>) -> Self {
        Self {
            progress,
            stream: Box::pin(stream),
            unsent: None,
            write_error: None,
            response: ResponseReader::default(),
            after_head: Vec::new(),
            bytes_since_yield: 0,
        }
    }

    /// Sends a request, and reads until the response's head is whole.
    pub async fn send(&mut self, request: &Request<Body>) -> Result<ResponseHead, Failure> {
        self.progress.expect_request();
        let request_head = http1::request_head(request, request.body().remaining());
        self.unsent = Some(request.body().after(request_head.into()));
        self.response = ResponseReader::default();
        loop {
            match self.read(feed_head).await {
                Ok(HeadRead::Incomplete) => continue,
                Ok(HeadRead::Complete { head, after_head }) => {
                    self.after_head = after_head;
                    return Ok(head);
                }
                Ok(HeadRead::NotHttp { why }) => {
                    let message = format!("the reply is not HTTP: {why}");
                    return Err(Outcome::BadResponse.because(message));
                }
                Ok(HeadRead::Closed) => {
                    return Err(match &self.write_error {
                        Some(error) => broke_before_response(&root_cause(error)),
                        None => broke_before_response("the server closed it"),
                    });
                }
                Err(error) => return Err(broke_before_response(&root_cause(&error))),
            }
        }
    }

    /// Calls `on_data` with what one read holds of the body. Returns whether the body has more, or
    /// why it broke off.
    pub async fn read_body(&mut self, mut on_data: impl FnMut(&[u8])) -> Result<bool, String> {
        if !self.after_head.is_empty() {
            let bytes = std::mem::take(&mut self.after_head);
            self.response.feed_body(&bytes, &mut on_data)?;
        } else if !self.response.is_done() {
            match self.read(|response, bytes| feed_body(response, bytes, &mut on_data)).await {
                Ok(fed) => fed?,
                Err(error) => return Err(root_cause(&error)),
            }
        }
        Ok(!self.response.is_done())
    }

    /// Whether the last exchange is complete, and the server has not closed the connection or sent
    /// anything since.
    pub fn is_reusable(&mut self) -> bool {
        let is_complete = self.response.allows_reuse()
            && self.after_head.is_empty()
            && self.unsent.is_none()
            && self.write_error.is_none();
        if !is_complete {
            return false;
        }
        let mut cx = Context::from_waker(Waker::noop());
        let mut one_byte = [0];
        self.stream.as_mut().poll_read_once(&mut cx, &mut ReadBuf::new(&mut one_byte)).is_pending()
    }

    /// Waits for one read and gives its bytes to `feed`, and meanwhile writes what is left of the
    /// request. An empty read is the end of the stream.
    async fn read<T>(
        &mut self,
        mut feed: impl FnMut(&mut ResponseReader, &[u8]) -> T,
    ) -> io::Result<T> {
        // A stream that never pauses must not keep out other clients and the timers.
        tokio::task::coop::consume_budget().await;
        if self.bytes_since_yield >= BYTES_BETWEEN_YIELDS {
            self.bytes_since_yield = 0;
            tokio::task::yield_now().await;
        }
        poll_fn(|cx| {
            if let Poll::Ready(Err(error)) = self.poll_write(cx) {
                // The server may have answered before it closed, so reading goes on.
                self.unsent = None;
                self.write_error = Some(error);
            }
            let mut storage = [const { MaybeUninit::uninit() }; READ_BYTES];
            let mut buffer = ReadBuf::uninit(&mut storage);
            ready!(self.stream.as_mut().poll_read_once(cx, &mut buffer))?;
            self.bytes_since_yield += buffer.filled().len();
            Poll::Ready(Ok(feed(&mut self.response, buffer.filled())))
        })
        .await
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        let Some(unsent) = &mut self.unsent else {
            return Poll::Ready(Ok(()));
        };
        while unsent.has_remaining() {
            let mut slices = [IoSlice::new(&[]); SLICES_PER_WRITE];
            let count = unsent.chunks_vectored(&mut slices);
            let written = ready!(self.stream.as_mut().poll_write_vectored(cx, &slices[..count]))?;
            if written == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            unsent.advance(written);
        }
        ready!(self.stream.as_mut().poll_flush(cx))?;
        self.unsent = None;
        Poll::Ready(Ok(()))
    }
}

fn feed_head(response: &mut ResponseReader, bytes: &[u8]) -> HeadRead {
    if bytes.is_empty() {
        return HeadRead::Closed;
    }
    match response.feed_head(bytes) {
        Ok(None) => HeadRead::Incomplete,
        Ok(Some((head, after_head))) => HeadRead::Complete { head, after_head },
        Err(why) => HeadRead::NotHttp { why },
    }
}

fn feed_body(
    response: &mut ResponseReader,
    bytes: &[u8],
    on_data: &mut impl FnMut(&[u8]),
) -> Result<(), String> {
    if bytes.is_empty() {
        return response.close();
    }
    response.feed_body(bytes, on_data)
}

fn broke_before_response(cause: &str) -> Failure {
    Outcome::ConnectError.because(format!("the connection broke before a response: {cause}"))
}

async fn open_socket(
    addresses: &[SocketAddr],
    progress: &Rc<RequestProgress>,
) -> io::Result<Socket> {
    let mut errors = Vec::new();
    for address in addresses {
        match TcpStream::connect(address).await {
            Ok(stream) => return Socket::new(stream.into_std()?, progress.clone()),
            // Without IPv6, its addresses give the error that otherwise means a lack of ports.
            Err(error) if address.is_ipv6() && error.kind() == io::ErrorKind::AddrNotAvailable => {}
            Err(error) => errors.push(error),
        }
    }
    Err(errors.pop().unwrap_or(io::ErrorKind::NetworkUnreachable.into()))
}

async fn open_tunnel(proxy: &Proxy, socket: &mut Socket, server: &Url) -> Result<(), ConnectError> {
    match proxy.request_tunnel(socket, server).await {
        Ok(TunnelAnswer::Open) => Ok(()),
        Ok(TunnelAnswer::Refused { status_line }) => Err(ConnectError {
            kind: ConnectErrorKind::Proxy,
            message: format!("the proxy {} answers {status_line}", proxy.url),
        }),
        Err(error) => Err(proxy_error(proxy, &error)),
    }
}

/// With a proxy, it is the proxy that is looked up and connected to, so the error is the proxy's.
fn network_error(kind: ConnectErrorKind, proxy: Option<&Proxy>, error: &io::Error) -> ConnectError {
    if let Some(lack) = own_lack(error) {
        let message = format!("convbench itself ran out of {lack}: {}", root_cause(error));
        return ConnectError { kind: ConnectErrorKind::OwnLimit, message };
    }
    match proxy {
        Some(proxy) => proxy_error(proxy, error),
        None => ConnectError { kind, message: root_cause(error) },
    }
}

/// What this machine has run out of, if that is the error.
fn own_lack(error: &io::Error) -> Option<&'static str> {
    match Errno::from_raw(error.raw_os_error()?) {
        Errno::EMFILE | Errno::ENFILE => Some("file descriptors"),
        Errno::EADDRNOTAVAIL => Some("local ports"),
        Errno::ENOBUFS | Errno::ENOMEM => Some("memory for sockets"),
        _ => None,
    }
}

fn proxy_error(proxy: &Proxy, error: &io::Error) -> ConnectError {
    let message = format!("the proxy {}: {}", proxy.url, root_cause(error));
    ConnectError { kind: ConnectErrorKind::Proxy, message }
}

fn handshake_error(error: &io::Error) -> ConnectError {
    let tls_error = error.get_ref().and_then(|inner| inner.downcast_ref());
    let Some(rustls::Error::InvalidCertificate(cause)) = tls_error else {
        let message = format!("the TLS handshake failed: {}", root_cause(error));
        return ConnectError { kind: ConnectErrorKind::Handshake, message };
    };
    let message = match cause {
        CertificateError::UnknownIssuer | CertificateError::Other(_) => {
            format!("the certificate is self-signed, or from an unknown issuer ({cause})")
        }
        _ => format!("invalid certificate: {cause}"),
    };
    ConnectError { kind: ConnectErrorKind::Certificate, message }
}
