//! Conversations that outgrow the server's context.

use crate::support::*;

const CONTEXT: u64 = 400;

/// The prompt's tokens under ChatML, which puts three around each message and two after the last.
fn prompt_tokens(request: &Request) -> u64 {
    2 + request
        .contents()
        .iter()
        .map(|text| 3 + text.split_whitespace().count() as u64)
        .sum::<u64>()
}

/// As vLLM does, it lowers `max_tokens` to the room that is left. As any other owner, it refuses.
fn limited(owner: &'static str) -> Mock {
    Mock::handling_all(move |request, wire| {
        if request.method == "GET" {
            let model = json!({"id": "m", "owned_by": owner, "max_model_len": CONTEXT});
            return wire.reply("200 OK", json!({"data": [model]}));
        }
        let prompt = prompt_tokens(request);
        let room = CONTEXT.saturating_sub(prompt);
        let [min, max] =
            ["min_tokens", "max_tokens"].map(|name| request.body[name].as_u64().unwrap());
        if room == 0 || (owner != "vllm" && max > room) {
            return wire.reply("400 Bad", "This model's maximum context length is 400 tokens");
        }
        if min > room {
            let why =
                format!("min_tokens must be less than or equal to max_tokens={room}, got {min}.");
            return wire.reply("400 Bad", why);
        }
        let output = max.min(room);
        let usage = json!({"prompt_tokens": prompt, "completion_tokens": output});
        let usage = event(json!({"choices": [], "usage": usage}));
        wire.stream(token(&"word ".repeat(output as usize)) + FINISH + &usage + DONE);
    })
}

/// Forty chats of one to eight turns, with a system prompt. A turn has about 90 tokens.
fn chats() -> Bench {
    let chat = |index: usize| {
        let mut messages = vec![json!({"role": "system", "content": "Be brief."})];
        for turn in 1..=index % 8 + 1 {
            let text = question(index, turn) + &" more".repeat(7 * index % 40);
            messages.push(json!({"role": "user", "content": text}));
            messages.push(json!({"role": "assistant", "content": "recorded ".repeat(40 + index)}));
        }
        json!({"id": format!("c{index}"), "messages": messages})
    };
    let bench = Bench::new();
    bench.write("in.json", (0..40).map(chat).collect::<Value>());
    bench
}

fn failures(bench: &Bench) -> u64 {
    bench.summary()["requests"]["failed"].as_u64().unwrap()
}

#[test]
fn the_warning_comes_first_and_counts_the_requests_that_then_fail() {
    for owner in ["vllm", "sglang"] {
        for flags in ["-k 4 --no-early-stop", "-k 16", "-k 4 -n 60", "--history dataset"] {
            let (bench, server) = (chats(), limited(owner));
            let log = bench.replay(&server.url, flags).stderr;
            let expected = format!("About {} requests will not fit", failures(&bench));
            assert_has(&bench.warning("context_exceeded").unwrap(), &expected);
            assert!(log.find(&expected) < log.find("measure:"), "{log}");
            let groups = bench.summary()["failures"].take();
            assert_eq!(json!([groups[0]["cause"], groups[1]]), json!(["context", null]));
        }
    }
}

#[test]
fn min_tokens_never_fails_a_prompt_that_fits() {
    let (bench, server) = (Bench::with_turns(&[1]), limited("vllm"));
    bench.replay(&server.url, "--limit-min-tokens 900 --limit-max-tokens 900");
    let [record] = &bench.records()[..] else { panic!("the refusal has a record") };
    let room = CONTEXT - prompt_tokens(&server.requests()[0]);
    assert_eq!(json!([record["outcome"], record["requested_min_tokens"]]), json!(["ok", room]));
    assert_has(&bench.warning("answers_shortened").unwrap(), "In 1 request");
    assert_has(&bench.warning("context_exceeded").unwrap(), "only part of the answer");
}

