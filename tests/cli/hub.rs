//! Tokenizers by Hugging Face id, from a mock of the hub.

use crate::support::*;

const SNAPSHOTS: &str = ".cache/huggingface/hub/models--org--name/snapshots";

fn replay_by_id(bench: &Bench, hub: &Mock) {
    let server = Mock::healthy();
    let mut command = bench.command(&format!("-i in.json -m org/name -u {}", server.url));
    command.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", &hub.url).env("HF_TOKEN", "hf_token");
    Running::start(command).wait().expect_code(0);
    let body = &server.requests()[0].body;
    assert_eq!((&body["model"], &body["max_tokens"]), (&json!("org/name"), &json!(3)));
}

fn tokenizer_requests(hub: &Mock) -> Vec<Request> {
    hub.all_requests()
        .into_iter()
        .filter(|request| request.path.ends_with("/tokenizer.json"))
        .collect()
}

#[test]
fn a_download_lands_in_the_hub_cache_and_the_token_stays_with_the_hub() {
    let storage = Mock::handling_all(|_, wire| wire.reply("200 OK", word_tokenizer()));
    let redirect = format!("302 Found\r\nx-repo-commit: abc123\r\nlocation: {}/blob", storage.url);
    let hub = Mock::handling_all(move |_, wire| wire.reply(&redirect, ""));
    let bench = Bench::with_turns(&[1]);
    (0..2).for_each(|_| replay_by_id(&bench, &hub));

    let [request] = &tokenizer_requests(&hub)[..] else {
        panic!("the second run should use the cache")
    };
    assert_eq!(request.path, "/org/name/resolve/main/tokenizer.json");
    assert_eq!(request.headers["authorization"], "Bearer hf_token");
    assert!(!storage.all_requests()[0].headers.contains_key("authorization"));
    assert_eq!(bench.json(&format!("{SNAPSHOTS}/abc123/tokenizer.json")), word_tokenizer());
}

#[test]
fn a_cached_revision_is_completed_and_not_replaced() {
    let hub =
        Mock::handling_all(|_, wire| wire.reply("200 OK\r\nx-repo-commit: new", word_tokenizer()));
    let (bench, main) = (Bench::with_turns(&[1]), SNAPSHOTS.replace("snapshots", "refs/main"));
    bench.write(&main, "old");
    replay_by_id(&bench, &hub);
    assert_eq!(
        (tokenizer_requests(&hub)[0].path.as_str(), bench.read(&main).as_str()),
        ("/org/name/resolve/old/tokenizer.json", "old")
    );
}

#[test]
fn a_mirror_that_names_the_commit_only_for_head_is_cached_under_it() {
    let hub = Mock::handling_all(|request, wire| match request.method.as_str() {
        "HEAD" => wire.reply("200 OK\r\nx-repo-commit: abc123", ""),
        _ => wire.reply("200 OK", word_tokenizer()),
    });
    let bench = Bench::with_turns(&[1]);
    replay_by_id(&bench, &hub);
    assert_eq!(bench.read(&SNAPSHOTS.replace("snapshots", "refs/main")), "abc123");
}

/// A hub that has the tokenizer, and lets `serve_template` answer for `chat_template.jinja`.
fn hub_with(serve_template: impl Fn(&mut Wire) + Send + Sync + 'static) -> Mock {
    Mock::handling_all(move |request, wire| match request.path.rsplit('/').next().unwrap() {
        "tokenizer.json" => wire.reply("200 OK\r\nx-repo-commit: abc123", word_tokenizer()),
        "chat_template.jinja" => serve_template(wire),
        _ => wire.reply("404 Not Found\r\nx-repo-commit: abc123", ""),
    })
}

fn start_by_id(bench: &Bench, hub: &Mock, server: &Mock, flags: &str) -> Running {
    let _ = std::fs::remove_dir_all(bench.path("run"));
    let line = format!("-i in.json -m org/name -u {} --out-dir run {flags}", server.url);
    let mut command = bench.command(&line);
    command.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", &hub.url);
    Running::start(command)
}

#[test]
fn every_model_file_is_fetched_before_the_load_and_only_once() {
    let template = "{% for message in messages %}{{ message.content }} {% endfor %}";
    let hub = hub_with(move |wire| wire.reply("200 OK", template));
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    for _ in 0..2 {
        start_by_id(&bench, &hub, &server, "").wait().expect_code(0);
        assert_eq!(bench.json("run/prefixes.json")["template"], "model");
        assert!(bench.warning("model_file_unavailable").is_none());
    }
    let first_prompt = server.requests()[0].arrived;
    assert!(hub.all_requests().iter().all(|request| request.arrived < first_prompt));
}

#[test]
fn a_fault_of_the_hub_is_told_from_a_file_that_does_not_exist() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    let failing = hub_with(|wire| wire.reply("503 Service Unavailable", ""));
    let cause = "chat_template.jinja: the hub answers 503";
    let refused = start_by_id(&bench, &failing, &server, "--api completions").wait().expect_code(2);
    assert_has(&refused.stderr, cause);
    start_by_id(&bench, &failing, &server, "").wait().expect_code(0);
    assert_has(&bench.warning("model_file_unavailable").unwrap(), cause);

    let portal = hub_with(|wire| wire.reply("200 OK\r\ncontent-type: text/html", "<p>Sign in</p>"));
    start_by_id(&bench, &portal, &server, "").wait().expect_code(0);
    assert_has(&bench.warning("model_file_unavailable").unwrap(), "chat_template.jinja");

    let without_template = hub_with(|wire| wire.reply("404 Not Found", ""));
    start_by_id(&bench, &without_template, &server, "").wait().expect_code(0);
    assert!(bench.warning("model_file_unavailable").is_none());
    assert_eq!(bench.json("run/run.json")["cache"]["template_problem"], "none was found");
}

#[test]
fn a_signal_ends_the_wait_for_a_stalled_hub_with_nothing_sent() {
    let (bench, server, hub) = (Bench::with_turns(&[2]), Mock::healthy(), hub_with(Wire::stall));
    let run = start_by_id(&bench, &hub, &server, "");
    wait_until("the request for the template", || {
        hub.all_requests().iter().any(|request| request.path.ends_with(".jinja"))
    });
    signal(run.id(), nix::sys::signal::Signal::SIGINT);
    run.wait().expect_code(130);
    assert!(server.all_requests().is_empty());
}
