//! What is sent is what the file means, or the user is told.

use crate::arrivals::due;
use crate::support::*;

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases");
/// A PNG of one pixel.
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

impl Bench {
    /// Replays an input against a mock, and returns the bodies that it got.
    pub fn bodies(&self, input: &str, flags: &str) -> Vec<Value> {
        let server = Mock::start(|_, wire| wire.stream(token("live") + &ending(1)));
        self.replay(&server.url, &format!("-i '{input}' --no-early-stop {flags}"));
        server.requests().into_iter().map(|request| request.body).collect()
    }

    pub fn notes(&self) -> String {
        self.summary()["input"]["notes"].to_string()
    }

    pub fn refusal(&self, flags: &str) -> String {
        self.convbench(&format!("inspect {flags}")).expect_code(2).stderr
    }

    /// When each request was due, in tenths of a second from the first.
    pub fn due_tenths(&self) -> Vec<f64> {
        let mut times = Vec::from_iter(self.records().iter().map(due));
        times.sort_by(f64::total_cmp);
        times.iter().map(|time| ((time - times[0]) / 100.0).round()).collect()
    }

    /// The recorded wait before each later turn of a run of one conversation, in ms.
    pub fn waits_ms(&self) -> Vec<f64> {
        let records = self.records();
        records
            .windows(2)
            .map(|pair| (due(&pair[1]) - number(&pair[0]["end_time_ms"])).round())
            .collect()
    }
}

/// Writes each request as `role: text|role: text`, with a call as its name and its arguments.
pub fn outlines(bodies: &[Value]) -> Vec<String> {
    let text = |content: &Value| match content.as_array() {
        Some(parts) => {
            parts.iter().map(|part| part["text"].as_str().unwrap_or("<media>")).collect()
        }
        None => content.as_str().unwrap_or("").to_owned(),
    };
    let message = |message: &Value| {
        let mut line =
            format!("{}: {}", message["role"].as_str().unwrap(), text(&message["content"]));
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            line += &format!(
                "{}{}",
                text(&call["function"]["name"]),
                call["function"]["arguments"].as_str().unwrap()
            );
        }
        line
    };
    let request = |body: &Value| {
        Vec::from_iter(body["messages"].as_array().unwrap().iter().map(message)).join("|")
    };
    bodies.iter().map(request).collect()
}

pub fn limits(bodies: &[Value]) -> Vec<Value> {
    bodies.iter().map(|body| body["max_tokens"].clone()).collect()
}

fn case(bench: &Bench, name: &str, flags: &str) -> Vec<Value> {
    bench.bodies(&format!("{CASES}/{name}"), flags)
}

#[test]
fn each_layout_of_text_ends_in_the_request_that_it_means() {
    let river = "user: Name a river.";
    let another = "user: Name a river.|assistant: live|user: Another?";
    let call = r#"tide{"port":"Brest"}|tool: 06:10"#;
    let cases = [
        ("alpaca-history.jsonl", 1, "user: First planet?|assistant: Mercury|user: Second?|assistant: Venus|user: And the third?".into()),
        ("anthropic.json", 2, format!("system: Be brief.|user: High tide at Brest?|assistant: {call}")),
        ("function-call.jsonl", 1, "user: High tide?".into()),
        ("human-assistant-pairs.jsonl", 1, river.into()),
        ("list-per-line.jsonl", 4, another.into()),
        ("message-array.json", 2, "user: List the files.|assistant: live|user: a.txt".into()),
        ("object-arguments.json", 2, format!("user: High tide?|assistant: {call}")),
        ("prompts.csv", 2, "user: Summarise:\nline two".into()),
        ("query.jsonl", 1, format!("system: Be brief.|{river}")),
        ("trace-text.jsonl", 1, river.into()),
        ("turn-objects.jsonl", 2, another.into()),
        ("value-parts.jsonl", 2, format!("user: When is high tide at Brest?|assistant: {call}")),
    ];
    let bench = Bench::new();
    for (name, count, last) in cases {
        let bodies = case(&bench, name, "--strict");
        assert_eq!((bodies.len(), outlines(&bodies).pop().unwrap()), (count, last), "{name}");
        let body = bodies.last().unwrap();
        if bench.read(&format!("{CASES}/{name}")).contains("Tide times") {
            assert_eq!(body["tools"][0]["function"]["parameters"]["type"], "object", "{name}");
        }
        if let [.., call, result] = &body["messages"].as_array().unwrap()[..]
            && result["role"] == "tool"
        {
            assert_eq!(
                call["tool_calls"][0]["id"].as_str().unwrap(),
                result["tool_call_id"],
                "{name}"
            );
        }
    }
    assert_has(&outlines(&case(&bench, "context.jsonl", ""))[0], "passage.\n\nThe harbour wall");
    assert_eq!(limits(&case(&bench, "output-tokens.jsonl", "")), [700, 9]);
    assert_eq!(
        case(&bench, "tool-call.json", "")[1]["messages"][1]["reasoning_content"],
        "I need the table."
    );
}

