//! Servers whose replies would give a wrong figure if they were taken at face value.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::support::*;

#[test]
fn a_stream_with_only_a_role_is_a_failure() {
    let role = delta(json!({"role": "assistant", "content": ""}));
    let server = Mock::start(move |request, wire| match request.number {
        0 => wire.stream(role.clone() + DONE),
        _ => wire.stream(role.clone() + FINISH + DONE),
    });
    let bench = Bench::with_turns(&[1, 1]);
    bench.replay(&server.url, "");
    assert_eq!(bench.column("outcome"), ["bad_response", "ok"]);
    assert_eq!(bench.column("ttft_ms")[0], json!(null));
}

/// Streams the events 5 ms apart, and then this usage.
fn paced(events: Vec<String>, usage: Value) -> Mock {
    Mock::start(move |_, wire| {
        wire.begin_stream();
        for event in &events {
            wire.send(event);
            sleep_ms(5);
        }
        wire.send(FINISH.to_owned() + &event(json!({"choices": [], "usage": usage})) + DONE);
        wire.end_stream();
    })
}

/// The number of tokens that the record's TPOT shares the stream's time among.
fn tokens_timed(record: &Value) -> f64 {
    let streaming_ms = number(&record["last_token_ms"]) - number(&record["ttft_ms"]);
    let untimed = number(&record["first_read_num_chunks"]);
    (streaming_ms / number(&record["tpot_ms"])).round() + untimed
}

#[test]
fn reasoning_that_is_counted_on_top_is_part_of_the_output() {
    let mut events = vec![delta(json!({"reasoning_content": "hm "})); 100];
    events.extend(vec![token("word "); 4]);
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 4, "completion_tokens_details": {"reasoning_tokens": 100}});
    let bench = Bench::with_turns(&[1]);
    bench.replay(&paced(events, usage).url, "");
    let record = &bench.records()[0];
    assert_eq!((number(&record["output_num_tokens"]), tokens_timed(record)), (104.0, 104.0));
    assert_eq!(bench.warning("hidden_reasoning"), None);
}

#[test]
fn tokens_that_were_counted_and_not_streamed_are_noticed() {
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 44});
    let server = paced(vec![token("word "); 4], usage);
    let bench = Bench::with_turns(&[1]);
    bench.replay(&server.url, "");
    let record = &bench.records()[0];
    assert_eq!((number(&record["hidden_tokens"]), tokens_timed(record)), (40.0, 4.0));
    assert_has(&bench.warning("hidden_reasoning").unwrap(), "1 of 1 request");

    bench.replay(&server.url, "-m no-tokenizer");
    assert!(bench.warning("hidden_reasoning").is_some() && bench.records()[0]["tpot_ms"].is_null());
}

#[test]
fn a_summary_of_reasoning_gives_no_pace_and_reasoning_that_is_all_hidden_no_ttft() {
    let usage = |total: usize| json!({"prompt_tokens": 9, "completion_tokens": total, "completion_tokens_details": {"reasoning_tokens": 100}});
    let summary = vec![delta(json!({"reasoning_content": "hm "})); 5];
    let summarized = paced([summary, vec![token("word "); 20]].concat(), usage(120));
    let all_hidden = paced(vec![delta(json!({"role": "assistant"}))], usage(100));
    for (server, unknown) in [(summarized, "tpot_ms"), (all_hidden, "ttft_ms")] {
        let bench = Bench::with_turns(&[1]);
        bench.replay(&server.url, "");
        assert_eq!(bench.records()[0][unknown], json!(null));
        assert!(bench.warning("hidden_reasoning").is_some(), "{unknown}");
    }
}

#[test]
fn many_tokens_to_a_chunk_are_neither_hidden_nor_buffered() {
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 60});
    let bench = Bench::with_turns(&[1]);
    bench.replay(&paced(vec![token("a b c d e f "); 10], usage).url, "");
    assert_eq!([bench.warning("hidden_reasoning"), bench.warning("stream_buffered")], [None, None]);
}

#[test]
fn a_buffered_stream_has_no_tpot_and_passes_no_target() {
    for body in [token("word ").repeat(100), token(&"word ".repeat(100))] {
        let server = Mock::start(move |_, wire| {
            sleep_ms(30);
            wire.stream(body.clone() + &ending(100));
        });
        let bench = Bench::with_turns(&[1; 10]);
        let slos = "--slo 'tpot_ms.p50<=50' --slo 'itl_ms.max<=50'";
        bench.start(&server.url, slos).wait().expect_code(3);
        assert_eq!(bench.column("tpot_ms"), vec![json!(null); 10]);
        assert_eq!(bench.summary()["slos"][0]["passed"], false);
        assert_has(&bench.warning("stream_buffered").unwrap(), "TPOT is unknown");
    }
}

