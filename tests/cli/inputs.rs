//! Datasets and traces as the server sees them, and `convert` and `inspect`.

use crate::support::*;

/// The words of a request, without the system prompt that a test has set.
fn words(request: &Request) -> Vec<&str> {
    let contents = request.contents().into_iter().filter(|&content| content != "s");
    contents.flat_map(str::split_whitespace).collect()
}

fn shared_words(a: &Request, b: &Request) -> usize {
    words(a).iter().zip(words(b)).take_while(|(a, b)| *a == b).count()
}

#[test]
fn a_mooncake_trace_has_its_lengths_and_shared_prefixes() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    let rows =
        [(1300, 7, [0, 1, 2]), (1100, 8, [0, 1, 3]), (1536, 9, [0, 4, 5]), (1300, 1, [0, 1, 2])];
    let row = |(input, output, hashes)| {
        format!(
            "{}\n",
            json!({"timestamp": 0, "input_length": input, "output_length": output, "hash_ids": hashes})
        )
    };
    bench.write("in.json", rows.map(row).concat());
    bench.replay(&server.url, "-p 1");
    let sent = server.requests();
    let sizes = sent.iter().map(|request| {
        (
            words(request).len(),
            number(&request.body["min_tokens"]),
            number(&request.body["max_tokens"]),
        )
    });
    assert_eq!(
        sizes.collect::<Vec<_>>(),
        [(1300, 7.0, 7.0), (1100, 8.0, 8.0), (1536, 9.0, 9.0), (1300, 1.0, 1.0)]
    );
    assert_eq!([1, 2, 3].map(|other| shared_words(&sent[0], &sent[other])), [1024, 512, 1300]);
    assert_eq!(bench.column("input_num_content_tokens"), [1300, 1100, 1536, 1300]);
}

#[test]
fn weka_traces_share_blocks_within_their_scope_and_hold_no_live_answer() {
    let request = |input, hashes: &[u32]| json!({"t": 0, "type": "n", "in": input, "out": 2, "hash_ids": hashes});
    let requests = json!([request(150, &[1, 2]), {"type": "subagent", "requests": [request(64, &[9])]}, request(200, &[1, 2, 3])]);
    for (scope, shared_between_files) in [("local", 0), ("global", 128)] {
        let (bench, server) = (Bench::new(), Mock::healthy());
        for id in ["b", "a"] {
            bench.write(
                &format!("traces/{id}.json"),
                json!({"id": id, "block_size": 64, "hash_id_scope": scope, "requests": requests}),
            );
        }
        bench.write("traces/README.md", "not a trace");
        bench.replay(&server.url, "-p 1 -i traces --system-prompt s -o out.json");
        let sent = server.requests();
        assert_eq!(bench.column("conversation_id"), ["a", "a/agent-1", "a", "b", "b/agent-1", "b"]);
        assert!(sent.iter().all(|request| request.contents()[0] == "s"));
        assert_eq!([0, 1, 2].map(|index| sent[index].contents().len()), [2, 2, 4]);
        assert_eq!([0, 1, 2].map(|index| words(&sent[index]).len()), [150, 64, 200]);
        assert_eq!(
            [1, 2, 3].map(|other| shared_words(&sent[0], &sent[other])),
            [0, 128, shared_between_files]
        );
        assert_eq!(bench.json("out.json")[1]["messages"][3]["content"], sent[2].question());
        bench.replay(&server.url, "-i traces -p 5 --no-early-stop");
        assert_eq!(bench.records().len(), 6);
    }
}

#[test]
fn a_traced_request_may_be_shorter_than_the_one_before() {
    let bench = Bench::new();
    bench.write(
        "in.json",
        json!({"block_size": 64, "requests": [{"in": 500, "out": 1}, {"in": 100, "out": 1}]}),
    );
    let (_simulator, url) = bench.simulator("-m model");
    bench.replay(&url, "");
    assert_eq!(
        (bench.column("input_num_tokens"), bench.warning("prompt_truncated")),
        (vec![json!(505), json!(105)], None)
    );
}

