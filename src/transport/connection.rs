//! One HTTP/1.1 connection over a stamping socket.
//!
//! It reads only when asked, and one read at a time. So the socket's latest stamp is always that of
//! the bytes in hand.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Buf;
use http::Request;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::Target;
use super::exchange::Obstacle;
use super::http1::{self, Head, Reader};
use super::socket::{Marks, Socket};
use crate::base::error::root_cause;
use crate::base::failure::{Failure, Outcome};
use crate::dialect::Body;

const READ_BYTES: usize = 16 << 10;
const SLICES_AT_ONCE: usize = 128;

type Opened = Result<Connection, (Obstacle, String)>;

trait Stream: AsyncRead + AsyncWrite {}
impl<T: AsyncRead + AsyncWrite> Stream for T {}

pub struct Connection {
    pub marks: Rc<Marks>,
    stream: Pin<Box<dyn Stream>>,
    /// What is left of the request. A server may answer before it has read it all.
    unsent: Option<Body>,
    write_error: Option<io::Error>,
    response: Reader,
    /// The start of the body, which came with the head.
    after_head: Vec<u8>,
}

impl Connection {
    pub async fn open(target: &Target, marks: &Rc<Marks>) -> Opened {
        let limit = target.access.connect_timeout;
        marks.reset();
        // Boxed, since a TLS handshake's state would otherwise be part of every client.
        let opened =
            tokio::time::timeout(limit, Box::pin(Self::connect(target, marks.clone()))).await;
        opened.unwrap_or_else(|_| {
            Err((Obstacle::NotListening, format!("no connection within {limit:?}")))
        })
    }

    async fn connect(target: &Target, marks: Rc<Marks>) -> Opened {
        let proxy = target.access.proxy.as_ref();
        let blocked = |obstacle| {
            move |error: io::Error| match proxy {
                Some(proxy) => {
                    (Obstacle::Proxy, format!("the proxy {}: {}", proxy.url, root_cause(&error)))
                }
                None => (obstacle, root_cause(&error)),
            }
        };
        let addresses = target.addresses().await.map_err(blocked(Obstacle::UnknownHost))?;
        let stream =
            TcpStream::connect(addresses).await.map_err(blocked(Obstacle::NotListening))?;
        let mut socket = stream
            .into_std()
            .and_then(|stream| Socket::new(stream, marks.clone()))
            .map_err(blocked(Obstacle::NotListening))?;
        let Some((tls, name)) = &target.tls else { return Ok(Self::over(socket, marks)) };

        if let Some(proxy) = proxy {
            let tunnel = proxy.open_tunnel(&mut socket, target.access.address.url()).await;
            let refusal = |status_line| {
                (Obstacle::Proxy, format!("the proxy {} answers {status_line}", proxy.url))
            };
            tunnel.map_err(blocked(Obstacle::Proxy))?.map_err(refusal)?;
        }
        Ok(Self::over(tls.connect(name.clone(), socket).await.map_err(handshake_failure)?, marks))
    }

    fn over(stream: impl Stream + 'static, marks: Rc<Marks>) -> Self {
        let (unsent, write_error, response, after_head) = Default::default();
        Self { marks, stream: Box::pin(stream), unsent, write_error, response, after_head }
    }

    pub async fn send(&mut self, request: &Request<Body>) -> Result<Head, Failure> {
        let broke = |cause: String| {
            Outcome::ConnectError
                .because(format!("the connection broke before a response: {cause}"))
        };
        self.marks.expect_request();
        let head = http1::request_head(request, request.body().remaining());
        (self.unsent, self.response) = (Some(request.body().after(head.into())), Reader::default());
        loop {
            let fed = self
                .read(|response, bytes| (!bytes.is_empty()).then(|| response.feed_head(bytes)))
                .await;
            match fed.map_err(|error| broke(root_cause(&error)))? {
                Some(Ok(None)) => {}
                Some(Ok(Some((head, rest)))) => {
                    self.after_head = rest;
                    return Ok(head);
                }
                Some(Err(why)) => {
                    return Err(
                        Outcome::BadResponse.because(format!("the reply is not HTTP: {why}"))
                    );
                }
                None => {
                    return Err(broke(
                        self.write_error
                            .as_ref()
                            .map_or("the server closed it".into(), |error| root_cause(error)),
                    ));
                }
            }
        }
    }

    /// Gives `take` what one read holds of the body. Returns whether there is more, or why it broke off.
    pub async fn read_body(&mut self, mut take: impl FnMut(&[u8])) -> Result<bool, String> {
        if !self.after_head.is_empty() {
            self.response.feed_body(&std::mem::take(&mut self.after_head), &mut take)?;
        } else if !self.response.is_done() {
            let feed = |response: &mut Reader, bytes: &[u8]| {
                if bytes.is_empty() {
                    response.close()
                } else {
                    response.feed_body(bytes, &mut take)
                }
            };
            self.read(feed).await.map_err(|error| root_cause(&error))??;
        }
        Ok(!self.response.is_done())
    }

    /// Whether its last exchange is complete, and the server has not closed it or spoken since.
    pub fn is_reusable(&mut self) -> bool {
        let is_complete = self.response.leaves_it_open()
            && self.after_head.is_empty()
            && self.unsent.is_none()
            && self.write_error.is_none();
        let (mut cx, mut room) = (Context::from_waker(Waker::noop()), [0]);
        is_complete
            && self.stream.as_mut().poll_read(&mut cx, &mut ReadBuf::new(&mut room)).is_pending()
    }

    /// Writes on while it waits. No bytes are the end of the stream.
    async fn read<T>(&mut self, mut take: impl FnMut(&mut Reader, &[u8]) -> T) -> io::Result<T> {
        // A stream that never pauses must not keep out other clients and the timers.
        tokio::task::coop::consume_budget().await;
        poll_fn(|cx| {
            if let Poll::Ready(Err(error)) = self.poll_write(cx) {
                // The answer that it closed after may still be there to read.
                (self.unsent, self.write_error) = (None, Some(error));
            }
            let mut room = [const { MaybeUninit::uninit() }; READ_BYTES];
            let mut buffer = ReadBuf::uninit(&mut room);
            ready!(self.stream.as_mut().poll_read(cx, &mut buffer))?;
            Poll::Ready(Ok(take(&mut self.response, buffer.filled())))
        })
        .await
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        let Some(unsent) = &mut self.unsent else { return Poll::Ready(Ok(())) };
        while unsent.has_remaining() {
            let mut slices = [IoSlice::new(&[]); SLICES_AT_ONCE];
            let count = unsent.chunks_vectored(&mut slices);
            match ready!(self.stream.as_mut().poll_write_vectored(cx, &slices[..count]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => unsent.advance(written),
            }
        }
        ready!(self.stream.as_mut().poll_flush(cx))?;
        self.unsent = None;
        Poll::Ready(Ok(()))
    }
}

fn handshake_failure(error: io::Error) -> (Obstacle, String) {
    use rustls::CertificateError::{Other, UnknownIssuer};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(cause @ (UnknownIssuer | Other(_)))) => (
            Obstacle::Certificate,
            format!("the certificate is self-signed, or from an unknown issuer ({cause})"),
        ),
        Some(rustls::Error::InvalidCertificate(cause)) => {
            (Obstacle::Certificate, format!("invalid certificate: {cause}"))
        }
        _ => (Obstacle::Handshake, format!("the TLS handshake failed: {}", root_cause(&error))),
    }
}
