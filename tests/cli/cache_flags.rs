//! Isolation, resets and Prometheus pages.

use crate::support::*;

/// Describes itself as vLLM, and reports `cached` of 40 tokens whatever it is sent.
fn vllm(cached: Value, reset_reply: (&'static str, &'static str)) -> Mock {
    Mock::handling_all(move |request, wire| match request.path.as_str() {
        "/v1/models" => wire.reply("200 OK", json!({"data": [{"id": "m", "owned_by": "vllm"}]})),
        "/v1/chat/completions" => {
            let usage = json!({"prompt_tokens": 40, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": cached}});
            wire.stream(token("a") + FINISH + &event(json!({"choices": [], "usage": usage})) + DONE)
        }
        path if path.starts_with("/reset_prefix_cache") => wire.reply(reset_reply.0, reset_reply.1),
        _ => wire.reply("404 Not Found", "{}"),
    })
}

#[test]
fn isolation_keeps_the_intended_sharing_and_removes_the_rest() {
    let bench = Bench::with_chats(2, 100);
    let (_simulator, url) = bench.simulator(INSTANT);
    // Whether the first turn of each conversation hit, and the second turn of the first.
    let hits = |flags: &str| {
        bench.replay(&url, &format!("-k 2 --no-early-stop {flags}"));
        let cached = bench.column("cached_tokens");
        assert_eq!(
            bench.column("ideal_cached_tokens") == cached,
            bench.warning("cache_warm").is_none(),
            "{flags}"
        );
        [0, 1, 2].map(|at| cached[at] != 0)
    };
    assert_eq!([hits(""), hits("")], [[false, true, true], [true; 3]]);
    assert_eq!(bench.column("cache_verdict")[0], "prewarmed");
    assert_has(&bench.convbench("report run").stdout, "The extra hits were on what the server had");
    for api in ["chat", "anthropic --system-prompt 'waa wab'", "chat --warmup-step"] {
        let scopes = ["run", "conversation", "request"]
            .map(|scope| hits(&format!("--cache-isolation {scope} --api {api}")));
        assert_eq!(scopes, [[false, true, true], [false, false, true], [false; 3]], "{api}");
    }
    assert_eq!(hits("--reset-cache"), [false, true, true]);
}

#[test]
fn a_tag_opens_the_prompt_and_the_tools_and_is_not_saved() {
    let (bench, mock) = (Bench::new(), Mock::healthy());
    let tools = json!([{"type": "function", "function": {"name": "f", "description": "Does f."}}]);
    bench.write(
        "in.json",
        json!([{"messages": [{"role": "user", "content": "question 1"}], "tools": tools}]),
    );
    bench.replay(&mock.url, "--repeat -n 2 --cache-isolation conversation -o saved.json");
    let tags = mock.requests().into_iter().map(|request| {
        let tag = request.question().strip_suffix("question 1").unwrap().to_owned();
        assert_eq!(request.body["tools"][0]["function"]["description"], format!("{tag}Does f."));
        tag
    });
    let tags: Vec<String> = tags.collect();
    assert!(tags[0] != tags[1] && tags[0].split_whitespace().count() == 6, "{tags:?}");
    assert_eq!(
        (&bench.json("saved.json")[0]["messages"][0]["content"], bench.warning("input_repeated")),
        (&json!("question 1"), None)
    );
    bench
        .start(&mock.url, "-i saved.json --verify-output --cache-isolation run")
        .wait()
        .expect_code(2);
}

#[test]
fn a_reset_that_did_not_work_stops_the_run() {
    let bench = Bench::with_turns(&[2]);
    let cases = [
        (("404 Not Found", "{}"), "VLLM_SERVER_DEV_MODE=1"),
        (("200 OK", r#"{"success": false}"#), "success: false"),
        (("200 OK", r#"{"success": true}"#), "still had a test prompt cached"),
    ];
    for (reply, cause) in cases {
        let mock = vllm(json!(32), reply);
        assert_has(&bench.start(&mock.url, "--reset-cache").wait().expect_code(1).stderr, cause);
        assert!(
            !mock
                .all_requests()
                .iter()
                .any(|request| request.body.to_string().contains("question"))
        );
    }
    bench.replay(&vllm(json!(null), ("200 OK", "")).url, "--reset-cache");
    assert!(bench.warning("reset_unverified").is_some());
}

#[test]
fn a_reset_after_the_warm_up_makes_second_turns_reload() {
    let bench = Bench::with_chats(3, 200);
    for (offload, verdict) in [(0, "evicted"), (100_000, "hit")] {
        let (_simulator, url) = bench.simulator(&format!("{INSTANT} --offload-tokens {offload}"));
        bench.replay(&url, "--warmup-step --reset-after-warmup --no-early-stop");
        for record in bench.records().iter().filter(|record| record["turn"] == 2) {
            assert_eq!(
                (&record["cache_verdict"], number(&record["cached_host_tokens"]) > 100.0),
                (&json!(verdict), offload > 0)
            );
            assert!(number(&record["cached_gpu_tokens"]) <= 32.0);
        }
        let summary = bench.summary();
        assert_eq!(
            json!([summary["cache"]["capacity_max_tokens"], summary["warnings"]]),
            json!([null, []])
        );
    }
}

#[test]
fn counters_are_stored_and_checked_and_no_key_goes_to_another_host() {
    let bench = Bench::with_chats(2, 100);
    let (_simulator, url) = bench.simulator(INSTANT);
    let page = Mock::handling_all(|request, wire| match request.path.starts_with("/metrics") {
        true => wire
            .reply("200 OK", format!("sglang:prompt_tokens_total {}\n", 1000 * request.connection)),
        false => wire.reply("200 OK", "<html>"),
    });
    bench.replay(&url, &format!("--api-key secret-key --metrics-url {url} --metrics-url '{}/metrics?token=secret-token'", page.url));
    assert_has(&bench.warning("counters_disagree").unwrap(), "Other clients");
    assert!(
        page.all_requests().iter().all(|request| !request.headers.contains_key("authorization"))
    );
    assert!(
        bench.read("run/metrics.jsonl").lines().count() >= 4
            && !bench.read("run/run.json").contains("secret")
    );

    let refused =
        bench.start(&url, &format!("--metrics-url {}/other", page.url)).wait().expect_code(1);
    assert_has(&refused.stderr, "has no metric");
    bench.replay(&url, "--metrics-url ''");
    assert_eq!(bench.summary()["cache"]["counters"], json!(null));
}
