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
    ["slow is worse than a: its median time to first token is 20.0% higher", "+20.0%", "top_k"]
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
fn each_further_run_is_judged_against_the_first() {
    let bench = replayed();
    variant(&bench, "x/run", 0.5, |_| {});
    variant(&bench, "y/run", 1.5, |_| {});
    let ended = bench
        .convbench("compare a x/run y/run --fail-on-regression 10% --out-dir out")
        .expect_code(3);
    assert_has(&ended.stdout, "x/run is better than a. y/run is worse than a.");
    assert_has(&ended.stdout, "y/run has a regression of over 10.0% in median time to first token");
    let result = bench.json("out/summary.json");
    for (comparison, name, change) in
        [(&result, "x/run", -0.5), (&result["further"][0], "y/run", 0.5)]
    {
        assert_eq!(json!([comparison["a"]["name"], comparison["b"]["name"]]), json!(["a", name]));
        assert_near(&json!(1.0 + number(&comparison["metrics"][0]["change"])), 1.0 + change, 1e-9);
    }
}

#[test]
fn a_pass_names_what_it_judged_and_a_trifle_decides_no_verdict() {
    let bench = replayed();
    variant(&bench, "old/point", 1.0, |_| {});
    variant(&bench, "new/point", 1.005, |_| {});
    let ended = bench.convbench("compare old/point new/point --fail-on-regression 5%");
    let text = ended.expect_code(0).stdout;
    assert_has(&text, "over 5.0% in the median time to first token and median time to the whole");
    assert_has(&text, "There is no clear difference of 1% or more between new and old.");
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
        "36 successful requests in a run, and b had 12 failures and up to 24 successful requests in a run. Only the 24",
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
    assert_has(&ended.stdout, "The times leave out 12 failed requests of lossy.");
    assert_has(&ended.stdout, "over 10.0% in success rate");
    bench.convbench("compare lossy a --fail-on-regression 10%").expect_code(0);
}