#[test]
fn parquet_is_read_whatever_its_name_and_personal_data_stays_behind() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    std::fs::write(bench.path("in.json"), include_bytes!("../inputs/wildchat.parquet")).unwrap();
    bench.replay(&server.url, "");
    assert_eq!(
        (server.questions(), bench.column("conversation_id")),
        (
            ["question one", "question twö", "question three"].map(String::from).into(),
            ["h1", "h1", "h2"].map(Value::from).into()
        )
    );
    assert!(server.requests().iter().all(|request| !request.body.to_string().contains("private")));
}

#[test]
fn a_whole_request_is_sent_once_with_its_fields_and_flags_win() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    let messages = json!([{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}, {"role": "user", "content": "r"}]);
    let tools =
        json!([{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]);
    bench.write("in.json", json!({"model": "theirs", "messages": messages, "tools": tools, "tool_choice": "required", "max_tokens": 900, "temperature": 1, "top_p": 0.5}));
    bench.replay(&server.url, "--top-p 0.9");
    bench.replay(&server.url, "--limit-max-tokens 4");
    let [own, limited] = &server.requests()[..] else { panic!("each run sends one request") };
    let fields = ["model", "messages", "tools", "min_tokens", "max_tokens", "temperature", "top_p"]
        .map(|name| own.body[name].clone());
    assert_eq!(
        fields,
        [json!("./model"), messages, tools, json!(null), json!(900), json!(1), json!(0.9)]
    );
    assert_eq!(limited.body["max_tokens"], 4);

    let server =
        Mock::handling_all(|_, wire| wire.stream(include_str!("../replies/anthropic.sse")));
    bench.replay(&server.url, "--api anthropic");
    let body = &server.requests()[0].body;
    assert_eq!(
        [&body["tools"][0]["input_schema"], &body["tool_choice"]],
        [&json!({"type": "object"}), &json!({"type": "any"})]
    );
}

#[test]
fn a_recorded_tool_call_stays_in_the_history_with_its_reasoning() {
    let (bench, server) = (Bench::new(), Mock::start(|_, wire| wire.stream(token("live") + DONE)));
    let calls =
        json!([{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]);
    bench.write("in.json", json!([
        {"conversation_id": "x", "turn": 1, "role": "user", "content": "q", "tools": [{"name": "f"}]},
        {"conversation_id": "x", "turn": 2, "role": "assistant", "reasoning_content": "two words ", "tool_calls": calls},
        {"conversation_id": "x", "turn": 3, "role": "tool", "tool_results": [{"tool_call_id": "1", "content": "r"}]},
    ]));
    bench.replay(&server.url, "");
    let sent = server.requests();
    assert_eq!(
        (&sent[0].body["max_tokens"], &sent[1].body["tools"][0]["function"]["name"]),
        (&json!(3), &json!("f"))
    );
    let expected = [
        json!({"role": "assistant", "content": null, "tool_calls": calls, "reasoning_content": "two words "}),
        json!({"role": "tool", "content": "r", "tool_call_id": "1"}),
    ];
    assert_eq!(sent[1].body["messages"].as_array().unwrap()[1..], expected);
}

#[test]
fn questions_without_answers_get_the_live_one_or_a_placeholder() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    bench.write("in.json", json!({"turns": ["question 1", "question 2"]}));
    ["", "--history dataset"].into_iter().for_each(|flags| drop(bench.replay(&server.url, flags)));
    assert_eq!(
        [1, 3].map(|index| server.requests()[index].contents()[1].to_owned()),
        ["answer 1", "Understood."]
    );
}

