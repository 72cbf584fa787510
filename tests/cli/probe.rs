//! What is found out before the run.

use crate::support::*;

/// Refuses bodies with any of these fields. `complain` words the error for the first.
fn strict(refused: &'static [&str], complain: fn(&str, &Request) -> String) -> Mock {
    Mock::handling_all(move |request, wire| {
        match refused.iter().find(|field| request.body.get(field).is_some()) {
            Some(field) => {
                wire.reply("400 Bad", json!({"error": {"message": complain(field, request)}}))
            }
            None => wire.answer(request),
        }
    })
}

#[test]
fn refused_fields_are_found_however_the_server_words_it() {
    let wordings: [fn(&str, &Request) -> String; 3] = [
        |field, _| format!("Unsupported parameter: '{field}'"),
        |_, _| "invalid request".into(),
        |_, request| format!("extra inputs are not permitted: {}", request.body),
    ];
    for complain in wordings {
        let (bench, server) =
            (Bench::with_turns(&[1]), strict(&["min_tokens", "max_tokens"], complain));
        let log = bench.replay(&server.url, "--top-k 5").stderr;
        let mut fields: Vec<String> =
            server.requests()[0].body.as_object().unwrap().keys().cloned().collect();
        fields.sort();
        assert_eq!(
            fields,
            [
                "max_completion_tokens",
                "messages",
                "model",
                "seed",
                "stream",
                "stream_options",
                "temperature",
                "top_k"
            ]
        );
        assert_eq!((server.count(), bench.column("requested_max_tokens")), (1, vec![json!(3)]));
        assert_has(&log, "refuses min_tokens");
        assert_has(&log, "max_completion_tokens is sent in its place");
    }
}

#[test]
fn the_users_own_fields_are_never_dropped() {
    let server = strict(&["priority"], |field, _| format!("no {field} here"));
    let ended = Bench::with_turns(&[1])
        .start(&server.url, "--extra-args '{\"priority\": 1}'")
        .wait()
        .expect_code(1);
    assert_has(&ended.stderr, "HTTP 400: no priority here");
}

#[test]
fn the_probe_shares_no_prefix_and_can_be_left_out() {
    let (bench, server) = (Bench::with_turns(&[1]), Mock::healthy());
    ["", "", "--no-test-connection"]
        .into_iter()
        .for_each(|flags| drop(bench.replay(&server.url, flags)));
    let probes: Vec<Request> =
        server.all_requests().into_iter().filter(Request::is_probe).collect();
    assert_eq!(probes.len(), 2);
    assert!(
        probes[0].question().starts_with(|c: char| c.is_ascii_digit())
            && probes[0].question()[..10] != probes[1].question()[..10]
    );
}

#[test]
fn it_waits_for_a_server_that_is_starting() {
    let (bench, port) = (Bench::with_turns(&[1]), free_port());
    let run = bench.start(&format!("127.0.0.1:{port}"), "");
    wait_until("the first refusal", || run.stderr().contains("Waiting up to 30s"));
    let loading = std::sync::atomic::AtomicUsize::new(0);
    let _server = Mock::listen(
        port,
        |socket| Box::new(socket),
        move |request, wire| match loading.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            0 => wire.reset(),
            1 => wire.reply("503 Loading", ""),
            2 => wire.reply("500 Hiccup", ""),
            _ => wire.answer(request),
        },
    );
    run.wait().expect_code(0);
}

#[test]
fn a_server_that_never_comes_is_an_error_and_leaves_no_folder() {
    let bench = Bench::with_turns(&[1]);
    let url = format!("127.0.0.1:{}", free_port());
    assert_has(
        &bench.start(&url, "--ready-timeout 200ms").wait().expect_code(1).stderr,
        "Connection refused",
    );
    assert!(!bench.path("run").exists());
    bench.start(&url, "--no-test-connection").wait().expect_code(1);
    assert_eq!(
        (bench.column("outcome"), bench.column("start_time_ms")),
        (vec![json!("connect_error")], vec![json!(null)])
    );
}

