//! Passing requests to the upstream server, and its replies back, piece by piece as they come.

use std::convert::Infallible;
use std::io;
use std::net::TcpListener;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use crossbeam_channel::Sender;
use http::header::{self, HeaderMap};
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use reqwest::{Body, Client};
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use url::Url;

use super::capture::{Capture, SharedCapture};
use crate::base::error::{Error, Result, root_cause};
use crate::base::net;
use crate::input::is_other_endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// vLLM and SGLang close an idle connection after five seconds, and a request could meet that.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// These describe one connection, and so are not passed on (RFC 9110, section 7.6.1).
const HOP_HEADERS: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
];

pub struct Proxy {
    listener: TcpListener,
    upstream: Url,
    client: Client,
}

struct Forwarder {
    upstream: Url,
    client: Client,
    to_log: Sender<Capture>,
}

impl Proxy {
    pub fn bind(host: &str, port: u16, upstream: Url) -> Result<Self> {
        net::crypto_provider();
        let mut builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if net::is_loopback(&upstream) {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(|error| cannot_run(&error))?;
        let listener = net::listen(host, port)?;
        let own_port = listener.local_addr().map_err(|error| cannot_run(&error))?.port();
        if net::is_loopback(&upstream) && upstream.port_or_known_default() == Some(own_port) {
            return Err(
                Error::usage("--upstream is the proxy's own address").hint("give another --port")
            );
        }
        Ok(Self { listener, upstream, client })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("http://{}", self.listener.local_addr().map_err(|error| cannot_run(&error))?))
    }

    /// Serves until `times_stopped` is 1 and the requests in flight have ended, or until it is 2.
    pub fn serve(self, to_log: Sender<Capture>, times_stopped: watch::Receiver<u32>) -> Result<()> {
        let forwarder =
            Arc::new(Forwarder { upstream: self.upstream, client: self.client, to_log });
        let run = || -> io::Result<()> {
            self.listener.set_nonblocking(true)?;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(accept_connections(self.listener, forwarder, times_stopped))
        };
        run().map_err(|error| cannot_run(&error))
    }
}

async fn accept_connections(
    listener: TcpListener,
    forwarder: Arc<Forwarder>,
    mut times_stopped: watch::Receiver<u32>,
) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let for_connections = times_stopped.clone();
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            stream = net::accept(&listener) => {
                connections.spawn(serve_connection(stream, forwarder.clone(), for_connections.clone()));
            }
            Some(_) = connections.join_next() => {}
            () = stopped(&mut times_stopped, 1) => break,
        }
    }
    drop(listener);
    tokio::select! {
        _ = connections.join_all() => {}
        () = stopped(&mut times_stopped, 2) => {}
    }
    Ok(())
}

async fn stopped(times_stopped: &mut watch::Receiver<u32>, times: u32) {
    let _ = times_stopped.wait_for(|&so_far| so_far >= times).await;
}

async fn serve_connection(
    stream: TcpStream,
    forwarder: Arc<Forwarder>,
    mut times_stopped: watch::Receiver<u32>,
) {
    let service = service_fn(|request| forwarder.forward(request));
    let mut connection =
        pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = &mut connection => return,
        () = stopped(&mut times_stopped, 1) => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

impl Forwarder {
    async fn forward(
        &self,
        request: Request<Incoming>,
    ) -> std::result::Result<Response<Body>, Infallible> {
        let (mut head, body) = request.into_parts();
        let url = upstream_url(&self.upstream, head.uri.path(), head.uri.query());
        let capture = SharedCapture::new(url.clone(), head.headers.clone(), self.to_log.clone());
        remove_hop_headers(&mut head.headers);
        head.headers.remove(header::HOST);
        // A reply that is not packed passes token by token, and can be read for the log.
        head.headers.remove(header::ACCEPT_ENCODING);

        let of_request = capture.clone();
        let is_saved = head.method == Method::POST && !is_other_endpoint(url.path());
        let body = body.map_frame(move |frame: Frame<Bytes>| {
            if is_saved && let Some(data) = frame.data_ref() {
                of_request.update(|own| own.request.add(data));
            }
            frame
        });
        let sent =
            self.client.request(head.method, url).headers(head.headers).body(Body::wrap(body));
        let (mut head, body) = match sent.send().await {
            Ok(response) => Response::from(response).into_parts(),
            Err(error) => return Ok(bad_gateway(&capture, &error)),
        };

        remove_hop_headers(&mut head.headers);
        capture.update(|own| own.status = Some(head.status));
        let of_error = capture.clone();
        let body = body.map_frame(move |frame: Frame<Bytes>| {
            if is_saved && let Some(data) = frame.data_ref() {
                capture.update(|own| {
                    own.response.add(data);
                    own.ended = Some(Instant::now());
                });
            }
            frame
        });
        // The error goes on to the application as a broken reply, just as it came.
        let body = body.map_err(move |error| {
            of_error.update(|own| own.error = Some(root_cause(&error)));
            error
        });
        let mut response = Response::new(Body::wrap(body));
        *response.status_mut() = head.status;
        *response.headers_mut() = head.headers;
        Ok(response)
    }
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}

/// The request's path goes after the upstream's own. Both may have the `/v1`, or just one of them.
fn upstream_url(upstream: &Url, path: &str, query: Option<&str>) -> Url {
    let mut base = upstream.path().trim_end_matches('/');
    if path.starts_with("/v1/") {
        base = base.strip_suffix("/v1").unwrap_or(base);
    }
    let mut url = upstream.clone();
    url.set_path(&format!("{base}{path}"));
    let queries = Vec::from_iter(upstream.query().into_iter().chain(query)).join("&");
    url.set_query(if queries.is_empty() { None } else { Some(&queries) });
    url
}

/// Clients of every API retry on this status, and show this message.
fn bad_gateway(capture: &SharedCapture, error: &reqwest::Error) -> Response<Body> {
    let message = format!("convbench record got no reply from its upstream: {}", root_cause(error));
    let body = json!({"type": "error", "error": {"type": "api_error", "message": message}});
    capture.update(|own| own.error = Some(message));
    let mut response = Response::new(Body::from(body.to_string()));
    *response.status_mut() = StatusCode::BAD_GATEWAY;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, "application/json".parse().expect("it is valid"));
    response
}

fn cannot_run(error: &dyn std::error::Error) -> Error {
    Error::system(format!("the proxy cannot run: {}", root_cause(error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_stays_on_the_upstream_and_has_its_v1_once() {
        let cases = [
            ("http://a", "/v1/messages", "http://a/v1/messages"),
            ("http://a/v1/", "/v1/messages", "http://a/v1/messages"),
            ("http://a/api/v1?k=1", "/chat/completions", "http://a/api/v1/chat/completions?k=1"),
            ("http://a", "//b/c", "http://a//b/c"),
        ];
        for (upstream, path, expected) in cases {
            assert_eq!(upstream_url(&upstream.parse().unwrap(), path, None).as_str(), expected);
        }
    }
}
