//! `convbench determinism`

use std::collections::HashSet;
use std::sync::Mutex;

use crate::support::*;

fn finding(bench: &Bench, url: &str, flags: &str, code: i32) -> Value {
    let ended = bench
        .convbench(&format!("determinism -i in.json -m model -u {url} --json {flags}"))
        .expect_code(code);
    serde_json::from_str(&ended.stdout).unwrap()
}

/// Has a cache that `cache_prompt` turns off. `answer` gets the request's number and whether it hit.
fn caching(answer: impl Fn(usize, bool) -> String + Send + Sync + 'static) -> Mock {
    let seen = Mutex::new(HashSet::new());
    Mock::start(move |request, wire| {
        let hits = !seen.lock().unwrap().insert(request.contents().concat())
            && request.body["cache_prompt"] != false;
        let usage = json!({"prompt_tokens": 40, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": if hits { 39 } else { 0 }}});
        wire.stream(
            token(&answer(request.number, hits))
                + FINISH
                + &event(json!({"choices": [], "usage": usage}))
                + DONE,
        );
    })
}

#[test]
fn a_sound_simulator_passes_and_a_corrupt_tier_is_caught() {
    let bench = Bench::with_chats(2, 100);
    let cases = [("", 0, [0, 0]), ("--corrupt gpu", 3, [6, 0]), ("--corrupt offload", 3, [0, 6])];
    for (corrupt, code, differing) in cases {
        let (_simulator, url) = bench
            .simulator(&format!("{INSTANT} --cache-tokens 3000 --offload-tokens 50k {corrupt}"));
        let found = finding(&bench, &url, "-n 6 --evict", code);
        assert_eq!(
            ["warm", "reloaded"].map(|pass| found[pass]["differing"].clone()),
            differing,
            "{corrupt}"
        );
        assert_eq!(
            json!([
                found["cold_method"],
                found["cold"]["differing"],
                found["reloaded"]["compared"]
            ]),
            json!(["cache_salt", 0, 6])
        );
        assert_eq!(
            found["conclusion"],
            if code == 0 { "deterministic" } else { "cache_changes_answers" }
        );
    }
}

#[test]
fn without_a_salt_it_resets_and_says_where_answers_part() {
    let bench = Bench::with_chats(2, 100);
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} --corrupt gpu"));
    let flags = r#"-n 1 --extra-args '{"cache_salt": null}' -p 2 --out-dir out"#;
    let ended = bench
        .convbench(&format!("determinism -i in.json -m model -u {url} {flags}"))
        .expect_code(3);
    ["The cache changes answers.", "a reset", "CONV_ID_0 turn 1, after 13 characters"]
        .iter()
        .for_each(|part| assert_has(&ended.stdout, part));
    assert_has(&ended.stderr, "no effect on this command: --num-clients");
    assert_eq!(bench.json("out/determinism.json")["warm"]["repeated"], 1);
}

#[test]
fn a_pass_that_never_met_its_tier_proves_nothing() {
    let bench = Bench::with_chats(1, 100);
    let unsplit = r#"--extra-args '{"return_cached_tokens_details": null, "cache_salt": null}'"#;
    let cases = [("--cache-tokens 2000", ""), ("--offload-tokens 9M", "100")];
    for (simulator, evict) in cases.into_iter().flat_map(|(simulator, evict)| {
        ["", unsplit].map(|flags| (simulator, format!("{evict} {flags}")))
    }) {
        let (_simulator, url) = bench.simulator(&format!("{INSTANT} {simulator}"));
        assert_eq!(
            finding(&bench, &url, &format!("--evict {evict}"), 0)["conclusion"],
            "inconclusive"
        );
    }
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} --cache-tokens 0"));
    assert_has(
        &bench.convbench(&format!("determinism -i in.json -u {url}")).expect_code(1).stderr,
        "reports no cached tokens",
    );
}

#[test]
fn noise_is_told_from_a_cache_that_changes_answers() {
    let bench = Bench::with_turns(&[4; 6]);
    type Answer = fn(usize, bool) -> String;
    let cases: [(Answer, &str, i32); 4] = [
        (|number, _| number.to_string(), "noisy", 0),
        (|number, _| (number % 7 == 0).to_string(), "noisy", 0),
        (|number, hits| format!("{hits} {}", number % 13 == 0), "cache_changes_answers", 3),
        (|number, hits| (hits && (20..23).contains(&number)).to_string(), "inconclusive", 0),
    ];
    for (answer, conclusion, code) in cases {
        let found = finding(&bench, &caching(answer).url, "", code);
        assert_eq!(
            json!([found["conclusion"], found["cold_method"], found["prompts"]]),
            json!([conclusion, "cache_prompt", 24])
        );
    }
}

#[test]
fn a_check_that_proves_nothing_can_be_made_to_fail() {
    let bench = Bench::with_chats(1, 100);
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} --cache-tokens 2000"));
    let found = finding(&bench, &url, "--fail-on-inconclusive --evict", 3);
    assert_eq!(found["conclusion"], "inconclusive");
    let found = finding(&bench, &url, "--fail-on-inconclusive", 0);
    assert_eq!(found["conclusion"], "deterministic");
}

#[test]
fn replicas_are_refused_in_favour_of_one_server() {
    let bench = Bench::with_turns(&[2]);
    let first = Mock::healthy();
    let second = Mock::healthy();
    let replicas = format!("--replica-url {} --replica-url {}", first.url, second.url);
    for url in [String::new(), format!("-u {}", first.url)] {
        let ended = bench.convbench(&format!("determinism -i in.json -m model {url} {replicas}"));
        assert_has(&ended.expect_code(2).stderr, "one replica at a time with --url");
    }
    assert!(first.all_requests().is_empty() && second.all_requests().is_empty());
}
