//! Chat templates against Python's transformers. Each `expected.json` in `tests/templates` is what
//! `scripts/render_with_transformers.py` prints, as a real-server test checks.

use std::fs;

use crate::support::*;

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/templates");
pub const NAMES: [&str; 3] = ["named", "reasoning", "tools"];
pub const VARIABLES: &str = r#"{"enable_thinking": false, "effort": "low"}"#;

/// With the template's files in `model`, and the conversations in `in.json`.
pub fn bench_with(template: &str) -> Bench {
    let bench = Bench::new();
    for file in fs::read_dir(format!("{FOLDER}/{template}")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), bench.path("model").join(file.file_name())).unwrap();
    }
    fs::copy(format!("{FOLDER}/conversations.json"), bench.path("in.json")).unwrap();
    bench
}

pub fn prompts_sent(bench: &Bench, flags: &str) -> Value {
    let mock = Mock::healthy();
    let variables = format!(r#"--extra-args '{{"chat_template_kwargs": {VARIABLES}}}'"#);
    // A template may leave out the text by which the mock knows a probe.
    let fixed = "--api completions --history dataset --keep-reasoning --no-test-connection";
    bench.replay(&mock.url, &format!("{fixed} {variables} {flags}"));
    mock.requests().iter().map(|request| request.body["prompt"].clone()).collect()
}

#[test]
fn templates_render_as_in_transformers() {
    for name in NAMES {
        let bench = bench_with(name);
        assert_eq!(prompts_sent(&bench, ""), bench.json("model/expected.json"), "{name}");
    }
}

#[test]
fn a_template_is_found_in_each_of_the_files_that_models_keep_one_in() {
    let bench = Bench::new();
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    bench.write(
        "in.json",
        json!([{"messages": [{"role": "user", "content": "q"}], "tools": tools, "reasoning_effort": "none"}]),
    );
    let prompt = || {
        let mock = Mock::healthy();
        bench.replay(&mock.url, "--api completions");
        // These templates leave the messages out, so the probe looks like a request too.
        mock.requests().pop().unwrap().body["prompt"].take()
    };
    bench.write("model/special_tokens_map.json", json!({"eos_token": {"content": "</s>"}}));
    bench.write(
        "model/chat_template.json",
        json!({"chat_template": "{{ eos_token }} {{ reasoning_effort }} {{ enable_thinking }}"}),
    );
    assert_eq!(prompt(), "</s> none False");

    bench.write("model/chat_template.jinja", "plain");
    bench.write("model/additional_chat_templates/tool_use.jinja", "with tools");
    assert_eq!(prompt(), "with tools");
}
