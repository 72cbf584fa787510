//! A scripted HTTP server on loopback that keeps every request it is sent.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use nix::sys::socket::{setsockopt, sockopt};

use super::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// Names in lower case.
    pub headers: HashMap<String, String>,
    pub body: Value,
    pub arrived: Instant,
    /// Counts the workload's requests from 0.
    pub number: usize,
    pub connection: usize,
}

impl Request {
    /// Anything but the workload: pages about the server, and the probe.
    pub fn is_aside(&self) -> bool {
        self.method != "POST" || self.is_probe()
    }

    pub fn is_probe(&self) -> bool {
        self.body.to_string().contains("connection test")
    }

    pub fn contents(&self) -> Vec<&str> {
        self.body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| message["content"].as_str().unwrap_or(""))
            .collect()
    }

    pub fn question(&self) -> &str {
        self.contents().pop().unwrap()
    }
}

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// The server's end of a connection. Write errors are ignored: the client may have given up.
pub struct Wire {
    stream: BufReader<Box<dyn Stream>>,
    socket: TcpStream,
    is_closed: bool,
}

impl Wire {
    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        let stream = self.stream.get_mut();
        stream.write_all(bytes.as_ref()).and_then(|()| stream.flush()).is_ok()
    }

    /// `status` may be followed by header lines.
    pub fn reply(&mut self, status: &str, body: impl ToString) {
        let body = body.to_string();
        self.raw(format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len()));
    }

    pub fn begin_stream(&mut self) {
        self.raw("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n");
    }

    /// One write. Returns whether the client is still there.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        let bytes = bytes.as_ref();
        self.raw([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    pub fn end_stream(&mut self) {
        self.send("");
    }

    pub fn stream(&mut self, bytes: impl AsRef<[u8]>) {
        self.begin_stream();
        self.send(bytes);
        self.end_stream();
    }

    /// Leaves time between the parts, so that the answer has a pace.
    pub fn stream_paced(&mut self, parts: impl IntoIterator<Item = String>) {
        self.begin_stream();
        for part in parts {
            self.send(part);
            super::sleep_ms(100);
        }
        self.end_stream();
    }

    /// A healthy answer of three tokens that names its question, whole or streamed as asked.
    pub fn answer(&mut self, request: &Request) {
        let text = match request.body["messages"].is_array() {
            true => request.question().replacen("question", "answer", 1),
            false => "an answer here".to_owned(),
        };
        if request.body["stream"] == true {
            self.stream(text.split_inclusive(' ').map(token).collect::<String>() + &ending(3));
        } else {
            let choice = json!({"message": {"role": "assistant", "content": text}, "finish_reason": "length"});
            self.reply("200 OK", json!({"choices": [choice], "usage": usage(3)}));
        }
    }

    /// Closes once the handler returns.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn reset(&mut self) {
        setsockopt(&self.socket, sockopt::Linger, &nix::libc::linger { l_onoff: 1, l_linger: 0 })
            .unwrap();
        self.close();
    }

    /// Says nothing until the client hangs up.
    pub fn stall(&mut self) {
        let _ = self.stream.read(&mut [0]);
        self.close();
    }

    fn read_request(&mut self, connection: usize) -> Option<Request> {
        let mut lines = self.stream.by_ref().lines().map_while(Result::ok);
        let first = lines.next()?;
        let arrived = Instant::now();
        let header = |line: String| {
            line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        };
        let headers: HashMap<String, String> = lines.map_while(header).collect();
        let mut body =
            vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        self.stream.read_exact(&mut body).ok()?;
        let body =
            if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() };
        let mut words = first.split(' ').map(str::to_owned);
        Some(Request {
            method: words.next()?,
            path: words.next()?,
            headers,
            body,
            arrived,
            number: 0,
            connection,
        })
    }
}

pub fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

pub fn delta(delta: Value) -> String {
    event(json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]}))
}

pub fn token(text: &str) -> String {
    delta(json!({"content": text}))
}

pub fn usage(output_tokens: usize) -> Value {
    json!({"prompt_tokens": 40, "completion_tokens": output_tokens, "prompt_tokens_details": {"cached_tokens": 10}})
}

pub const FINISH: &str =
    "data: {\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"length\"}]}\n\n";
pub const DONE: &str = "data: [DONE]\n\n";

pub fn ending(output_tokens: usize) -> String {
    format!("{FINISH}{}{DONE}", event(json!({"choices": [], "usage": usage(output_tokens)})))
}

pub struct Mock {
    pub url: String,
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    requests: Mutex<Vec<Request>>,
    workload_requests: AtomicUsize,
    is_stopped: AtomicBool,
}

impl Mock {
    pub fn healthy() -> Self {
        Self::start(|request, wire| wire.answer(request))
    }

    /// The handler gets the workload alone. The probe is answered well, and pages are not found.
    pub fn start(handle: impl Fn(&Request, &mut Wire) + Send + Sync + 'static) -> Self {
        Self::handling_all(move |request, wire| match request {
            _ if request.is_probe() => wire.answer(request),
            _ if request.is_aside() => wire.reply("404 Not Found", "{}"),
            _ => handle(request, wire),
        })
    }

    pub fn handling_all(handle: impl Fn(&Request, &mut Wire) + Send + Sync + 'static) -> Self {
        Self::listen(0, |socket| Box::new(socket), handle)
    }

    /// `wrap` may put TLS on a connection, or set its timeouts.
    pub fn listen(
        port: u16,
        wrap: impl Fn(TcpStream) -> Box<dyn Stream> + Send + 'static,
        handle: impl Fn(&Request, &mut Wire) + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXCONN).unwrap();
        let port = listener.local_addr().unwrap().port();
        let (state, handle) = (Arc::<State>::default(), Arc::new(handle));
        let shared = state.clone();
        thread::spawn(move || {
            let sockets = listener
                .incoming()
                .map_while(Result::ok)
                .take_while(|_| !shared.is_stopped.load(SeqCst));
            for (connection, socket) in sockets.enumerate() {
                socket.set_nodelay(true).unwrap();
                let wire = Wire {
                    socket: socket.try_clone().unwrap(),
                    stream: BufReader::new(wrap(socket)),
                    is_closed: false,
                };
                let (state, handle) = (shared.clone(), handle.clone());
                thread::spawn(move || state.serve(wire, connection, &*handle));
            }
        });
        Self { url: format!("http://127.0.0.1:{port}"), port, state }
    }

    /// The workload's requests, as they arrived.
    pub fn requests(&self) -> Vec<Request> {
        self.all_requests().into_iter().filter(|request| !request.is_aside()).collect()
    }

    pub fn all_requests(&self) -> Vec<Request> {
        self.state.requests.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.state.workload_requests.load(SeqCst)
    }

    pub fn questions(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.question().to_owned()).collect()
    }
}

impl State {
    fn serve(&self, mut wire: Wire, connection: usize, handle: &impl Fn(&Request, &mut Wire)) {
        while !wire.is_closed
            && let Some(mut request) = wire.read_request(connection)
        {
            if self.is_stopped.load(SeqCst) {
                return;
            }
            let mut requests = self.requests.lock().unwrap();
            request.number =
                self.workload_requests.fetch_add(usize::from(!request.is_aside()), SeqCst);
            requests.push(request.clone());
            drop(requests);
            handle(&request, &mut wire);
        }
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, SeqCst);
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
