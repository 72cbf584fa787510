//! A server that records its true times, from a request's arrival to the write of each token.
//!
//! It shares no code with convbench. If it runs late, the times that it records are still true.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use tokio_rustls::TlsAcceptor;

use crate::BenchResult;
use crate::stamped::{LatestArrival, StampedStream};

pub const TOKENS: u32 = 100;
pub const END_OF_BODY: &str = "0\r\n\r\n";
const FIRST_TOKEN_DELAY: Duration = Duration::from_millis(50);
const TOKEN_GAP: Duration = Duration::from_millis(10);

const NOT_FOUND: &[u8] = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n";
const STREAM_HEAD: &[u8] =
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
const TOKEN_EVENT: &str = r#"{"id":"chatcmpl-0","object":"chat.completion.chunk","created":1800000000,"model":"clock","choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}]}"#;
const END_OF_HEAD: &[u8] = b"\r\n\r\n";

/// What the server did for one request.
pub struct Answer {
    pub arrived: SystemTime,
    /// When each token was written.
    pub written: Vec<SystemTime>,
}

/// Each conversation's answers in order, by its id.
pub type Answers = HashMap<String, Vec<Answer>>;

#[derive(Default)]
struct Log {
    answers: Mutex<Answers>,
    tokens_sent: AtomicU64,
}

pub struct Server {
    pub address: SocketAddr,
    log: Arc<Log>,
    /// Dropping this sender stops the server.
    _running: oneshot::Sender<()>,
}

impl Server {
    pub fn start(has_tls: bool) -> BenchResult<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = TcpSocket::new_v4()?;
        // The sockets that the listener accepts inherit this option.
        #[cfg(target_os = "linux")]
        nix::sys::socket::setsockopt(
            &socket,
            nix::sys::socket::sockopt::ReceiveTimestampns,
            &true,
        )?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = runtime.block_on(async { socket.listen(16_384) })?;
        let address = listener.local_addr()?;

        let tls = if has_tls { Some(self_signed_acceptor()?) } else { None };
        let log = Arc::<Log>::default();
        let shared_log = log.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(accept(stream, tls.clone(), shared_log.clone()));
            }
        });
        let (running, stopped) = oneshot::channel();
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(Self { address, log, _running: running })
    }

    pub fn tokens_sent(&self) -> u64 {
        self.log.tokens_sent.load(Relaxed)
    }

    /// Stops the server, and returns the times that it recorded.
    pub fn finish(self) -> Answers {
        std::mem::take(&mut self.log.answers.lock().expect("no holder panics"))
    }
}

fn self_signed_acceptor() -> BenchResult<TlsAcceptor> {
    let signed = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(signed.signing_key.serialize_der());
    #[expect(deprecated, reason = "convbench is built with ring, and so is its benchmark")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![signed.cert.der().clone()], key.into())?;
    Ok(Arc::new(config).into())
}

async fn accept(stream: TcpStream, tls: Option<TlsAcceptor>, log: Arc<Log>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let arrival = Arc::new(Mutex::new(SystemTime::now()));
    let stream = StampedStream { stream, arrival: arrival.clone() };
    match tls {
        Some(tls) => serve(tls.accept(stream).await?, &arrival, &log).await,
        None => serve(stream, &arrival, &log).await,
    }
}

/// Answers the requests on one connection, until it closes.
async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    arrival: &LatestArrival,
    log: &Log,
) -> io::Result<()> {
    let token = event_chunk(TOKEN_EVENT);
    let usage = event_chunk(&format!(
        r#"{{"choices":[],"usage":{{"prompt_tokens":256,"completion_tokens":{TOKENS}}}}}"#
    ));
    let last_token = [token.as_str(), &usage, &event_chunk("[DONE]"), END_OF_BODY].concat();
    loop {
        let (head, arrived) = read_request(&mut stream, arrival).await?;
        if !head.starts_with("post") {
            stream.write_all(NOT_FOUND).await?;
            continue;
        }
        stream.write_all(STREAM_HEAD).await?;
        // A probe before the load has no id of the input's.
        let id = header(&head, "x-session-id").filter(|id| id.starts_with("chat-"));
        let first_due = Instant::now() + FIRST_TOKEN_DELAY;
        let mut written = Vec::with_capacity(TOKENS as usize);
        for number in 0..TOKENS {
            let text = if number + 1 < TOKENS { &token } else { &last_token };
            sleep_until(first_due + TOKEN_GAP * number).await;
            written.push(SystemTime::now());
            stream.write_all(text.as_bytes()).await?;
            if id.is_some() {
                log.tokens_sent.fetch_add(1, Relaxed);
            }
        }
        if let Some(id) = id {
            let mut answers = log.answers.lock().expect("no holder panics");
            answers.entry(id.into()).or_default().push(Answer { arrived, written });
        }
    }
}

/// Wraps the data as a server-sent event, in one chunk of a chunked body.
fn event_chunk(data: &str) -> String {
    let event = format!("data: {data}\n\n");
    format!("{:x}\r\n{event}\r\n", event.len())
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// Reads a whole request. Returns its head in lower case, and when its first bytes came.
async fn read_request(
    stream: &mut (impl AsyncRead + Unpin),
    arrival: &LatestArrival,
) -> io::Result<(String, SystemTime)> {
    const READ_BYTES: usize = 16 << 10;
    let mut bytes = Vec::new();
    let mut first_arrival = None;
    loop {
        bytes.reserve(READ_BYTES);
        if stream.read_buf(&mut bytes).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let arrived = *first_arrival.get_or_insert(*arrival.lock().expect("no holder panics"));
        if let Some(head) = head_if_complete(&bytes) {
            return Ok((head, arrived));
        }
    }
}

/// Returns the request's head in lower case, once all of its body has come too.
fn head_if_complete(bytes: &[u8]) -> Option<String> {
    let head_length = memchr::memmem::find(bytes, END_OF_HEAD)?;
    let head = String::from_utf8_lossy(&bytes[..head_length]).to_lowercase();
    let body_length =
        header(&head, "content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
    if bytes.len() >= head_length + END_OF_HEAD.len() + body_length { Some(head) } else { None }
}
