use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::base::conversation::Role;
use crate::base::seed::property_config;

fn try_load(text: &str) -> Result<Dataset> {
    match parse(text, Path::new("."), usize::MAX)? {
        Input::Dataset(dataset) => Ok(dataset),
        Input::Generator(_) => panic!("not a dataset"),
    }
}

fn load(records: Value) -> Dataset {
    try_load(&records.to_string()).unwrap()
}

/// Each conversation as `id: text|text|...`.
fn outline(dataset: &Dataset) -> Vec<String> {
    let texts = |conversation: &Conversation| {
        conversation.messages().map(|m| m.text().into_owned()).collect::<Vec<_>>()
    };
    dataset.conversations.iter().map(|c| format!("{}: {}", c.id, texts(c).join("|"))).collect()
}

fn part(id: impl Into<Value>, said: &[(&str, &str)]) -> Value {
    let entries: Vec<Value> =
        said.iter().map(|(from, value)| json!({"from": from, "value": value})).collect();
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
        "merged 1 message into the one before, from the same side",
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
    saved.into_iter().for_each(|bytes| assert_eq!(encoding::decode(bytes).unwrap(), text));
    assert_eq!(
        encoding::decode(b"[\n\"\xe9\"]".into()).unwrap_err().message,
        "line 2 is not UTF-8 text"
    );
}

proptest! {
    #![proptest_config(property_config())]

    #[test]
    fn mended_sharegpt_alternates_and_survives_being_saved(
        said in prop::collection::vec((prop::sample::select(&["human", "gpt"][..]), "[ a-cé\"\\\\]{0,3}"), 0..12),
    ) {
        let said: Vec<(&str, &str)> = said.iter().map(|(from, text)| (*from, text.as_str())).collect();
        let dataset = load(json!([part("x", &said), part("y", &[("human", "q")])]));
        for turn in dataset.conversations.iter().flat_map(|conversation| &conversation.turns) {
            prop_assert_eq!(turn.prompt.iter().map(|message| message.role).collect::<Vec<_>>(), [Role::User]);
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        write_conversations(file.path(), &dataset.conversations).unwrap();
        let saved = std::fs::read_to_string(file.path()).unwrap();
        prop_assert_eq!(try_load(&saved).unwrap().conversations, dataset.conversations);
    }

    #[test]
    fn a_damaged_file_loads_or_is_a_usage_error(cut in 0..90usize, junk in "[\\[\\]{}\",:\\\\ud8é0]{0,4}") {
        let mut text = json!([part("a_0", &[("human", "question"), ("gpt", "answer")])]).to_string();
        text.insert_str(cut.min(text.len()), &junk);
        match try_load(&text) {
            Ok(dataset) => prop_assert_eq!(dataset.conversations.len(), 1),
            Err(error) => prop_assert_eq!(error.exit.code(), 2),
        }
    }
}
