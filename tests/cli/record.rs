//! `convbench record`, between a client and a server.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::Signal;

use crate::file_meanings::outlines;
use crate::support::*;

const KEY: &str = "sk-planted-key-1234";

impl Bench {
    /// The proxy and its URL. It saves `log.jsonl`. `before` is a shell's commands, such as a limit.
    pub fn recorder(&self, upstream: &str, before: &str) -> (Running, String) {
        let line = format!(
            "{before} exec \"$CONVBENCH\" record --upstream {upstream} -o log.jsonl --port 0"
        );
        let proxy = Running::start(self.shell(&line));
        wait_until("the proxy's URL", || proxy.stdout().contains('\n'));
        let url = proxy.stdout().trim().to_owned();
        (proxy, url)
    }

    pub fn logged(&self) -> Vec<Value> {
        self.read("log.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub fn stop(proxy: Running) -> Ended {
    signal(proxy.id(), Signal::SIGINT);
    proxy.wait()
}

fn post(url: &str, body: Value) -> TcpStream {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let body = body.to_string();
    let head = format!(
        "POST /v1/chat/completions?key={KEY} HTTP/1.1\r\nhost: x\r\nconnection: close\r\nauthorization: Bearer {KEY}"
    );
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    stream
}

fn read_all(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = stream.read_to_end(&mut bytes);
    String::from_utf8(bytes).unwrap()
}

fn asking(text: &str) -> Value {
    json!({"stream": true, "messages": [{"role": "user", "content": text}]})
}

#[test]
fn a_recording_of_each_api_replays_as_the_same_requests_with_the_same_hits() {
    for api in ["chat", "chat --no-stream", "anthropic", "responses", "responses --chain-responses"]
    {
        let bench = Bench::with_chats(3, 100);
        let (_simulator, upstream) = bench.simulator(&format!("{INSTANT} -m model"));
        let (proxy, url) = bench.recorder(&upstream, "");
        let figures = |url: &str, flags: &str| {
            bench.replay(url, &format!("-p 1 --no-test-connection {flags}"));
            ["input_num_tokens", "cached_tokens", "output_num_tokens"]
                .map(|name| bench.column(name))
        };
        let recorded = figures(&url, &format!("--api {api} --system-prompt 'be brief'"));
        assert_has(&stop(proxy).expect_code(0).stderr, "Saved 12 requests");
        let (_simulator, fresh) = bench.simulator(&format!("{INSTANT} -m model"));
        assert_eq!(figures(&fresh, "-i log.jsonl --strict"), recorded, "{api}");
        assert_eq!(bench.summary()["input"]["conversations"], 3, "{api}");
    }
}

#[test]
fn a_token_passes_before_the_next_is_made_and_a_stop_lets_the_answer_end() {
    let has_arrived = Arc::new(AtomicBool::new(false));
    let may_go_on = has_arrived.clone();
    let server = Mock::start(move |_, wire| {
        wire.begin_stream();
        wire.send(token("first"));
        wait_until("the first token to arrive", || may_go_on.load(Ordering::Relaxed));
        wire.send(token(" second") + &ending(2));
        wire.end_stream();
    });
    let bench = Bench::new();
    let (proxy, url) = bench.recorder(&server.url, "");
    let mut stream = post(&url, asking("q"));
    let mut seen = String::new();
    while !seen.contains("first") {
        let mut bytes = [0; 1024];
        let count = stream.read(&mut bytes).unwrap();
        assert!(count > 0);
        seen += &String::from_utf8_lossy(&bytes[..count]);
    }
    signal(proxy.id(), Signal::SIGINT);
    wait_until("the proxy to stop listening", || proxy.stderr().contains("Stopping"));
    has_arrived.store(true, Ordering::Relaxed);
    assert_has(&read_all(stream), "[DONE]");
    proxy.wait().expect_code(0);
    let response = &bench.logged()[0]["response"];
    assert_eq!(
        json!([
            response["choices"][0]["message"]["content"],
            response["usage"]["completion_tokens"]
        ]),
        json!(["first second", 2])
    );
}

#[test]
fn a_key_reaches_the_server_and_no_output_and_only_the_owner_can_read_the_log() {
    let server = Mock::start(|request, wire| match request.question() {
        "refuse" => wire.reply("401 No", json!({"error": {"message": format!("bad key {KEY}")}})),
        _ => wire.stream(token(&KEY[..9]) + &token(&KEY[9..]) + &ending(2)),
    });
    let bench = Bench::new();
    bench.write("log.jsonl", "{\"convbench_record\":1,\"half a li");
    let (proxy, url) = bench.recorder(&server.url.replace("//", "//me:other-planted-key@"), "");
    let mut body = asking(&format!("my key is {KEY}"));
    body["extra_body"] = json!({"api_key": "third-planted-key"});
    body["tools"] =
        json!([{"type": "mcp", "server_label": "x", "headers": {"X": "fourth-planted-key"}}]);
    read_all(post(&url, body.clone()));
    assert_has(&read_all(post(&url, asking("refuse"))), &format!("bad key {KEY}"));
    let printed = stop(proxy).expect_code(0);

    let passed = &server.requests()[0];
    assert_eq!((&passed.body, &passed.headers["authorization"]), (&body, &format!("Bearer {KEY}")));
    assert!(!(bench.read("log.jsonl") + &printed.stdout + &printed.stderr).contains("planted"));
    assert_eq!(bench.path("log.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(outlines(&bench.bodies("log.jsonl", "")), ["user: my key is ***"]);

    bench.write("notes.txt", "{\"timestamp\":0}");
    let refused =
        bench.convbench("record --upstream localhost:1 --port 0 -o notes.txt").expect_code(2);
    assert_has(&refused.stderr, "is not a log");
    assert_eq!(bench.read("notes.txt"), "{\"timestamp\":0}");
}

#[test]
fn a_full_disk_costs_lines_of_the_log_and_no_answer() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    let (proxy, url) = bench.recorder(&server.url, "ulimit -f 8;");
    for text in ["short".to_owned(), "long ".repeat(5000), "short again".to_owned()] {
        assert_has(&read_all(post(&url, asking(&text))), "[DONE]");
    }
    let stderr = stop(proxy).expect_code(1).stderr;
    assert_has(&stderr, "Requests still pass, but are not saved");
    assert_has(&stderr, "1 request could not be saved");
    assert_eq!(bench.logged().len(), 2);
}

#[test]
fn an_upstream_that_fails_is_seen_to_fail_and_the_proxy_goes_on() {
    let server = Mock::start(|request, wire| match request.question() {
        "hang up" => wire.close(),
        "break" => {
            wire.begin_stream();
            wire.send(token("half"));
            sleep_ms(50);
            wire.close();
        }
        _ => wire.answer(request),
    });
    let bench = Bench::new();
    let (proxy, url) = bench.recorder(&server.url, "");
    assert_has(&read_all(post(&url, asking("hang up"))), "502 Bad Gateway");
    let broken = read_all(post(&url, asking("break")));
    assert!(!broken.ends_with("0\r\n\r\n"), "{broken}");
    assert_has(&read_all(post(&url, asking("fine"))), "[DONE]");
    stop(proxy).expect_code(0);
    assert_eq!(outlines(&bench.bodies("log.jsonl", "")), ["user: fine"]);
    assert_has(&bench.notes(), "skipped 2 requests that had failed");
}
