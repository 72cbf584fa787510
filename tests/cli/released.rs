//! What version 0.1.0 offered keeps working. The files in `tests/released` were made by that
//! version, and may be added to but never changed.

use std::collections::BTreeSet;
use std::path::Path;

use crate::support::*;

/// The example program of that version must build as it is.
#[allow(dead_code)]
mod example {
    include!("../released/own_benchmark.rs");
}

/// Each line is a command, and then its flags with the short names first.
const FLAGS: &str = include_str!("../released/flags.txt");
const SUMMARY_FIELDS: &str = include_str!("../released/summary-fields.txt");
const RECORD_FIELDS: &str = include_str!("../released/record-fields.txt");

#[test]
fn every_released_flag_is_still_offered() {
    let bench = Bench::new();
    for line in FLAGS.lines() {
        let (command, flags) = line.split_once(": ").unwrap();
        let help = bench.convbench(&format!("{command} --help")).expect_code(0).stdout;
        let offered: BTreeSet<String> = help
            .lines()
            .map(str::trim_start)
            .filter(|line| line.starts_with('-'))
            .map(|line| line.replace(", --", "/--").split(' ').next().unwrap().to_owned())
            .collect();
        for flag in flags.split(' ') {
            assert!(offered.contains(flag), "{command} has lost {flag}");
        }
    }
}

/// Adds paths such as `windows[].metrics.ttft_ms.p50`.
fn add_field_paths(path: &str, value: &Value, paths: &mut BTreeSet<String>) {
    paths.insert(path.trim_start_matches('.').to_owned());
    if let Value::Object(fields) = value {
        for (name, field) in fields {
            add_field_paths(&format!("{path}.{name}"), field, paths);
        }
    }
    for item in value.as_array().into_iter().flatten() {
        add_field_paths(&format!("{path}[]"), item, paths);
    }
}

#[test]
fn every_released_field_is_still_written() {
    let bench = Bench::with_chats(12, 100);
    let server = "--cache-tokens 600 --offload-tokens 50k --replicas 2";
    let (_simulator, url) = bench.simulator(&format!("{INSTANT} {server} --token-gap-ms 2"));
    bench.replay(
        &url,
        "-k 12 --no-early-stop --warmup-step --history dataset --conversation-sampling random \
         --send-conversation-id --replica-header X-Replica --reset-cache --slo 'success_rate>=1' -v",
    );
    for (value, released) in
        [(bench.summary(), SUMMARY_FIELDS), (bench.records().remove(0), RECORD_FIELDS)]
    {
        let mut written = BTreeSet::new();
        add_field_paths("", &value, &mut written);
        let lost: Vec<&str> = released.lines().filter(|path| !written.contains(*path)).collect();
        assert!(lost.is_empty(), "{lost:?}");
    }
}

/// Resuming compares a hash of each setting, so this also shows that they are spelled as they were.
#[test]
fn a_released_sweep_is_resumed_and_reported_on() {
    let bench = Bench::new();
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/sweep");
    let mut copy = bench.shell("cp -r \"$RECORDED\"/. .");
    copy.env("RECORDED", recorded);
    Running::start(copy).wait().expect_code(0);

    let resumed = bench.convbench(bench.read("arguments.txt").trim()).expect_code(0);
    assert_has(&resumed.stderr, "num-clients=1: done before");
    bench.convbench("report sweep/num-clients=1").expect_code(0);
    // What a model concludes of the cache gets better with the model, and is left out.
    let mut released = bench.json("summary.json");
    let unmodelled = ["hit_rate", "ideal_hit_rate", "by_turn", "counters"];
    released["cache"]
        .as_object_mut()
        .unwrap()
        .retain(|name, _| unmodelled.contains(&name.as_str()));
    assert_holds_all(&bench.json("sweep/num-clients=1/summary.json"), &released, "");
}

/// A later release may add fields, but changes none.
#[track_caller]
fn assert_holds_all(written: &Value, released: &Value, path: &str) {
    if let (Some(items), Some(released_items)) = (written.as_array(), released.as_array()) {
        assert_eq!(items.len(), released_items.len(), "{path}");
        for (item, released_item) in items.iter().zip(released_items) {
            assert_holds_all(item, released_item, &format!("{path}[]"));
        }
        return;
    }
    let Some(fields) = released.as_object() else {
        return assert_eq!(written, released, "{path}");
    };
    for (name, value) in fields {
        assert_holds_all(&written[name], value, &format!("{path}.{name}"));
    }
}