#[test]
fn each_way_of_fitting_leaves_no_failure() {
    let mut sent = Vec::new();
    for (mode, note) in [("skip", "skipped"), ("cut", "cut"), ("window", "slid a window over")] {
        let (bench, server) = (chats(), limited("sglang"));
        let flags =
            format!("--fit-context {mode} -p 4 --no-early-stop --cache-isolation conversation");
        let log = bench.replay(&server.url, &flags).stdout;
        assert_eq!((failures(&bench), bench.warning("context_exceeded")), (0, None), "{mode}");
        assert_has(&log, &format!("Fitted      {note} "));
        assert_eq!(bench.summary()["input"]["requests"], server.count());
        sent.push(server.count());

        // The audit has the same prompts as the server.
        let audit = &bench.summary()["cache"]["audit"];
        assert_eq!(
            json!([audit["requests_compared"], audit["requests_differing"]]),
            json!([server.count(), 0])
        );
        for record in bench.records() {
            let around = 2.0 + 3.0 * number(&record["input_num_turns"]);
            assert_eq!(
                number(&record["input_num_content_tokens"]) + around,
                number(&record["input_num_tokens"])
            );
        }
    }
    assert!(sent[0] < sent[1] && sent[1] < sent[2], "{sent:?}");
    assert_eq!(sent[2], (0..40).map(|index| index % 8 + 1).sum::<usize>());
}

#[test]
fn a_window_keeps_the_system_prompt_and_the_latest_turns() {
    let (bench, server) = (chats(), limited("sglang"));
    bench.replay(&server.url, "--fit-context window");
    let requests = server.requests();
    let last =
        requests.iter().find(|request| request.question().starts_with("question c7 t8")).unwrap();
    let openings: Vec<&str> =
        last.contents().iter().map(|text| &text[..text.len().min(14)]).collect();
    let answer = "word word word";
    let expected =
        ["Be brief.", "question c7 t4", answer, "question c7 t5", answer, "question c7 t6", answer];
    assert_eq!(openings[..7], expected);
    assert_eq!(openings.len(), 10);
}

#[test]
fn skipping_reads_on_until_there_are_enough_conversations() {
    let (bench, server) = (chats(), limited("sglang"));
    bench.replay(&server.url, "--fit-context skip --context-length 150 -n 5");
    assert_eq!((server.count(), bench.warning("fewer_requests")), (5, None));
}

#[test]
fn a_context_that_nobody_states_is_asked_for() {
    let (bench, server) = (chats(), Mock::healthy());
    let ended = bench.start(&server.url, "--fit-context cut").wait().expect_code(2);
    assert_has(&ended.stderr, "--context-length");
    assert_has(&bench.replay(&server.url, "--context-length 400 --dry-run").stderr, "will not fit");
    assert_eq!(server.count(), 0);
}

#[test]
fn a_large_input_is_judged_by_a_sample() {
    // A third of the prompts are too long, and together they are over what a warning tokenizes.
    let prompt = |index: usize| json!({"prompt": format!("{index} ").repeat(if index % 101 < 34 { 500 } else { 100 })});
    let bench = Bench::new();
    bench.write("in.json", (0..4000).map(prompt).collect::<Value>());
    let log = bench.replay("127.0.0.1:1", "--context-length 400 --dry-run").stderr;
    let count = log.split("About ").nth(1).unwrap().split(' ').next().unwrap().replace(',', "");
    assert_near(&json!(count.parse::<u64>().unwrap()), 4000.0 * 34.0 / 101.0, 0.1);
}

#[test]
fn a_sweep_takes_the_context_from_the_server() {
    let (bench, server) = (chats(), limited("sglang"));
    let flags = "-i in.json -m model --fit-context cut --vary p=1,2 --slo success_rate\\>=1";
    bench.convbench(&format!("sweep -u {} {flags}", server.url)).expect_code(0);
}

#[test]
fn fitting_that_cannot_be_sure_says_so() {
    let server = Mock::handling_all(|request, wire| match request.method.as_str() {
        "GET" => wire.reply("200 OK", json!({"data": [{"id": "m", "max_model_len": CONTEXT}]})),
        _ => wire.answer(request),
    });
    let unlimited = "--limit-min-tokens -1 --limit-max-tokens -1";
    for (flags, advice) in
        [(unlimited, "Give --limit-max-tokens"), ("--context-length 900", "Leave out")]
    {
        let bench = chats();
        bench.replay(&server.url, &format!("-n 2 --fit-context cut {flags}"));
        assert_has(&bench.warning("context_exceeded").unwrap(), advice);
    }
}