/// Spends all but `answer_tokens` of the length on reasoning, and refuses an empty message.
fn reasoner(answer_tokens: usize) -> Mock {
    Mock::start(move |request, wire| {
        if request.contents().contains(&"") {
            return wire.reply("400 Bad", "a message is empty");
        }
        let length = request.body["max_tokens"].as_u64().unwrap() as usize;
        let reasoning = delta(json!({"reasoning_content": "hm "})).repeat(length - answer_tokens);
        wire.stream(reasoning + &token("word ").repeat(answer_tokens) + &ending(length));
    })
}

#[test]
fn the_history_keeps_its_size_when_reasoning_uses_up_the_length() {
    for (answer_tokens, flags) in [(0, ""), (1, ""), (0, "--keep-reasoning"), (0, "--warmup-step")]
    {
        let (bench, server) = (Bench::with_turns(&[3]), reasoner(answer_tokens));
        bench.replay(&server.url, flags);
        let last = server.requests().pop().unwrap();
        let recorded = "the recorded answer";
        assert_eq!(
            last.contents(),
            [&question(0, 1), recorded, &question(0, 2), recorded, &question(0, 3)]
        );
        assert_eq!(bench.column("answer_replaced"), [true, true, false]);
        assert_eq!(bench.column("input_num_content_tokens"), [3, 9, 15]);
        assert!(bench.warning("answers_replaced").is_some());
    }
}

#[test]
fn white_space_is_an_answer_unless_it_follows_reasoning() {
    let reasoning = delta(json!({"reasoning_content": "hm "}));
    for (before, kept) in [(String::new(), "\n\n"), (reasoning, "the recorded answer")] {
        let server =
            Mock::start(move |_, wire| wire.stream(before.clone() + &token("\n\n") + &ending(2)));
        let bench = Bench::with_turns(&[2]);
        bench.replay(&server.url, "");
        assert_eq!(server.requests()[1].contents()[1], kept);
    }
}

#[test]
fn a_stand_in_has_the_length_that_was_asked_for() {
    let (bench, server) = (Bench::with_turns(&[2]), reasoner(0));
    bench.replay(&server.url, "--limit-min-tokens 6 --limit-max-tokens 6");
    assert_eq!(server.requests()[1].contents()[1], "this line will stand for the");
}

#[test]
fn failures_are_grouped_by_cause_and_not_by_status() {
    let server = Mock::start(|request, wire| {
        let n = request.number;
        let message = match n {
            0..4 => format!("min_tokens must be less than or equal to max_tokens={n}, got 900."),
            4..25 => {
                format!("This model's maximum context length is 2048 tokens, and you sent 30{n}")
            }
            25..28 => format!("request req_{n}a was flagged by the filter"),
            _ => return wire.answer(request),
        };
        wire.reply("400 Bad", json!({"error": {"message": message}}));
    });
    let bench = Bench::with_turns(&[1; 30]);
    let printed = bench.replay(&server.url, "--limit-min-tokens -1").stdout;
    let summary = bench.summary();
    let groups = summary["failures"].as_array().unwrap();
    let causes: Vec<Value> =
        groups.iter().map(|group| json!([group["count"], group["cause"]])).collect();
    assert_eq!(causes, [json!([25, "context"]), json!([3, null])]);
    assert_has(&printed, "25 http_error 400, too long for the context");
    assert_has(groups[0]["example"].as_str().unwrap(), "maximum context length");
}

#[test]
fn a_tokenizer_that_is_not_the_servers_gets_a_warning() {
    for (factor, template_tokens, is_warned) in [(3, 0, true), (1, 30, false)] {
        let server = Mock::start(move |request, wire| {
            let words: usize =
                request.contents().iter().map(|text| 4 + text.split(' ').count()).sum();
            let usage =
                json!({"prompt_tokens": factor * words + template_tokens, "completion_tokens": 1});
            wire.stream(
                token("a") + FINISH + &event(json!({"choices": [], "usage": usage})) + DONE,
            );
        });
        let bench = Bench::with_turns(&[3]);
        bench.replay(&server.url, "");
        assert_eq!(bench.warning("tokenizer_differs").is_some(), is_warned);
    }
}

