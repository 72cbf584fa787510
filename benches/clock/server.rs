//! A server that notes how long it really took: from a request's arrival to its first token's write.
//!
//! It shares no code with convbench, and being late does its notes no harm.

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
const FIRST_TOKEN: Duration = Duration::from_millis(50);
const TOKEN_GAP: Duration = Duration::from_millis(10);

/// By conversation, each turn's TTFT in milliseconds.
type Truth = HashMap<String, Vec<f64>>;

pub struct Server {
    pub url: String,
    truth: Arc<Mutex<Truth>>,
    /// Dropping it stops the server.
    _running: oneshot::Sender<()>,
}

impl Server {
    pub fn start() -> io::Result<Self> {
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = TcpSocket::new_v4()?;
        // The sockets that it accepts inherit this.
        #[cfg(target_os = "linux")]
        nix::sys::socket::setsockopt(
            &socket,
            nix::sys::socket::sockopt::ReceiveTimestampns,
            &true,
        )?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = runtime.block_on(async { socket.listen(16_384) })?;

        let (url, truth) = (listener.local_addr()?.to_string(), Arc::<Mutex<Truth>>::default());
        let ((_running, stopped), shared) = (oneshot::channel(), truth.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, shared.clone()));
            }
        });
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(Self { url, truth, _running })
    }

    pub fn finish(self) -> Truth {
        std::mem::take(&mut self.truth.lock().expect("no holder panics"))
    }
}

async fn serve(mut stream: TcpStream, truth: Arc<Mutex<Truth>>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let token = chunk(
        r#"{"id":"chatcmpl-0","object":"chat.completion.chunk","created":1800000000,"model":"clock","choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}]}"#,
    );
    let usage = chunk(&format!(
        r#"{{"choices":[],"usage":{{"prompt_tokens":256,"completion_tokens":{TOKENS}}}}}"#
    ));
    let ending = [token.as_str(), &usage, &chunk("[DONE]"), "0\r\n\r\n"].concat();
    loop {
        let (head, arrived) = read_request(&stream).await?;
        if !head.starts_with("post") {
            stream.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n").await?;
            continue;
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n").await?;
        let first = Instant::now() + FIRST_TOKEN;
        for number in 0..TOKENS {
            sleep_until(first + TOKEN_GAP * number).await;
            stream.writable().await?;
            let written = SystemTime::now();
            stream.write_all(if number + 1 < TOKENS { &token } else { &ending }.as_bytes()).await?;
            if number == 0
                && let Some(id) = header(&head, "x-session-id")
            {
                let took = written.duration_since(arrived).unwrap_or_default().as_secs_f64() * 1e3;
                truth.lock().expect("no holder panics").entry(id.into()).or_default().push(took);
            }
        }
    }
}

fn chunk(data: &str) -> String {
    let event = format!("data: {data}\n\n");
    format!("{:x}\r\n{event}\r\n", event.len())
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// Its head in lower case, and when its first bytes came.
async fn read_request(stream: &TcpStream) -> io::Result<(String, SystemTime)> {
    let (mut bytes, mut arrived) = (Vec::new(), None);
    loop {
        let stamp = stream.async_io(Interest::READABLE, || receive(stream, &mut bytes)).await?;
        let arrived = *arrived.get_or_insert(stamp);
        let Some(end) = memchr::memmem::find(&bytes, b"\r\n\r\n") else { continue };
        let head = String::from_utf8_lossy(&bytes[..end]).to_lowercase();
        let length =
            header(&head, "content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
        if bytes.len() >= end + 4 + length {
            return Ok((head, arrived));
        }
    }
}

/// Returns the kernel's stamp, where there is one.
fn receive(stream: &TcpStream, bytes: &mut Vec<u8>) -> io::Result<SystemTime> {
    let (mut buffer, mut control) = ([0; 16 << 10], nix::cmsg_space!(nix::sys::time::TimeSpec));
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
    Ok(stamp.map_or_else(SystemTime::now, |since| UNIX_EPOCH + since))
}
