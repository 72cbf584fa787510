use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::error::Result;
use crate::base::seed::property_config;

fn read_with(reader: Reader, bytes: impl AsRef<[u8]>) -> Result<Dataset> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    match reader.read(file.path())? {
        Input::Dataset(dataset) => Ok(dataset),
        Input::Generator(_) => panic!("not a dataset"),
    }
}

fn reader(format: Option<FormatName>, strict: bool) -> Reader<'static> {
    Reader::new(ReadingRule { format, strict, template: None }, Filter::default(), usize::MAX)
}

fn try_load(text: &str) -> Result<Dataset> {
    read_with(reader(None, false), text)
}

fn saved(conversations: &[Conversation]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    write_conversations(file.path(), conversations.to_vec()).unwrap();
    std::fs::read_to_string(file.path()).unwrap()
}

/// Writes each request as `text|text -> answer`.
fn requests(conversation: &Conversation) -> Vec<String> {
    let request = |turn: &Turn| {
        let prompt: Vec<_> = turn.prompt.iter().map(Message::generated_text).collect();
        format!("{} -> {}", prompt.join("|"), turn.answer_text().unwrap_or("?".into()))
    };
    conversation.turns.iter().map(request).collect()
}

fn load(records: Value) -> Dataset {
    try_load(&records.to_string()).unwrap()
}

/// Writes each conversation as `id: text|text|...`.
fn outline(dataset: &Dataset) -> Vec<String> {
    let texts = |conversation: &Conversation| {
        conversation.messages().map(|m| m.text().into_owned()).collect::<Vec<_>>()
    };
    dataset.conversations.iter().map(|c| format!("{}: {}", c.id, texts(c).join("|"))).collect()
}

fn part(id: impl Into<Value>, chat: &[(&str, &str)]) -> Value {
    let entries: Vec<Value> =
        chat.iter().map(|(from, value)| json!({"from": from, "value": value})).collect();
    json!({"id": id.into(), "conversations": entries})
}

#[test]
fn sharegpt_parts_join_in_numeric_order_without_their_overlap() {
    let dataset = load(json!([
        part("a_10", &[("gpt", "a2"), ("human", "q3"), ("bing", "a3")]),
        part("b_0", &[("user", "x"), ("chatgpt", "y")]),
        part("a_0", &[("human", "q1"), ("gpt", "a1")]),
        part("a_2", &[("Human", "q2"), ("gpt", "a2")]),
    ]));
    assert_eq!(outline(&dataset), ["a: q1|a1|q2|a2|q3|a3", "b: x|y"]);
    assert_eq!(
        dataset.notes.lines(),
        ["dropped 1 message repeated from the part before", "joined 2 parts to the part before"]
    );
}

#[test]
fn sharegpt_irregularities_are_mended_or_skipped_and_counted() {
    let dataset = load(json!([
        part(
            7,
            &[("gpt", "hello"), ("human", "q"), ("human", "again"), ("gpt", " "), ("bard", "a")]
        ),
        part(7, &[("system", "be brief"), ("human", "ends on a question")]),
        part(Value::Null, &[("human", "q"), ("gpt", "a")]),
        part("empty", &[]),
        part("odd", &[("human", "q"), ("narrator", "a")]),
    ]));
    assert_eq!(
        outline(&dataset),
        ["7: q\n\nagain|a", "7#2: be brief|ends on a question", "record-3: q|a"]
    );
    assert_eq!(dataset.conversations[1].turns[0].answer, None);
    let expected = [
        "dropped 1 answer with no question before",
        "dropped 1 message with no text",
        "merged 1 message from the same side as the one before",
        "renamed 1 conversation with a repeated id",
        "skipped 1 conversation with an unknown role",
        "skipped 1 conversation with no question",
    ];
    assert_eq!(dataset.notes.lines(), expected);
}

#[test]
fn serial_numbers_are_not_taken_for_parts() {
    let records =
        (0..100).map(|number| part(format!("identity_{number}"), &[("human", "q"), ("gpt", "a")]));
    let dataset = load(records.collect());
    assert_eq!(
        (dataset.conversations.len(), dataset.conversations[99].id.as_str()),
        (100, "identity_99")
    );
}