#[test]
fn each_trace_of_sizes_has_its_lengths_its_sharing_and_its_times() {
    let bench = Bench::new();
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} -m model"));
    let sizes = |name: &str| {
        bench.replay(&url, &format!("-i {CASES}/{name} --trace-speed 5"));
        json!(bench.column("input_num_content_tokens"))
    };
    assert_eq!(sizes("sessions.jsonl"), json!([1024, 1544, 2064]));
    assert_eq!(bench.waits_ms(), [300.0, 300.0]);
    // The history holds the server's own answer, so that hits too.
    assert!(number(&bench.column("cached_tokens")[1]) >= 1024.0);
    crate::agents::assert_audit_is_exact(&bench);

    assert_eq!(sizes("block16.jsonl"), json!([2048, 2048, 2048, 2048]));
    assert_eq!(bench.due_tenths(), [0.0, 4.0, 8.0, 12.0]);
    let inspected = bench.convbench(&format!("inspect --json -i {CASES}/block16.jsonl")).stdout;
    assert_near(
        &serde_json::from_str::<Value>(&inspected).unwrap()["cache"]["ideal_hit_rate"],
        0.0234,
        0.02,
    );

    assert_eq!(sizes("sizes.csv"), json!([900, 1400]));
    assert_eq!(bench.due_tenths(), [0.0, 5.0]);
    assert_eq!(sizes("trace-no-hashes.jsonl"), json!([300]));
    sizes("partial-times.jsonl");
    assert_eq!(bench.due_tenths(), [0.0, 2.0, 4.0, 6.0, 6.0]);
    assert_has(&bench.notes(), "1 request without a time");

    assert_eq!(limits(&case(&bench, "session-messages.jsonl", "--trace-speed 5")), [40, 40, 40]);
    assert_eq!(bench.waits_ms(), [200.0, 200.0]);
}

#[test]
fn hashes_that_do_not_fit_their_blocks_are_noted_or_refused() {
    let bench = Bench::new();
    let row = |tokens: u32, hashes: u32| json!({"input_length": tokens, "output_length": 1, "hash_ids": Vec::from_iter(0..hashes)});
    let inspected = |rows: Value| {
        bench.write("in.json", rows);
        bench.convbench("inspect -i in.json").expect_code(0).stdout
    };
    assert_has(&inspected(json!([row(256, 4), row(512, 8)])), "sized the blocks of 2 requests");
    assert_has(&inspected(json!([row(4096, 4)])), "with fewer hashes than blocks");
    bench.write("in.json", json!([row(2048, 4), row(2048, 100)]));
    assert_has(
        &bench.refusal("-i in.json"),
        "record 2 (line 1): 100 hashes can't be blocks of 512",
    );
}

