//! `convbench compare`, on runs whose times are set afterwards.

use crate::support::*;

/// Copies the run, with each TTFT `factor` times a value that follows its request.
fn variant(bench: &Bench, folder: &str, factor: f64, change: impl Fn(&mut Value)) {
    let mut records = bench.records();
    for (index, record) in records.iter_mut().enumerate() {
        record["ttft_ms"] = json!(factor * (100 + index * 7 % 31) as f64);
        change(record);
    }
    let mut info = bench.json("run/run.json");
    info["settings"]["top_k"] = json!(folder.len());
    bench.write(&format!("{folder}/run.json"), info);
    bench.write(
        &format!("{folder}/requests.jsonl"),
        String::from_iter(records.iter().rev().map(|record| format!("{record}\n"))),
    );
}

fn replayed() -> Bench {
    let bench = Bench::with_turns(&[3; 12]);
    bench.replay(&Mock::healthy().url, "");
    variant(&bench, "a", 1.0, |_| {});
    bench
}

#[test]
fn a_regression_fails_only_if_it_is_clear_and_over_the_limit() {
    let bench = replayed();
    variant(&bench, "slow", 1.2, |_| {});
    let ended = bench.convbench("compare a slow --fail-on-regression 10%").expect_code(3);
    ["B is worse in ttft_ms.p50", "+20.0%", "top_k"]
        .iter()
        .for_each(|part| assert_has(&ended.stdout, part));
    assert_has(&ended.stderr, "One pair of runs can't show");
    for flags in [
        "a slow --fail-on-regression 25%",
        "slow a --fail-on-regression 1%",
        "a slow --fail-on-regression 1% --metric latency_ms",
        "a a --fail-on-regression 0",
    ] {
        bench.convbench(&format!("compare {flags}")).expect_code(0);
    }
    assert_has(
        &bench
            .convbench("compare a a --fail-on-regression 1% --metric ttft_ms.p99")
            .expect_code(3)
            .stdout,
        "no interval",
    );

    let result: Value =
        serde_json::from_str(&bench.convbench("compare slow a --json").stdout).unwrap();
    assert_eq!(
        json!([
            result["pairs"],
            result["conversations"],
            result["metrics"][0]["verdict"],
            result["settings_that_differ"]
        ]),
        json!([36, 12, "better", [{"setting": "top_k", "a": 4, "b": 1}]])
    );
}

#[test]
fn repeats_widen_the_interval_by_what_runs_vary() {
    let bench = replayed();
    [("old/1", 1.0), ("old/2", 1.3), ("new/1", 1.2), ("new/2", 1.4)]
        .into_iter()
        .for_each(|(folder, factor)| variant(&bench, folder, factor, |_| {}));
    bench.convbench("compare old/1 new/1 --fail-on-regression 5%").expect_code(3);
    let ended = bench.convbench("compare old new --fail-on-regression 5%").expect_code(0);
    assert!(ended.stdout.contains("no clear difference") && !ended.stderr.contains("single_runs"));
}

#[test]
fn requests_without_a_partner_are_left_out_and_said_to_be() {
    let bench = replayed();
    variant(&bench, "b", 1.0, |record| {
        record["outcome"] = json!(if record["turn"] == 3 { "timeout" } else { "ok" })
    });
    assert_has(
        &bench.convbench("compare a b").expect_code(0).stderr,
        "36 successful requests in a run, and 24 are",
    );
    variant(&bench, "c", 1.0, |record| record["conversation_id"] = json!("other"));
    assert_has(&bench.convbench("compare a c").expect_code(2).stderr, "same input");
    assert_has(&bench.convbench("compare a model").expect_code(2).stderr, "not a run folder");
}

#[test]
fn a_side_cannot_pass_by_losing_requests() {
    let bench = replayed();
    variant(&bench, "lossy", 1.0, |record| {
        if record["turn"] == 3 {
            record["outcome"] = json!("timeout");
        }
    });
    let ended = bench.convbench("compare a lossy --fail-on-regression 10%").expect_code(3);
    assert_has(&ended.stdout, "0 failed requests of A, and 12 of B");
    assert_has(&ended.stdout, "over 10.0% in success_rate");
    bench.convbench("compare lossy a --fail-on-regression 10%").expect_code(0);
}