#[test]
fn conversations_json_is_never_joined_or_mended() {
    let messages = json!([
        {"role": "user", "content": "q", "ip": "private"},
        {"role": "assistant", "content": ""},
        {"role": "USER", "content": "r"},
    ]);
    let dataset = load(
        json!([{"id": "CONV_ID_0", "messages": messages}, {"id": "CONV_ID_1", "messages": messages}]),
    );
    assert_eq!(outline(&dataset), ["CONV_ID_0: q||r", "CONV_ID_1: q||r"]);
    assert_eq!(
        json!(dataset.conversations[0].turns[0].prompt),
        json!([{"role": "user", "content": "q"}])
    );
}

#[test]
fn lone_surrogates_become_replacement_characters() {
    let line = "{\"conversations\": [{\"from\": \"human\", \"value\": \"\\ud83d \\ud83d\\ude00 \\\\ud83d \\ude00\u{2028}\"}]}";
    assert_eq!(
        outline(&try_load(line).unwrap()),
        ["record-1: \u{FFFD} 😀 \\ud83d \u{FFFD}\u{2028}"]
    );
}

#[test]
fn errors_name_the_place() {
    let good = r#"{"messages": [{"role": "user", "content": "q"}]}"#;
    let cases = [
        (format!("[{good},\n{good}\n{good}]"), "at line 3 column 1"),
        (
            format!("{good}\n\n{{\"messages\": [{{\"role\": \"robot\"}}]}}"),
            "record 2 (line 3): message 1: unknown role \"robot\"",
        ),
        (format!("[{good},\n 5]"), "record 2 (line 2): expected an object"),
        (r#"[{"text": 1, "label": 2}]"#.into(), "its keys are: text, label"),
        ("[]".into(), "holds no conversations"),
        (format!("// exported\n{good}"), "JSON starts at line 2"),
        (format!("x{good}"), "JSON starts at line 1"),
        ("<!DOCTYPE html>\n<p>Sign in".into(), "a web page"),
        ("\0\0\0\0weights".into(), "neither text, gzip, zstd nor Parquet"),
        ("PAR1\0 cut short".into(), "unreadable Parquet"),
        (
            format!("{{\"messages\": {}{}}}", "[".repeat(200), "]".repeat(200)),
            "record 1 (line 1): nested over 128 levels",
        ),
        (
            r#"{"input_length": 4000000000, "output_length": 1, "hash_ids": []}"#.into(),
            "may have up to 16,000,000 tokens",
        ),
        (
            r#"{"input_length": 5, "output_length": "many", "hash_ids": []}"#.into(),
            "record 1 (line 1): `output_length` is not a number of tokens",
        ),
        (
            r#"{"block_size": 8, "requests": [{"in": 5}]}"#.into(),
            "request 1: `in` or `out` is missing",
        ),
        (good.replace("]}", "], \"requests_after\": [2]}"), "`requests_after` must be"),
        ("[".repeat(100_000), "not valid JSON"),
    ];
    for (text, expected) in cases {
        let message = try_load(&text).unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn every_encoding_gives_the_same_text() {
    let text = "[\"é😀\"]";
    let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    let saved: [Vec<u8>; 4] = [
        format!("\u{feff}{text}").into(),
        units().flat_map(u16::to_le_bytes).collect(),
        units().flat_map(u16::to_be_bytes).collect(),
        units().skip(1).flat_map(u16::to_le_bytes).collect(),
    ];
    for bytes in saved {
        assert_eq!(encoding::decode(bytes).unwrap(), text);
    }
    assert_eq!(
        encoding::decode(b"[\n\"\xe9\"]".into()).unwrap_err().message,
        "line 2 is not UTF-8 text"
    );
}

#[test]
fn each_format_is_detected_and_cut_into_requests() {
    let message = |role, content| json!({"role": role, "content": content, "hashed_ip": "private"});
    let chat = [message("user", "q"), message("assistant", "a"), message("user", "r")];
    let call = json!([{"id": "1", "function": {"name": "f", "arguments": "{}"}}]);
    let cases: [(Value, &str, &str, &[&str]); 10] = [
        (
            json!([{"messages": chat, "prompt": "q"}]),
            "conversations",
            "record-1",
            &["q -> a", "r -> ?"],
        ),
        (
            json!([{"messages": chat, "max_tokens": 5}]),
            "conversations",
            "record-1",
            &["q|a|r -> ?"],
        ),
        (
            json!([{"conversation_hash": "h", "conversation": chat}]),
            "wildchat",
            "h",
            &["q -> a", "r -> ?"],
        ),
        (json!([{"id": 4, "data": ["q", "a", "r", "b"]}]), "ultrachat", "4", &["q -> a", "r -> b"]),
        (
            json!([{"question_id": 81, "turns": ["q", "r"]}]),
            "questions",
            "81",
            &["q -> ?", "r -> ?"],
        ),
        (
            json!([{"system_prompt": "s", "user_questions": ["q", "r"]}]),
            "questions",
            "record-1",
            &["s|q -> ?", "r -> ?"],
        ),
        (json!([{"question": "q", "answer": "a"}]), "prompts", "record-1", &["q -> ?"]),
        (json!([{"instruction": "q", "input": "i"}]), "prompts", "record-1", &["q\n\ni -> ?"]),
        (
            json!([
                {"conversation_id": "x", "turn": 10, "role": "Assistant", "content": "done"},
                {"conversation_id": "x", "turn": 1, "role": "user", "content": "q", "system": "s"},
                {"conversation_id": "x", "turn": 2, "role": "assistant", "reasoning_content": "hm ", "tool_calls": call},
                {"conversation_id": "x", "turn": 3, "role": "tool", "tool_results": [{"tool_call_id": "1", "content": "r"}]},
            ]),
            "agent-log",
            "x",
            &["s|q -> hm f{}", "r -> done"],
        ),
        (
            json!([part(
                "t",
                &[
                    ("human", "q"),
                    ("function_call", r#"{"name": "f", "arguments": {"a": 1}}"#),
                    ("observation", "r"),
                    ("gpt", "a")
                ]
            )]),
            "sharegpt",
            "t",
            &["q -> f{\"a\":1}", "r -> a"],
        ),
    ];
    for (records, format, id, expected) in cases {
        let dataset = load(records);
        let conversation = &dataset.conversations[0];
        assert_eq!(
            (dataset.format, conversation.id.as_str(), requests(conversation)),
            (format, id, expected.iter().map(|text| text.to_string()).collect())
        );
        let json = saved(&dataset.conversations);
        assert!(!json.contains("private"));
        assert_eq!(try_load(&json).unwrap().conversations, dataset.conversations, "{json}");
    }
}

#[test]
fn numbers_mean_the_same_however_a_table_wrote_them() {
    let spelled = |n: Value| {
        let records = [
            json!({"id": n, "messages": [{"role": "user", "content": "q"}], "max_tokens": n}),
            json!({"input_length": n, "output_length": n, "hash_ids": [n]}),
            json!({"block_size": n, "requests": [{"in": n, "out": n, "hash_ids": [n]}]}),
        ];
        records.map(|record| load(record).conversations)
    };
    assert!(
        spelled(json!(12.0)) == spelled(json!(12)) && spelled(json!("12")) == spelled(json!(12))
    );
}

#[test]
fn a_named_format_overrules_detection() {
    let as_format = |format, text: &str| read_with(reader(Some(format), false), text);
    let chat = json!({"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}, {"role": "user", "content": "r"}]}).to_string();
    assert_eq!(
        requests(&as_format(FormatName::Requests, &chat).unwrap().conversations[0]),
        ["q|a|r -> ?"]
    );
    assert_eq!(
        outline(&as_format(FormatName::Lines, "[INST] a\r\n\r\n{b}").unwrap()),
        ["record-1: [INST] a", "record-2: {b}"]
    );
    assert!(
        as_format(FormatName::Mooncake, &chat)
            .unwrap_err()
            .message
            .contains("its keys are: messages")
    );
}

#[test]
fn sharegpt_tools_become_those_of_the_api() {
    let mut record = part(
        "t",
        &[
            ("human", "q"),
            ("function_call", r#"[{"name": "f"}, {"name": "g"}]"#),
            ("observation", "r"),
        ],
    );
    record["tools"] = json!([{"name": "f"}]).to_string().into();
    let conversation = load(json!([record])).conversations.remove(0);
    assert_eq!(
        conversation.fields["tools"],
        json!([{"type": "function", "function": {"name": "f"}}])
    );
    let calls: Vec<_> = conversation.turns[0]
        .answer
        .iter()
        .flat_map(|answer| &answer.tool_calls)
        .map(|call| call["id"].as_str())
        .collect();
    let results: Vec<_> =
        conversation.turns[1].prompt.iter().map(|result| result.tool_call_id.as_deref()).collect();
    assert_eq!((calls.len(), &calls), (2, &results));
}

#[test]
fn strict_refuses_a_fault_but_not_a_join() {
    let joined = [
        part("a_0", &[("human", "q"), ("gpt", "a")]),
        part("a_1", &[("gpt", "a"), ("human", "r")]),
    ];
    assert_eq!(
        read_with(reader(None, true), json!(joined).to_string()).unwrap().conversations.len(),
        1
    );
    let faulty = format!("{}\n{}", joined[0], part("b", &[("gpt", "a"), ("human", "q")]));
    let refusal = read_with(reader(None, true), faulty).unwrap_err().message;
    assert!(
        refusal
            .ends_with("record 2 (line 2): --strict refuses this answer with no question before"),
        "{refusal}"
    );
}

#[test]
fn gzip_reads_as_its_text_and_a_cut_one_is_refused() {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, "\u{feff}one\r\ntwo".as_bytes()).unwrap();
    let packed = packer.finish().unwrap();
    assert_eq!(
        outline(&read_with(reader(None, false), &packed).unwrap()),
        ["record-1: one", "record-2: two"]
    );
    assert!(
        read_with(reader(None, false), &packed[..packed.len() - 9])
            .unwrap_err()
            .message
            .contains("damaged gzip")
    );
}

#[test]
fn filters_skip_cut_and_count_towards_what_is_wanted() {
    let records = json!([{"data": ["a", "b"]}, {"data": ["four", "5", "67", "8", "9"]}, {"data": ["far too long"]}, {"data": ["last"]}, {"data": ["unread"]}]);
    let filter = Filter {
        system_prompt: Some("s".into()),
        min_prompt_len: Some(3),
        max_prompt_len: Some(8),
        ..Filter::default()
    };
    let dataset = read_with(
        Reader::new(ReadingRule { strict: true, ..ReadingRule::default() }, filter, 2),
        records.to_string(),
    )
    .unwrap();
    assert_eq!(outline(&dataset), ["record-2: s|four|5|67|8", "record-4: s|last"]);
    assert_eq!(
        dataset.notes.lines(),
        [
            "cut 1 conversation at --max-prompt-length",
            "skipped 2 conversations outside the prompt lengths asked for"
        ]
    );
}

#[test]
fn a_list_with_a_value_for_each_turn_is_read_or_refused() {
    let with = |key: &str, list: Value| {
        let mut record = json!({"messages": [{"role": "user", "content": "q"}]});
        record[key] = list;
        try_load(&record.to_string()).map(|dataset| dataset.conversations[0].turns[0].clone())
    };
    for list in [json!([12]), json!([12.0]), json!(["12"]), json!("[12]")] {
        assert_eq!(with("output_tokens", list.clone()).unwrap().answer_tokens, Some(12));
        assert_eq!(with("generated_tokens", list).unwrap().generated_tokens, Some(12));
    }
    assert_eq!(with("output_tokens", json!([null])).unwrap().answer_tokens, None);
    assert!(with("requests_after", json!([1.0])).is_ok());
    let faults = [
        ("output_tokens", json!(["many"]), "`output_tokens` is not a number of tokens"),
        ("generated_tokens", json!([-1]), "`generated_tokens` is not a number of tokens"),
        ("delays_sec", json!([1, 2]), "has 2 values, and the conversation has 1 turn"),
    ];
    for (key, list, expected) in faults {
        let message = with(key, list).unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn the_indices_in_a_spans_attributes_only_give_the_order() {
    let span = |attributes: Value| json!({"span_id": "s", "attributes": attributes});
    let dataset = load(span(json!({
        "gen_ai.prompt.4000000000.role": "user",
        "gen_ai.prompt.4000000000.content.99999.text": "q",
        "gen_ai.prompt.9.role": "system",
        "gen_ai.prompt.9.content": "s",
    })));
    let texts = Vec::from_iter(dataset.conversations[0].messages().map(Message::text));
    assert_eq!(texts, ["s", "q"]);

    let key = format!("gen_ai.prompt{}", ".99999".repeat(65));
    let message = try_load(&span(json!({key: "q"})).to_string()).unwrap_err().message;
    assert!(message.contains("nested over 64 levels"), "{message}");
}

#[test]
fn each_fault_of_a_traced_request_has_its_own_message() {
    let user = |tokens: u32| json!({"role": "user", "hashes": [[1, 1, tokens]]});
    let cases = [
        (json!({"input_length": 0, "added": []}), "`added` has no messages"),
        (json!({"added": [user(4)]}), "`input_length` is missing"),
        (json!({"input_length": 5, "added": [user(4)]}), "4 tokens, and its `input_length` is 5"),
        (json!({"added": [user(17_000_000)]}), "up to 16,000,000 tokens"),
        (json!({"added": [user(9_000_000), user(9_000_000)]}), "up to 16,000,000 tokens"),
    ];
    for (request, expected) in cases {
        let trace = json!({"convbench_trace": 1, "requests": [request]});
        let message = try_load(&trace.to_string()).unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn merged_answers_keep_the_reasoning_of_both() {
    let answer = |reasoning: &str, text: &str| {
        let thinking = json!({"type": "thinking", "thinking": reasoning, "signature": "s"});
        json!({"from": "gpt", "value": [thinking, {"type": "text", "text": text}]})
    };
    let chat = json!([{"from": "human", "value": "q"}, answer("hm", "a"), answer("oh", "b")]);
    let dataset = load(json!([{"conversations": chat}]));
    let merged = dataset.conversations[0].turns[0].answer.as_ref().unwrap();
    assert_eq!(merged.text(), "a\n\nb");
    assert_eq!(merged.reasoning_content.as_deref(), Some("hm\n\noh"));
    assert_eq!(merged.thinking_blocks.len(), 2);
}

#[test]
fn a_message_after_the_last_turn_is_noted_and_strict_refuses_it() {
    let message = |role: &str| json!({"conversation_id": "c", "role": role, "content": "x"});
    let logged = json!(["user", "assistant", "system"].map(message));
    let chat = json!([
        {"role": "user", "content": "q"},
        {"role": "assistant", "content": "a"},
        {"role": "system", "content": "x"},
    ]);
    let files = [
        json!({"turns": ["q", {"role": "system", "content": "x"}]}),
        json!({"messages": chat}),
        json!({"conversations": chat}),
        chat,
        logged,
    ];
    for file in files {
        let text = file.to_string();
        let notes = try_load(&text).unwrap().notes.lines();
        assert_eq!(notes, ["dropped 1 message after the last turn"], "{text}");
        assert!(read_with(reader(None, true), &text).is_err(), "{text}");
    }
}

fn any_record() -> impl Strategy<Value = Value> {
    let text = || "[ aé\"\\\\\n]{0,3}";
    let chat = || {
        prop::collection::vec(
            (prop::sample::select(&["system", "User", "assistant", "tool"][..]), text()),
            0..7,
        )
    };
    let listed = |chat: Vec<(&str, String)>| {
        chat.into_iter()
            .map(|(role, content)| json!({"role": role, "content": content}))
            .collect::<Value>()
    };
    prop_oneof![
        (chat(), prop::option::of(1..9u8))
            .prop_map(move |(chat, limit)| json!({"messages": listed(chat), "max_tokens": limit})),
        chat().prop_map(move |chat| json!({"conversation": listed(chat)})),
        chat().prop_map(move |chat| json!({"id": "a_0", "conversations": listed(chat)})),
        chat().prop_map(move |chat| json!({"prompt": listed(chat)})),
        prop::collection::vec(text(), 1..6).prop_map(|texts| json!({"data": texts})),
        prop::collection::vec(text(), 0..4).prop_map(|texts| json!({"turns": texts})),
    ]
}

proptest! {
    #![proptest_config(property_config())]

    #[test]
    fn any_format_in_any_layout_is_saved_as_a_fixed_point(record in any_record(), layout in 0..3) {
        let text = match layout {
            0 => json!([record, record]).to_string(),
            1 => format!("\u{feff}{record}\r\n\r\n{record}\r\n"),
            _ => format!("{:#}", json!([record, record])),
        };
        let loaded = try_load(&text).map(|dataset| dataset.conversations).map_err(|error| error.exit().code());
        prop_assert_eq!(&loaded, &try_load(&json!([record, record]).to_string()).map(|dataset| dataset.conversations).map_err(|_| 2));
        if let Ok(conversations) = loaded {
            let again = try_load(&saved(&conversations)).unwrap();
            prop_assert_eq!(again.notes.lines(), Vec::<String>::new());
            prop_assert_eq!(again.conversations, conversations);
        }
    }

    #[test]
    fn mended_sharegpt_alternates_and_survives_being_saved(
        chat in prop::collection::vec((prop::sample::select(&["human", "gpt"][..]), "[ a-cé\"\\\\]{0,3}"), 0..12),
    ) {
        let chat: Vec<(&str, &str)> = chat.iter().map(|(from, text)| (*from, text.as_str())).collect();
        let dataset = load(json!([part("x", &chat), part("y", &[("human", "q")])]));
        for turn in dataset.conversations.iter().flat_map(|conversation| &conversation.turns) {
            prop_assert_eq!(turn.prompt.iter().map(|message| message.role).collect::<Vec<_>>(), [Role::User]);
        }
        prop_assert_eq!(try_load(&saved(&dataset.conversations)).unwrap().conversations, dataset.conversations);
    }

    #[test]
    fn a_log_gives_exactly_its_requests_however_they_link(
        requests in prop::collection::vec(
            (prop::collection::vec((0..4usize, 0..2u8), 1..6), prop::option::of(0..3u8), 0..4u32, 0..2u8),
            1..12,
        ),
    ) {
        let body = |(messages, _, _, seed): &(Vec<(usize, u8)>, _, _, u8)| {
            let roles = ["system", "user", "assistant", "tool"];
            let message = |&(role, text): &(usize, u8)| json!({"role": roles[role], "content": text.to_string()});
            json!({"messages": Vec::from_iter(messages.iter().map(message)), "seed": seed})
        };
        let line = |own: &(_, Option<u8>, u32, _)| {
            json!({"request": body(own), "session_id": own.1, "timestamp": own.2, "latency_ms": 1500})
        };
        let mut sent = Vec::new();
        for stream in load(requests.iter().map(line).collect()).conversations.iter().flat_map(Conversation::streams) {
            let mut groups = Vec::new();
            let mut seed = &Value::Null;
            for turn in &stream.turns {
                let logged = turn.logged_prompt.as_ref().unwrap();
                groups.truncate(logged.kept);
                groups.extend_from_slice(&logged.added);
                seed = turn.new_fields().map_or(seed, |fields| &fields["seed"]);
                sent.push(json!({"messages": groups.concat(), "seed": seed}).to_string());
            }
        }
        let mut expected = Vec::from_iter(requests.iter().map(|own| body(own).to_string()));
        sent.sort();
        expected.sort();
        prop_assert_eq!(sent, expected);
    }

    #[test]
    fn a_table_gives_back_the_cells_that_were_written(
        prompts in prop::collection::vec("[a,;\"\t\n é]{0,5}a", 1..5),
        delimiter in prop::sample::select(&b",;\t"[..]),
        terminator in prop::sample::select(&[csv::Terminator::CRLF, csv::Terminator::Any(b'\n')][..]),
    ) {
        let mut table = csv::WriterBuilder::new().delimiter(delimiter).terminator(terminator).from_writer(Vec::new());
        table.write_record(["prompt", "label"]).unwrap();
        for prompt in &prompts {
            table.write_record([prompt, "x"]).unwrap();
        }
        let dataset = read_with(reader(None, true), table.into_inner().unwrap()).unwrap();
        prop_assert_eq!(Vec::from_iter(dataset.conversations.iter().map(|own| own.turns[0].prompt[0].text())), prompts);
    }

    #[test]
    fn a_damaged_file_loads_or_is_a_usage_error(cut in 0..90usize, junk in "[\\[\\]{}\",:\\\\ud8é0]{0,4}") {
        let mut text = json!([part("a_0", &[("human", "question"), ("gpt", "answer")])]).to_string();
        text.insert_str(cut.min(text.len()), &junk);
        match try_load(&text) {
            Ok(dataset) => prop_assert_eq!((dataset.conversations.len(), dataset.format), (1, "sharegpt")),
            Err(error) => prop_assert_eq!(error.exit().code(), 2),
        }
    }
}