#[test]
fn images_are_sent_and_counted_by_their_patches() {
    let (bench, server) = (Bench::new(), Mock::start(|_, wire| wire.stream(token("a") + DONE)));
    bench.write("in.json", json!({
        "filetype": "generate_conversations", "num_conversations": 1,
        "prompt_input": {"num_turns": 4, "num_tokens": 5, "images": {"count": 2, "width": 57, "height": 28}},
        "prompt_output": {"num_tokens": 1},
    }));
    for (flags, image_tokens) in [("", 2 * 3), ("--image-patch-size 14", 2 * 5 * 2)] {
        bench.replay(&server.url, flags);
        assert_eq!(bench.column("input_num_tokens"), [5 + image_tokens, 11 + image_tokens]);
    }
    let parts = &server.requests()[1].body["messages"][0]["content"];
    assert!(
        parts[1]["image_url"]["url"].as_str().unwrap().starts_with("data:image/png;base64,iVBOR")
            && parts[1] != parts[2]
    );
}

#[test]
fn the_input_is_repeated_until_the_count_is_met() {
    let bench = Bench::with_turns(&[2, 1]);
    for (flags, ids) in [
        ("-n 6", ["c0", "c0", "c1", "c0@2", "c0@2", "c1@2"]),
        ("-n 4 --warmup-step", ["c0", "c1", "c0", "c0@2", "c0@2", "c1@2"]),
    ] {
        let server = Mock::healthy();
        bench.replay(&server.url, &format!("--repeat -o out.json {flags}"));
        assert_eq!(
            (bench.column("conversation_id"), bench.json("out.json")[3]["id"].clone()),
            (ids.map(Value::from).into(), json!("c1@2"))
        );
        assert_eq!(
            server.requests()[4].contents(),
            ["question c0 t1", "answer c0 t1", "question c0 t2"]
        );
        assert!(bench.warning("input_repeated").is_some());
    }
}

#[test]
fn one_prompt_needs_no_file() {
    let (bench, server) = (Bench::new(), Mock::healthy());
    bench.write("system.txt", "be\r\nbrief\r\n");
    bench
        .convbench(&format!(
            "--prompt hello --system-prompt @system.txt -p 3 -n 7 -m ./model -u {} --out-dir run",
            server.url
        ))
        .expect_code(0);
    assert_eq!(
        server.requests().iter().map(Request::contents).collect::<Vec<_>>(),
        [["be\nbrief", "hello"]; 7]
    );
    assert!(!bench.read("run/run.json").contains("hello"));
}

#[test]
fn built_in_workloads_go_by_name() {
    let bench = Bench::new();
    for name in
        ["chat", "small-chat", "long-document", "coding-agent", "shared-prefix", "prefill-ladder"]
    {
        let server = Mock::healthy();
        bench.replay(&server.url, &format!("-i {name} -n 2"));
        assert_eq!(server.count(), 2, "{name}");
    }
    assert_eq!(bench.column("input_num_content_tokens"), [256, 512]);
}

#[test]
fn convert_filters_then_samples_by_its_seed() {
    let bench = Bench::with_turns(&[[1, 3]; 20].concat());
    let convert = |arguments: &str| {
        bench
            .convbench(&format!("convert {arguments} --min-turns 3 --max-turns 4 --max-items 5"))
            .expect_code(0);
        bench.read(arguments.split(' ').nth(1).unwrap())
    };
    let first = convert("in.json a.json");
    assert!(
        first == convert("in.json b.json")
            && first == convert("a.json c.json")
            && first != convert("in.json d.json --seed 1")
    );
    let lengths = bench
        .json("a.json")
        .as_array()
        .unwrap()
        .iter()
        .map(|saved| saved["messages"].as_array().unwrap().len())
        .collect::<Vec<_>>();
    assert_eq!(lengths, [4; 5]);

    assert_has(
        &bench.convbench("convert in.json e.json --max-content-len 18").expect_code(2).stderr,
        "skipped 40 conversations outside the content",
    );
    assert_has(
        &bench.convbench("convert in.json ./in.json").expect_code(2).stderr,
        "would overwrite the input",
    );
}

