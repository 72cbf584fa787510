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
