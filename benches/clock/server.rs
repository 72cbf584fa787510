//! A server that records its true TTFT, from a request's arrival to its first token's write.
//!
//! It shares no code with convbench. If it runs late, the times that it records are still true.

use std::collections::HashMap;
use std::io::{self, IoSliceMut};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{MsgFlags, recvmsg};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

pub const TOKENS: u32 = 100;
const FIRST_TOKEN_DELAY: Duration = Duration::from_millis(50);
const TOKEN_GAP: Duration = Duration::from_millis(10);

const NOT_FOUND: &[u8] = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n";
const STREAM_HEAD: &[u8] =
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
const TOKEN_EVENT: &str = r#"{"id":"chatcmpl-0","object":"chat.completion.chunk","created":1800000000,"model":"clock","choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}]}"#;
const END_OF_HEAD: &[u8] = b"\r\n\r\n";
const END_OF_BODY: &str = "0\r\n\r\n";

/// Each turn's TTFT in milliseconds, by the conversation's id.
pub type TrueTtfts = HashMap<String, Vec<f64>>;

pub struct Server {
    pub url: String,
    ttfts: Arc<Mutex<TrueTtfts>>,
    /// Dropping this sender stops the server.
    _running: oneshot::Sender<()>,
}

impl Server {
    pub fn start() -> io::Result<Self> {
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files);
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
        let url = listener.local_addr()?.to_string();

        let ttfts = Arc::<Mutex<TrueTtfts>>::default();
        let shared_ttfts = ttfts.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, shared_ttfts.clone()));
            }
        });
        let (running, stopped) = oneshot::channel();
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(Self { url, ttfts, _running: running })
    }

    /// Stops the server, and returns the times that it recorded.
    pub fn finish(self) -> TrueTtfts {
        std::mem::take(&mut self.ttfts.lock().expect("no holder panics"))
    }
}

/// Answers the requests on one connection, until it closes.
async fn serve(mut stream: TcpStream, ttfts: Arc<Mutex<TrueTtfts>>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let token = event_chunk(TOKEN_EVENT);
    let usage = event_chunk(&format!(
        r#"{{"choices":[],"usage":{{"prompt_tokens":256,"completion_tokens":{TOKENS}}}}}"#
    ));
    let last_token = [token.as_str(), &usage, &event_chunk("[DONE]"), END_OF_BODY].concat();
    loop {
        let request = read_request(&stream).await?;
        if !request.head.starts_with("post") {
            stream.write_all(NOT_FOUND).await?;
            continue;
        }
        stream.write_all(STREAM_HEAD).await?;
        let first_due = Instant::now() + FIRST_TOKEN_DELAY;
        for number in 0..TOKENS {
            let text = if number + 1 < TOKENS { &token } else { &last_token };
            sleep_until(first_due + TOKEN_GAP * number).await;
            stream.writable().await?;
            let written = SystemTime::now();
            stream.write_all(text.as_bytes()).await?;
            if number == 0 {
                record_ttft(&ttfts, &request, written);
            }
        }
    }
}

fn record_ttft(ttfts: &Mutex<TrueTtfts>, request: &StampedRequest, written: SystemTime) {
    let Some(id) = header(&request.head, "x-session-id") else { return };
    let ttft = written.duration_since(request.arrived).unwrap_or_default();
    let mut ttfts = ttfts.lock().expect("no holder panics");
    ttfts.entry(id.into()).or_default().push(ttft.as_secs_f64() * 1e3);
}

/// Wraps the data as a server-sent event, in one chunk of a chunked body.
fn event_chunk(data: &str) -> String {
    let event = format!("data: {data}\n\n");
    format!("{:x}\r\n{event}\r\n", event.len())
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

struct StampedRequest {
    /// The request line and the headers, in lower case.
    head: String,
    /// When the request's first bytes came.
    arrived: SystemTime,
}

/// Reads a whole request, and discards its body.
async fn read_request(stream: &TcpStream) -> io::Result<StampedRequest> {
    let mut bytes = Vec::new();
    let arrived = stream.async_io(Interest::READABLE, || receive(stream, &mut bytes)).await?;
    loop {
        if let Some(head) = head_if_complete(&bytes) {
            return Ok(StampedRequest { head, arrived });
        }
        stream.async_io(Interest::READABLE, || receive(stream, &mut bytes)).await?;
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

/// Appends one read to `bytes`. Returns the kernel's stamp of it, or else the present time.
fn receive(stream: &TcpStream, bytes: &mut Vec<u8>) -> io::Result<SystemTime> {
    let mut buffer = [0; 16 << 10];
    let mut control = nix::cmsg_space!(nix::sys::time::TimeSpec);
    let mut slices = [IoSliceMut::new(&mut buffer)];
    let message =
        recvmsg::<()>(stream.as_raw_fd(), &mut slices, Some(&mut control), MsgFlags::empty())?;
    let stamp = message.cmsgs()?.find_map(|item| match item {
        #[cfg(target_os = "linux")]
        nix::sys::socket::ControlMessageOwned::ScmTimestampns(stamp) => Some(Duration::from(stamp)),
        _ => None,
    });
    let count = message.bytes;
    if count == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    bytes.extend_from_slice(&buffer[..count]);
    match stamp {
        Some(since_epoch) => Ok(UNIX_EPOCH + since_epoch),
        None => Ok(SystemTime::now()),
    }
}
