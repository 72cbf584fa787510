//! Replies that have misled other benchmarkers, end to end. The decoders' own tests have more.

use std::time::Duration;

use crate::support::*;

/// Replays one conversation of two turns, and returns the second request.
fn two_turns(
    bench: &Bench,
    flags: &str,
    reply: impl Fn(&mut Wire) + Send + Sync + 'static,
) -> Request {
    let server = Mock::start(move |_, wire| reply(wire));
    bench.replay(&server.url, flags);
    assert_eq!(bench.column("outcome"), ["ok"; 2]);
    server.requests().remove(1)
}

#[test]
fn an_answer_split_anywhere_enters_the_history_byte_for_byte() {
    let second = two_turns(&Bench::with_turns(&[2]), "", |wire| {
        wire.begin_stream();
        for byte in (token(" naïve ") + &token(" 😀") + &token("\n") + &ending(3)).bytes() {
            wire.send([byte]);
        }
        wire.end_stream();
    });
    assert_eq!(second.contents()[1], " naïve  😀\n");
}

#[test]
fn reasoning_alone_is_a_success_and_stays_out_of_the_history() {
    let bench = Bench::with_turns(&[2]);
    let think = |wire: &mut Wire| {
        wire.stream(delta(json!({"reasoning_content": "hm "})).repeat(3) + &ending(3))
    };
    assert_eq!(
        two_turns(&bench, "", think).body["messages"][1],
        json!({"role": "assistant", "content": "the recorded answer"})
    );
    let record = &bench.records()[0];
    assert_eq!(
        (record["ttft_ms"].is_number(), &record["first_answer_ms"], &record["output_num_chunks"]),
        (true, &json!(null), &json!(3))
    );
    assert_eq!(
        two_turns(&bench, "--keep-reasoning", think).body["messages"][1]["reasoning_content"],
        "hm hm hm "
    );
}

#[test]
fn an_answer_of_empty_tokens_is_timed_to_its_first_event() {
    let bench = Bench::with_turns(&[2]);
    two_turns(&bench, "", |wire| wire.stream(token("") + &ending(1)));
    let record = &bench.records()[0];
    assert_eq!(
        (record["ttft_ms"].is_number(), &record["tpot_ms"], &record["output_num_chunks"]),
        (true, &json!(null), &json!(0))
    );
}

#[test]
fn without_usage_tokens_are_counted_and_the_hit_rate_is_unknown() {
    let bench = Bench::with_turns(&[2]);
    two_turns(&bench, "", |wire| wire.stream(token("a b") + &token(" c") + FINISH + DONE));
    let fields = ["token_source", "input_num_tokens", "output_num_tokens", "cached_tokens"]
        .map(|name| bench.records()[1][name].clone());
    assert_eq!(fields, [json!("tokenizer"), json!(9), json!(3), json!(null)]);
    assert_eq!(bench.summary()["cache"]["hit_rate"], json!(null));
    assert_has(&bench.warning("cache_unreported").unwrap(), "--enable-prompt-tokens-details");
    assert_has(&bench.warning("usage_missing").unwrap(), "2 of 2 requests");
}

#[test]
fn a_whole_reply_to_a_streaming_request_is_accepted() {
    let bench = Bench::with_turns(&[2]);
    let whole = |wire: &mut Wire| {
        wire.reply(
            "200 OK",
            json!({"choices": [{"message": {"content": "all"}}], "usage": usage(3)}),
        )
    };
    assert_eq!(two_turns(&bench, "", whole).contents()[1], "all");
    assert_eq!(
        (bench.column("ttft_ms"), bench.warning("not_streamed").is_some()),
        (vec![json!(null); 2], true)
    );
}

#[test]
fn ignored_lengths_and_dropped_messages_are_reported() {
    let server = Mock::start(|request, wire| {
        let usage = json!({"prompt_tokens": 50 - 20 * request.number, "completion_tokens": 1});
        wire.stream(token("a") + &event(json!({"usage": usage})) + DONE);
    });
    let bench = Bench::with_turns(&[2]);
    bench.replay(&server.url, "--limit-min-tokens 40");
    assert_has(
        &bench.warning("output_length_differs").unwrap(),
        "asked for 80 output tokens and sent 2",
    );
    assert_has(&bench.warning("prompt_truncated").unwrap(), "30 of 50 or more");
}

