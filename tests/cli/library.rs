//! The library, from a program that can't be started as a worker.

use convbench::{Benchmark, Conversation, Delta, Dialect};

use crate::support::*;

struct Shouting;

impl Dialect for Shouting {
    fn path(&self) -> &'static str {
        "/shout"
    }

    fn request(&self, chat: Value) -> Value {
        json!({"said": Value::from_iter(chat["messages"].as_array().unwrap().iter().map(|message| message["content"].clone()))})
    }

    fn read(&self, data: &str) -> Result<Delta, String> {
        let mut delta = Delta::default();
        match data {
            "no" => return Err("it would not".into()),
            "end" => {
                (delta.finish_reason, delta.input_tokens, delta.output_tokens) =
                    (Some("stop".into()), Some(7), Some(2))
            }
            text => delta.text = text.into(),
        }
        Ok(delta)
    }
}

#[test]
fn a_program_brings_its_conversations_and_dialect_and_sees_every_answer() {
    let bench = Bench::new();
    let mock = Mock::start(|request, wire| {
        match request.body["said"].as_array().unwrap().last().unwrap().as_str().unwrap() {
            "fail" => wire.stream("data: no\n\n"),
            said => {
                wire.stream(format!("data: {}\n\ndata: !\n\ndata: end\n\n", said.to_uppercase()))
            }
        }
    });
    let mut seen = Vec::new();
    let results = Benchmark::new(&mock.url)
        .flags([
            "--no-test-connection",
            "--no-early-stop",
            "-p",
            "2",
            "--slo",
            "success_rate>=1",
            "--api-key",
            "",
        ])
        .flags(["-m".into(), bench.path("model"), "--out-dir".into(), bench.path("run")])
        .conversations([
            Conversation::new("a").system("s").user("one").assistant("x").user("two"),
            Conversation::new("b").user("fail"),
        ])
        .dialect(Shouting)
        .on_request(|request| {
            seen.push(format!(
                "{} {} {}{}",
                request.conversation_id,
                request.record()["turn"],
                request.answer,
                request.error.unwrap_or("")
            ))
        })
        .run()
        .unwrap();
    seen.sort();
    assert_eq!(seen, ["a 1 ONE!", "a 2 TWO!", "b 1 it would not"]);
    assert!(mock.requests().iter().any(|request| request.path == "/shout"
        && request.body == json!({"said": ["s", "one", "ONE!", "two"]})));
    assert_eq!(
        (results.exit_code, &results.summary, results.folder),
        (3, &bench.summary(), bench.path("run"))
    );
    assert_eq!(results.summary["tokens"]["input"], 14);
}

#[test]
fn a_mistake_is_an_error_and_not_an_exit() {
    let mock = Mock::healthy();
    for (flag, problem) in [
        ("--nope", "--nope"),
        ("--help", "--help"),
        ("--launch=true", "command alone"),
        ("-p=1", "-i chat"),
    ] {
        assert_has(
            &Benchmark::new(&mock.url).flags([flag]).run().unwrap_err().to_string(),
            problem,
        );
    }
}