#[test]
fn a_key_that_seems_to_matter_is_named_in_every_format_and_strict_refuses_it() {
    let bench = Bench::new();
    let chat = json!([{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]);
    let records = [
        json!({"messages": chat}),
        json!({"conversations": chat}),
        json!({"conversation": chat}),
        json!({"data": ["q", "a"]}),
        json!({"turns": ["q"]}),
        json!({"prompt": "q"}),
        json!({"conversation_id": "c", "role": "user", "content": "q"}),
        json!({"input_length": 5, "output_length": 1, "hash_ids": [1]}),
        json!({"block_size": 4, "requests": [{"in": 5, "out": 1}]}),
        json!({"request": {"messages": [chat[0]]}}),
        json!({"schema_version": "ATIF-v1.5", "steps": [
            {"source": "system", "message": "s"}, {"source": "user", "message": "q"}, {"source": "agent", "message": "a"},
        ]}),
    ];
    for mut record in records {
        record["category"] = "a label".into();
        bench.write("in.json", &record);
        bench.convbench("inspect -i in.json --strict").expect_code(0);
        record["passages"] = json!(["some text"]);
        bench.write("in.json", json!([record, record]));
        assert_has(
            &bench.convbench("inspect -i in.json").expect_code(0).stdout,
            "left out `passages` (2 times)",
        );
        assert_has(
            &bench.refusal("-i in.json --strict"),
            "record 1 (line 1): --strict refuses the key `passages`",
        );
    }
    bench.write(
        "in.json",
        json!({"messages": [{"role": "user", "content": "q", "audio": "a.wav"}]}),
    );
    assert_has(&bench.refusal("-i in.json --strict"), "the key `audio`");
}

#[test]
fn text_that_is_no_list_of_prompts_is_called_what_it_is() {
    let bench = Bench::new();
    let cases = [
        ("404: Not Found", "a server's error"),
        ("Entry not found", "a server's error"),
        ("{\"error\": \"Invalid credentials\"}", "a server's error"),
        ("<?xml version=\"1.0\"?>\n<Error/>", "it is XML"),
        ("prompts:\n  - Name a river.\n  - Name a hill.\n", "it is YAML"),
        ("city,size\nBrest,3\nLyon,9\n", "its keys are: city, size"),
        ("id,prompt\n1,\"never closed\n2,a 5\" nail\n", "line 2: a cell's quote is not closed"),
        ("id,prompt\n1,fine\n2,one, two\n", "line 3: the row has 3 cells"),
        ("{\"prompt\": \"\"}", "no question"),
    ];
    for (text, expected) in cases {
        bench.write("input", text);
        assert_has(&bench.refusal("-i input"), expected);
    }
    let prompts = [
        "Hello, how are you?\nWell, name a river.\n",
        "Q: one\nQ: two\n",
        "summarize: a\nsummarize: b\n",
        "History\nHello, questions\n",
        "Translate this\nSum this up\n",
    ];
    for text in prompts {
        bench.write("input", text);
        assert_eq!(
            outlines(&bench.bodies("input", "")),
            Vec::from_iter(text.lines().map(|line| format!("user: {line}")))
        );
    }
}

#[test]
fn a_table_is_the_same_however_a_spreadsheet_saved_it() {
    let bench = Bench::new();
    let saved = [
        "prompt,output_tokens\n\"a, b\",7\n\"c\nd\",9\n",
        "\u{feff}Prompt;Output_Tokens\r\na, b;7\r\n\"c\r\nd\";9.0\r\n;\r\n",
        "sep=;\nprompt;output_tokens\na, b;7\n\"c\nd\";9",
        "\tprompt\toutput_tokens\n0\ta, b\t7\n\n1\t\"c\nd\"\t9\n",
    ];
    for text in saved {
        bench.write("input", text);
        let bodies = bench.bodies("input", "--strict");
        assert_eq!(
            json!([outlines(&bodies), limits(&bodies)]),
            json!([["user: a, b", "user: c\nd"], [7, 9]]),
            "{text}"
        );
    }
    bench.write("input", "prompt,output_tokens\r\n\"a\r\nb\",1\r\n\r\nc,many\r\n");
    assert_has(&bench.refusal("-i input"), "(line 5): `output_tokens` is not a number");

    bench.write("typed.csv", "output_tokens, prompt\n7, a b\n");
    assert_eq!(outlines(&bench.bodies("typed.csv", "--strict")), ["user: a b"]);
    bench.write("typed.csv", "output_tokens, prompt\n7, \"a b\"\n");
    assert_has(
        &bench.refusal("-i typed.csv"),
        "line 2: a space comes before a cell's opening quote",
    );
}

#[test]
fn a_template_builds_prompts_and_an_unknown_shape_is_given_one() {
    let bench = Bench::new();
    let record = json!({"article": "A long text.", "q": {"stem": "Which {one}?"}, "options": ["x", "y"], "answer": "x"});
    bench.write("in.json", record);
    assert_has(
        &bench.refusal("-i in.json"),
        r"--prompt-template '{article}\n\n{q.stem}\n\n{options}'",
    );
    let bodies = bench.bodies("in.json", r"--prompt-template '{{{article}}}\n{q.stem} {options}'");
    assert_eq!(outlines(&bodies), ["user: {A long text.}\nWhich {one}? x\ny"]);
    assert_has(
        &bench.refusal("-i in.json --prompt-template '{title}'"),
        "names {title}, and the record's keys are: article",
    );
}

#[test]
fn a_templates_text_is_not_saved() {
    let bench = Bench::new();
    bench.write("in.json", json!({"q": "Why?"}));
    let bodies = bench.bodies("in.json", "--prompt-template 'unpublished words {q}'");
    assert_eq!(outlines(&bodies), ["user: unpublished words Why?"]);
    assert_eq!(bench.summary()["settings"]["prompt_template"], "(21 characters)");
    for file in ["run/run.json", "run/summary.json", "run/report.html"] {
        assert!(!bench.read(file).contains("unpublished words"), "{file}");
    }
}

#[test]
fn an_image_that_a_path_names_is_embedded_and_no_other_file_is() {
    use base64::Engine;
    let bench = Bench::new();
    bench.write("set/in.json", bench.read(&format!("{CASES}/images.json")));
    assert_has(&bench.refusal("-i set/in.json"), "cannot read set/boat.png");
    bench.write("set/boat.png", "a private text");
    bench.write("set/pics/boat.png", "");
    assert_has(&bench.refusal("-i set/in.json"), "not a PNG");
    for name in ["set/boat.png", "set/pics/boat.png"] {
        let bytes = base64::engine::general_purpose::STANDARD.decode(PIXEL).unwrap();
        std::fs::write(bench.path(name), bytes).unwrap();
    }
    let bodies = bench.bodies("set/in.json", "");
    assert_eq!(outlines(&bodies), ["user: <media>What is this?", "user: <media>"]);
    for body in bodies {
        assert_eq!(
            body["messages"][0]["content"][0]["image_url"]["url"],
            format!("data:image/png;base64,{PIXEL}")
        );
    }
}

#[test]
fn a_dataset_folder_zstd_and_standard_streams_are_read() {
    let bench = Bench::new();
    let packed = zstd::encode_all(&b"{\"prompt\": \"one\"}\n"[..], 1).unwrap();
    for name in ["README.md", "dataset_info.json", "load.py", "data/b.jsonl"] {
        bench.write(&format!("set/{name}"), json!({"prompt": name}));
    }
    std::fs::write(bench.path("set/data/a.jsonl.zst"), &packed).unwrap();
    assert_eq!(outlines(&bench.bodies("set", "")), ["user: one", "user: data/b.jsonl"]);
    assert_eq!(bench.notes(), r#"["did not read load.py"]"#);

    let line =
        "\"$CONVBENCH\" convert - - < set/data/a.jsonl.zst | \"$CONVBENCH\" convert - out.json";
    Running::start(bench.shell(line)).wait().expect_code(0);
    assert_eq!(bench.json("out.json")[0]["messages"][0]["content"], "one");
    std::fs::write(bench.path("cut.zst"), &packed[..packed.len() - 3]).unwrap();
    assert_has(&bench.refusal("-i cut.zst"), "damaged zstd");
}

#[test]
fn a_time_has_its_unit_under_any_usual_name() {
    let bench = Bench::new();
    let span = |name: &str, text: String| {
        bench.write(name, text);
        let plan = bench.convbench(&format!("-i {name} --dry-run")).expect_code(0).stdout;
        assert_has(&plan, "over 120");
    };
    for key in ["timestamp", "created_at", "t"] {
        for [first, last] in
            [["1700000000", "1700000120"], ["1700000000000", "1700000120000"], ["0", "120"]]
        {
            span("in.csv", format!("{key},input_length,output_length\n{first},9,1\n{last},9,1\n"));
            let line = |time| format!(r#"{{"{key}": {time}, "request": {{"input": "q"}}}}"#);
            span("in.jsonl", line(first) + "\n" + &line(last));
        }
    }
    let row = |time: u64| json!({"timestamp": time, "input_length": 9, "output_length": 1, "hash_ids": [1]});
    span("in.json", json!([row(999_940_000), row(1_000_060_000)]).to_string());
}

#[test]
fn a_dataset_stays_one_whatever_labels_it_shares_with_a_log() {
    let bench = Bench::new();
    let chat = json!([{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]);
    let records = [
        json!({"question": "q", "context": "", "attributes": {"a": 1}}),
        json!({"type": "chat", "sessionId": "s", "messages": chat}),
        json!({"id": 1, "timestamp": 1, "instructions": "i", "messages": chat}),
        json!({"prompt": "q", "text": "a", "timestamp": 1}),
        json!({"instruction": "q", "input": "", "model": "m", "tools": []}),
        json!({"stream": false, "messages": chat}),
    ];
    for record in records {
        bench.write("in.json", &record);
        assert_eq!(outlines(&bench.bodies("in.json", "")), ["user: q"], "{record}");
    }
    bench.write("in.tsv", "prompt\tkind\n\"Hello\" is a word\tx\n\"Open\tx\nA 5\" nail\tx\n");
    assert_eq!(
        outlines(&bench.bodies("in.tsv", "")),
        ["user: \"Hello\" is a word", "user: \"Open", "user: A 5\" nail"]
    );
}
