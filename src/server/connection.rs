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
use super::socket::{Marks, Socket};
use crate::base::error::root_cause;
use crate::base::failure::{Failure, Outcome};
use crate::dialect::Body;

type Driver = Pin<Box<dyn Future<Output = hyper::Result<()>>>>;

pub struct Connection {
    pub marks: Rc<Marks>,
    sender: SendRequest<Full<Body>>,
    /// hyper's half that does the I/O, until the connection closes.
    driver: Option<Driver>,
}

impl Connection {
    pub async fn open(target: &Target) -> Result<Self, Failure> {
        let limit = target.access.connect_timeout;
        // Boxed, since a TLS handshake's state would otherwise be part of every client.
        match tokio::time::timeout(limit, Box::pin(Self::connect(target))).await {
            Ok(opened) => opened.map_err(|error| Outcome::ConnectError.because(root_cause(&error))),
            Err(_) => Err(Outcome::ConnectError.because(format!("no connection within {limit:?}"))),
        }
    }

    async fn connect(target: &Target) -> io::Result<Self> {
        let marks = Rc::<Marks>::default();
        let socket =
            Socket::new(TcpStream::connect(target.addresses().await?).await?, marks.clone())?;
        match &target.tls {
            Some((tls, name)) => Self::over(tls.connect(name.clone(), socket).await?, marks).await,
            None => Self::over(socket, marks).await,
        }
    }

    async fn over(
        io: impl AsyncRead + AsyncWrite + Unpin + 'static,
        marks: Rc<Marks>,
    ) -> io::Result<Self> {
        let handshake = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(io));
        let (sender, driver) = handshake.await.map_err(io::Error::other)?;
        Ok(Self { marks, sender, driver: Some(Box::pin(driver)) })
    }

    pub async fn send(
        &mut self,
        request: Request<Full<Body>>,
    ) -> hyper::Result<Response<Incoming>> {
        self.marks.reset();
        let Self { sender, driver, .. } = self;
        drive(driver, async {
            sender.ready().await?;
            sender.send_request(request).await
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