#[test]
fn a_body_that_stays_open_after_its_end_marker_is_no_timeout() {
    let bench = Bench::with_turns(&[2]);
    two_turns(&bench, "", |wire| {
        wire.begin_stream();
        wire.send(token("a") + &ending(1));
        wire.stall();
    });
    assert_eq!(bench.column("latency_ms"), bench.column("ttft_ms"));
}

#[test]
fn a_response_without_an_end_marker_lasts_until_its_body_ends() {
    let server = Mock::start(|request, wire| {
        match request.number {
            0 => drop(wire.raw("HTTP/1.1 503 Busy\r\ncontent-length: 2\r\n\r\n")),
            _ => {
                wire.begin_stream();
                wire.send(token("a") + FINISH);
            }
        }
        sleep_ms(300);
        match request.number {
            0 => drop(wire.raw("no")),
            1 => wire.end_stream(),
            2 => wire.close(),
            _ => wire.reset(),
        }
    });
    let bench = Bench::with_turns(&[3]);
    bench.replay(&server.url, "--max-retries 1");
    assert_eq!(bench.column("outcome"), ["http_error", "ok", "ok", "ok"]);
    let latencies = bench.column("latency_ms");
    assert!(latencies.iter().all(|ms| number(ms) >= 300.0), "{latencies:?}");
}

#[test]
fn waiting_for_a_body_to_end_after_its_marker_counts_as_connecting() {
    let bench = Bench::with_turns(&[2]);
    two_turns(&bench, "", |wire| {
        wire.begin_stream();
        wire.send(token("a") + &ending(1));
        sleep_ms(150);
        wire.end_stream();
    });
    let [connecting, lag] =
        ["connect_ms", "send_lag_ms"].map(|field| number(&bench.records()[1][field]));
    assert!((149.0..=lag).contains(&connecting), "{connecting} of {lag}");
}

#[test]
fn a_slow_page_is_not_taken_for_a_closed_connection_and_is_asked_for_once() {
    let server = Mock::handling_all(|request, wire| match request.path.as_str() {
        "/v1/models" if request.number > 0 => wire.stall(),
        _ if request.method == "GET" => wire.reply("404 Not Found", "{}"),
        _ => wire.answer(request),
    });
    let bench = Bench::with_turns(&[3, 3, 3]);
    bench.replay(&server.url, "-p 3 --workers 1 --no-early-stop --no-test-connection");
    let is_check = |request: &&Request| request.path == "/v1/models" && request.number > 0;
    assert_eq!(server.all_requests().iter().filter(is_check).count(), 1);
    let [.., before_last, last] = &server.requests()[..] else { panic!("too few requests") };
    assert_eq!(before_last.connection, last.connection);
}

#[test]
fn a_stream_that_ends_by_closing_is_accepted() {
    let second = two_turns(&Bench::with_turns(&[2]), "", |wire| {
        wire.raw(format!("HTTP/1.0 200 OK\r\n\r\n{}{FINISH}", token("a")));
        wire.close();
    });
    assert_eq!(second.contents()[1], "a");
}

#[test]
fn a_connection_closed_while_idle_is_no_failure() {
    let impatient = |socket: std::net::TcpStream| -> Box<dyn Stream> {
        socket.set_read_timeout(Some(Duration::from_millis(700))).unwrap();
        Box::new(socket)
    };
    let server = Mock::listen(0, impatient, |request, wire| match request.number {
        0 if !request.is_aside() => wire.reply("429 Busy\r\nretry-after: 2", ""),
        _ => wire.answer(request),
    });
    let bench = Bench::with_turns(&[1]);
    bench.replay(&server.url, "--max-retries 1");
    assert_eq!(
        (bench.column("outcome"), server.count()),
        (vec![json!("http_error"), json!("ok")], 2)
    );
    assert_ne!(server.requests()[0].connection, server.requests()[1].connection);
}

#[test]
fn the_same_run_twice_warns_of_a_warm_cache() {
    let bench = Bench::new();
    bench.write(
        "in.json",
        json!([{"messages": [{"role": "user", "content": "word ".repeat(100)}]}]),
    );
    let (_simulator, url) = bench.simulator("-m model --token-gap-ms 0");
    let is_warm = || {
        bench.replay(&url, "");
        bench.warning("cache_warm").is_some()
    };
    assert_eq!((is_warm(), is_warm()), (false, true));
}