#[test]
fn a_mismatch_points_to_concurrency_and_to_determinism() {
    let bench = Bench::with_turns(&[1, 1]);
    let ended = bench.start(&Mock::healthy().url, "-p 2 --verify-output").wait().expect_code(3);
    assert_has(&ended.stdout, "Concurrency can change answers");
    assert_has(&ended.stdout, "`convbench determinism`");
}

#[test]
fn repeating_a_file_that_a_repeated_run_saved_gives_distinct_ids() {
    let (bench, server) = (Bench::with_turns(&[1]), Mock::healthy());
    bench.replay(&server.url, "--repeat -n 2 -o saved.json");
    bench.replay(&server.url, "-i saved.json --repeat -n 4 --cache-isolation conversation");
    assert_eq!(bench.column("conversation_id"), ["c0", "c0@2", "c0@@2", "c0@2@@2"]);
    let prompts: HashSet<String> = server.questions().split_off(2).into_iter().collect();
    assert_eq!(prompts.len(), 4);
}

#[test]
fn single_runs_get_a_paired_verdict_on_the_hit_rate_in_points() {
    let bench = Bench::with_chats(20, 200);
    let mut hit_rates = Vec::new();
    for (folder, cache_tokens) in [("a", "9M"), ("b", "600"), ("c", "9M")] {
        let (_simulator, url) =
            bench.simulator(&format!("{INSTANT} --cache-tokens {cache_tokens}"));
        bench.replay(&url, "-k 10 --history dataset --no-early-stop");
        hit_rates.push(number(&bench.summary()["cache"]["hit_rate"]));
        std::fs::rename(bench.path("run"), bench.path(folder)).unwrap();
    }
    let hit_rate_change = |other: &str| {
        let printed = bench.convbench(&format!("compare a {other} --json")).expect_code(0).stdout;
        let comparison: Value = serde_json::from_str(&printed).unwrap();
        let changes = comparison["metrics"].as_array().unwrap();
        changes.iter().find(|change| change["metric"] == "hit_rate").unwrap().clone()
    };
    let change = hit_rate_change("b");
    assert_eq!(change["verdict"], "worse");
    assert!((number(&change["points"]) - 100.0 * (hit_rates[1] - hit_rates[0])).abs() < 1e-6);
    assert!(number(&change["points_interval"][1]) < -30.0, "{change}");
    assert_eq!(hit_rate_change("c")["verdict"], "no_clear_difference");
    assert_has(&bench.convbench("compare a b").stdout, " points");
}

#[test]
fn a_reset_that_misses_a_replica_behind_a_sticky_router_is_found() {
    // Conversations go to two replicas in turn, and the reset reaches only the first.
    let replica_of: Mutex<Vec<String>> = Mutex::default();
    let caches: Mutex<[HashSet<String>; 2]> = Mutex::default();
    let server = Mock::handling_all(move |request, wire| {
        if request.path.starts_with("/reset_prefix_cache") {
            caches.lock().unwrap()[0].clear();
            return wire.reply("200 OK", "{}");
        }
        if request.is_aside() {
            return wire.answer(request);
        }
        let (mut known, session) = (replica_of.lock().unwrap(), &request.headers["x-session-id"]);
        if !known.contains(session) {
            known.push(session.clone());
        }
        let replica = known.iter().position(|own| own == session).unwrap() % 2;
        let is_new = caches.lock().unwrap()[replica].insert(request.question().to_owned());
        let cached = json!({"cached_tokens": if is_new { 0 } else { 590 }});
        let usage =
            json!({"prompt_tokens": 600, "completion_tokens": 1, "prompt_tokens_details": cached});
        wire.stream(token("a") + FINISH + &event(json!({"choices": [], "usage": usage})) + DONE);
    });
    let bench = Bench::with_turns(&[1]);
    let ended = bench.start(&server.url, "--reset-cache --send-conversation-id").wait();
    assert_has(&ended.expect_code(1).stderr, "the reset may miss a tier or a replica");
}

#[test]
fn a_rate_limit_that_outlasts_the_run_passes_no_target_on_a_rate() {
    let server = Mock::start(|request, wire| {
        if request.number < 8 {
            wire.answer(request)
        } else {
            wire.reply("429 Too Many\r\nretry-after: 60", "")
        }
    });
    let bench = Bench::with_turns(&[1; 40]);
    let flags = "-p 2 --duration 2 --max-retries 3 --slo 'requests_per_sec>=10'";
    bench.start(&server.url, flags).wait().expect_code(3);
    assert_has(&bench.warning("rates_overstated").unwrap(), "4.00 requests a second");
    assert_eq!(bench.warning("mostly_idle"), None);
}
