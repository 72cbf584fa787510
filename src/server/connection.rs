//! One HTTP/1.1 connection over a stamping socket.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;

use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::Target;
use super::exchange::Obstacle;
use super::socket::{Marks, Socket};
use crate::base::error::root_cause;
use crate::dialect::Body;

type Driver = Pin<Box<dyn Future<Output = hyper::Result<()>>>>;
type Opened = Result<Connection, (Obstacle, String)>;

pub struct Connection {
    pub marks: Rc<Marks>,
    sender: SendRequest<Full<Body>>,
    /// hyper's half that does the I/O, until the connection closes.
    driver: Option<Driver>,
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
        let Some((tls, name)) = &target.tls else { return Self::over(socket, marks).await };

        if let Some(proxy) = proxy {
            let tunnel = proxy.open_tunnel(&mut socket, target.access.address.url()).await;
            let refusal = |status_line| {
                (Obstacle::Proxy, format!("the proxy {} answers {status_line}", proxy.url))
            };
            tunnel.map_err(blocked(Obstacle::Proxy))?.map_err(refusal)?;
        }
        Self::over(tls.connect(name.clone(), socket).await.map_err(handshake_failure)?, marks).await
    }

    async fn over(io: impl AsyncRead + AsyncWrite + Unpin + 'static, marks: Rc<Marks>) -> Opened {
        let handshake = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(io));
        let (sender, driver) =
            handshake.await.map_err(|error| (Obstacle::NotListening, root_cause(&error)))?;
        Ok(Self { marks, sender, driver: Some(Box::pin(driver)) })
    }

    pub async fn send(&mut self, request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        self.marks.expect_request();
        let Self { sender, driver, .. } = self;
        drive(driver, async {
            sender.ready().await?;
            sender.send_request(request.map(Full::new)).await
        })
        .await
    }

    /// Does the connection's I/O until `work` is done.
    pub fn drive<F: Future>(&mut self, work: F) -> impl Future<Output = F::Output> {
        drive(&mut self.driver, work)
    }

    pub fn close(&mut self) {
        self.driver = None;
    }

    pub fn is_closed(&self) -> bool {
        self.driver.is_none()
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

/// The I/O runs in the caller's task, and hyper reads no further until a piece is taken. So the
/// socket's latest stamp is always the stamp of the piece in hand.
async fn drive<F: Future>(driver: &mut Option<Driver>, work: F) -> F::Output {
    let mut work = pin!(work);
    poll_fn(|cx| {
        driver.take_if(|driver| driver.as_mut().poll(cx).is_ready());
        work.as_mut().poll(cx)
    })
    .await
}