#[test]
fn a_wrong_key_model_or_address_is_told_without_waiting() {
    let cases = [
        ("401 No", "--api-key wrong", "refuses the API key", "check --api-key"),
        ("403 No", "", "wants an API key", "OPENAI_API_KEY"),
        ("404 No", "", "does not list the model \"./model\"", "--served-model-name: real-name"),
        ("400 No", "", "does not list the model \"./model\"", "--served-model-name: real-name"),
        ("404 No", "--served-model-name real-name", "no such endpoint", "--api"),
        ("200 OK", "", "not in the API's format", "--debug"),
    ];
    for (status, flags, problem, hint) in cases {
        let server = Mock::handling_all(move |request, wire| match request.method.as_str() {
            "GET" => wire.reply("200 OK", json!({"data": [{"id": "real-name"}, {"id": "other"}]})),
            _ => wire.reply(status, "its own words"),
        });
        let log = Bench::with_turns(&[1])
            .start(&server.url, &format!("--ready-timeout 1h {flags}"))
            .wait()
            .expect_code(1)
            .stderr;
        [problem, hint, "its own words"].into_iter().for_each(|part| assert_has(&log, part));
        assert_eq!(server.count(), 0);
    }
}

#[test]
fn a_url_that_is_itself_the_endpoint_is_found() {
    let server = Mock::handling_all(|request, wire| {
        if request.path == "/invocations" { wire.answer(request) } else { wire.reply("404 No", "") }
    });
    Bench::with_turns(&[1]).replay(&format!("{}/invocations", server.url), "");
    assert_eq!(server.count(), 1);
}

#[test]
fn a_limit_is_kept_when_only_the_probes_was_too_short() {
    let server = Mock::handling_all(|request, wire| match request.body["max_tokens"].as_u64() {
        Some(..16) => wire.reply("400 Bad", "max_tokens must be at least 16"),
        _ => wire.answer(request),
    });
    Bench::with_turns(&[1]).replay(&server.url, "--limit-max-tokens 100");
    assert_eq!(server.requests()[0].body["max_tokens"], 100);
}

#[test]
fn a_refusal_inside_the_stream_is_adapted_to() {
    let server = Mock::handling_all(|request, wire| match request.body.get("min_tokens") {
        Some(_) => wire.stream(event(json!({"error": {"message": "min_tokens is unsupported"}}))),
        None => wire.answer(request),
    });
    assert_has(&Bench::with_turns(&[1]).replay(&server.url, "").stderr, "refuses min_tokens");
}

#[test]
fn a_wrong_key_is_told_even_when_no_model_is_named() {
    let server = Mock::handling_all(|_, wire| wire.reply("401 No", ""));
    let ended =
        Bench::with_turns(&[1]).convbench(&format!("-i in.json -u {} --api-key wrong", server.url));
    assert_has(&ended.expect_code(1).stderr, "refuses the API key");
}

#[test]
fn the_api_follows_from_an_endpoint_in_the_url() {
    let server = Mock::healthy();
    Bench::with_turns(&[1]).replay(&format!("{}/v1/completions", server.url), "--no-chat-template");
    assert_eq!(server.requests()[0].body["prompt"], "question c0 t1");
}

#[test]
fn a_local_folder_stands_for_the_servers_only_model() {
    for checks_name in [true, false] {
        let server = Mock::handling_all(move |request, wire| match request.method.as_str() {
            "GET" => wire.reply("200 OK", json!({"data": [{"id": "real-name"}]})),
            _ if checks_name && request.body["model"] != "real-name" => wire.reply("404 No", ""),
            _ => wire.answer(request),
        });
        let bench = Bench::with_turns(&[1]);
        assert_has(
            &bench.replay(&server.url, "").stderr,
            "Using the server's only model, real-name",
        );
        assert_eq!(server.requests()[0].body["model"], "real-name");
        assert_eq!(bench.summary()["settings"]["served_model_name"], "real-name");

        // A name that was given as one is never changed.
        let ended = bench.start(&server.url, "-m other-name --tokenizer model").wait();
        assert!(!ended.expect_code(i32::from(checks_name)).stderr.contains("only model"));
    }
}
