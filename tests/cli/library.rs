//! The library, from a program that can't be started as a worker.

use std::time::Duration;

use convbench::{
    AnswerLength, Benchmark, CancelToken, Conversation, Delta, Dialect, ErrorKind, RunSpec, Runner,
    Source, Status, ThinkTime,
};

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

/// A spec for the bench's input, which takes no key or proxy from the environment.
fn spec(bench: &Bench, url: &str) -> RunSpec {
    let mut spec = RunSpec::new(url, Source::File(bench.path("in.json")));
    spec.input.model = Some(bench.path("model").display().to_string());
    spec.server.api_key = Some(String::new());
    spec.output.out_dir = Some(bench.path("run"));
    spec
}

#[test]
fn a_typed_spec_gives_typed_figures() {
    let (bench, mock) = (Bench::with_turns(&[2; 3]), Mock::healthy());
    let mut spec = spec(&bench, &mock.url);
    spec.load.num_clients = Some(2);
    spec.load.early_stop = false;
    spec.load.think_time = Some(ThinkTime::Fixed(Duration::from_millis(5)).into());
    spec.request.max_tokens = AnswerLength::Fixed(9);
    spec.request.extra_args = Some(json!({"user": "me"}).into());
    spec.checks.slos.push("hit_rate>=50%".parse().unwrap());
    let summary = Runner::new(spec).run().unwrap().summary;

    let body = &mock.requests()[0].body;
    assert_eq!(json!([body["max_tokens"], body["user"]]), json!([9, "me"]));
    assert_eq!((summary.status, summary.requests.ok), (Status::Complete, 6));
    assert_eq!((summary.tokens.input, summary.cache.hit_rate), (Some(240), Some(0.25)));
    assert_eq!((summary.slos[0].value, summary.passed_checks), (Some(0.25), false));
    let saved = bench.summary();
    assert_eq!(summary.ttft_ms.unwrap().p90, saved["windows"][0]["metrics"]["ttft_ms"]["p90"]);
    assert_eq!((summary.json(), &saved["settings"]["think_time"]), (&saved, &json!("0.005s")));
}

#[test]
fn an_error_has_the_kind_of_its_cause() {
    let bench = Bench::with_turns(&[1]);
    let refusing = Mock::handling_all(|_, wire| wire.reply("401 Unauthorized", "{}"));
    type Mistake = fn(&mut RunSpec);
    let cases: [(Mistake, ErrorKind, &str); 7] = [
        (|spec| spec.load.num_clients = Some(0), ErrorKind::Usage, "--num-clients"),
        (|spec| spec.load.arrival_rate = Some(f64::NAN), ErrorKind::Usage, "--arrival-rate"),
        (|spec| spec.load.duration = Some(Duration::MAX), ErrorKind::Usage, "--duration"),
        (|spec| spec.output.warmup_percentages.clear(), ErrorKind::Usage, "--warmup-percentages"),
        (
            |spec| spec.input.source = Some(Source::File("/no.json".into())),
            ErrorKind::Input,
            "no.json",
        ),
        (|spec| spec.input.model = Some("/no-model".into()), ErrorKind::Model, "no-model"),
        (|_| {}, ErrorKind::Server, "401"),
    ];
    for (mistake, kind, words) in cases {
        let mut spec = spec(&bench, &refusing.url);
        mistake(&mut spec);
        let error = Runner::new(spec).run().unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_has(&error.to_string(), words);
    }
}

#[test]
fn a_cancelled_run_returns_what_it_has_measured() {
    let (bench, mock) = (Bench::with_turns(&[2]), Mock::healthy());
    let mut spec = spec(&bench, &mock.url);
    spec.input.repeat = true;
    spec.load.duration = Some(Duration::from_secs(240));
    let token = CancelToken::new();
    let runner = Runner::new(spec).cancel_token(token.clone()).on_request(|_| {
        if !token.is_cancelled() {
            token.cancel();
        }
    });
    let summary = runner.run().unwrap().summary;
    assert_eq!((summary.status, summary.requests.ok), (Status::Interrupted, mock.count() as u64));
    assert!(summary.cache.ideal_hit_rate.is_some());
}

#[test]
fn a_cancel_ends_the_wait_for_a_server() {
    let (bench, token) = (Bench::with_turns(&[2]), CancelToken::new());
    let servers_token = token.clone();
    let starting = Mock::handling_all(move |_, wire| {
        servers_token.cancel();
        wire.reply("503 Service Unavailable", "{}");
    });
    let error = Runner::new(spec(&bench, &starting.url)).cancel_token(token).run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert!(!bench.path("run").exists());
}

#[test]
fn a_slow_callback_holds_up_no_saving_and_misses_no_request() {
    let (bench, mock) = (Bench::with_turns(&[5; 100]), Mock::healthy());
    let mut spec = spec(&bench, &mock.url);
    spec.load.early_stop = false;
    let mut num_seen = 0;
    let runner = Runner::new(spec).on_request(|_| {
        wait_until("the report", || bench.path("run/report.html").exists());
        num_seen += 1;
    });
    assert_eq!(runner.run().unwrap().summary.requests.ok, 500);
    assert_eq!((num_seen, bench.records().len()), (500, 500));
}