#[test]
fn each_filter_keeps_what_its_flag_says() {
    let bench = Bench::new();
    let chat = |words: usize| json!({"id": words.to_string(), "messages": [{"role": "user", "content": "waa ".repeat(words)}]});
    let unasked = json!({"id": "none", "messages": [{"role": "assistant", "content": "waa"}]});
    bench.write("in.json", json!([chat(2), chat(5), chat(9), unasked]));
    let cases = [
        ("--min-prompt-length 5", ["5", "9"]),
        ("--max-prompt-length 5", ["2", "5"]),
        ("--min-content-len 12", ["5", "9"]),
    ];
    for (flag, kept) in cases {
        bench.convbench(&format!("convert in.json out.json -m model {flag}")).expect_code(0);
        let written = bench.json("out.json");
        assert_eq!(
            Vec::from_iter(written.as_array().unwrap().iter().map(|chat| &chat["id"])),
            kept
        );
    }
    let refusal = bench.convbench("convert in.json out.json --strict").expect_code(2).stderr;
    assert_has(&refusal, "record 4");
}

#[test]
fn plain_output_is_question_and_answer_by_turns() {
    let (bench, said) = (Bench::new(), |role, content| json!({"role": role, "content": content}));
    bench.write("in.json", json!([
        {"id": "a", "messages": [said("system", "s"), said("user", "q"), said("assistant", "a"), said("user", "unanswered")]},
        {"id": "b", "messages": [said("user", "q"), said("assistant", "a"), said("tool", "r")]},
    ]));
    assert_has(
        &bench.convbench("convert in.json out.json --plain").expect_code(0).stderr,
        "skipped 1 conversation with tools or images",
    );
    assert_eq!(
        bench.json("out.json"),
        json!([{"id": "a", "messages": [said("user", "s\n\nq"), said("assistant", "a")]}])
    );
}

#[test]
fn inspect_gives_the_spread_that_a_run_would_send() {
    let bench = Bench::with_turns(&[1, 3, 0]);
    let profile = |flags: &str| {
        serde_json::from_str::<Value>(
            &bench.convbench(&format!("inspect -i in.json --json {flags}")).expect_code(0).stdout,
        )
        .unwrap()
    };
    let tokens = profile("-m model");
    assert_eq!(
        ["conversations", "requests", "total_input", "total_output"].map(|name| &tokens[name]),
        [2, 4, 3 + 3 + 9 + 15, 12]
    );
    assert_eq!(
        (&tokens["notes"], &tokens["metrics"]["input_size"]["max"]),
        (&json!(["skipped 1 conversation with no question"]), &json!(15.0))
    );
    assert_eq!(
        (&profile("")["unit"], &profile("")["total_output"]),
        (&json!("characters"), &json!(4 * 19))
    );
}

#[test]
fn print_stats_prints_what_inspect_does() {
    let bench = Bench::new();
    bench.write(
        "in.json",
        include_str!("../../configs/demo.json").replacen('{', "{\"print_stats\": true,", 1),
    );
    let inspected = bench.convbench("inspect -i in.json -m model").expect_code(0).stdout;
    assert_has(&inspected, "Read 64 conversations");
    assert_has(
        &bench.convbench("convert in.json out.json -m model").expect_code(0).stderr,
        inspected.split("\n\nPrefix cache").next().unwrap(),
    );
}

#[test]
fn output_to_a_redirected_stdout_is_not_written_over_by_the_next_command() {
    let bench = Bench::with_turns(&[1]);
    let line = "{ echo before; \"$CONVBENCH\" convert in.json -; echo after; } > all.txt";
    assert!(bench.shell(line).output().unwrap().status.success());
    let converted = bench.convbench("convert in.json -").expect_code(0).stdout;
    assert_eq!(bench.read("all.txt"), format!("before\n{converted}after\n"));
}
