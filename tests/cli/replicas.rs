//! `--replica-url` and `--route`.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;

/// Starts a simulator with a cache of each size, and gives the flags that name them.
pub fn replicas(bench: &Bench, sizes: &[&str]) -> (Vec<Running>, Vec<String>, String) {
    let start = |size| bench.simulator(&format!("{INSTANT} --cache-tokens {size}"));
    let (simulators, urls): (Vec<Running>, Vec<String>) = sizes.iter().map(start).unzip();
    let flags = Vec::from_iter(urls.iter().map(|url| format!("--replica-url {url}")));
    (simulators, urls, flags.join(" "))
}

fn replicas_by_conversation(bench: &Bench) -> BTreeMap<String, BTreeSet<String>> {
    let mut replicas = BTreeMap::<String, BTreeSet<String>>::new();
    for record in bench.records() {
        let own = replicas.entry(record["conversation_id"].to_string()).or_default();
        own.insert(record["replica"].as_str().unwrap().to_owned());
    }
    replicas
}

#[test]
fn each_route_spreads_the_load_and_the_audit_follows_it_exactly() {
    let bench = Bench::with_chats(24, 200);
    let (_simulators, urls, flags) = replicas(&bench, &["1M", "1M", "1M"]);
    for route in ["sticky", "round_robin", "random", "least_loaded"] {
        let load = "-p 2 -k 4 --workers 2 --no-early-stop --reset-cache";
        bench.replay(&urls[0], &format!("{flags} --route {route} {load}"));
        let cache = &bench.summary()["cache"];
        let rows = cache["routing"]["replicas"].as_array().unwrap();
        let requests = Vec::from_iter(rows.iter().map(|row| number(&row["requests"])));
        if matches!(route, "sticky" | "round_robin") {
            assert_eq!(requests, [32.0; 3], "{route}");
        }
        assert!(requests.len() == 3 && requests.iter().all(|&count| count > 16.0), "{route}");
        assert!(rows.iter().all(|row| row["explained_share"] == 1.0), "{route}: {rows:?}");
        assert_eq!(cache["counters"]["agrees_with_usage"], true, "{route}");

        let stays = replicas_by_conversation(&bench).values().all(|own| own.len() == 1);
        assert_eq!(stays, route == "sticky", "{route}");
        assert_eq!(bench.warning("cache_warm"), None, "{route}");
    }
}

#[test]
fn replicas_of_different_sizes_each_get_their_own() {
    let bench = Bench::with_chats(300, 200);
    let (_simulators, urls, flags) = replicas(&bench, &["4000", "8000"]);
    let line = format!("-i in.json -m ./model {flags} -k 50 --conversation-sampling random");
    let ended = bench.convbench(&format!("{line} --out-dir run")).expect_code(0);
    assert_has(&ended.stdout, "differ in size");
    let cache = &bench.summary()["cache"];
    assert_eq!([&cache["capacity_tokens"], &cache["verdicts"]["unknown"]], [&Value::Null; 2]);
    for (url, size) in urls.iter().zip([4000.0, 8000.0]) {
        let rows = cache["routing"]["replicas"].as_array().unwrap();
        let row = rows.iter().find(|row| row["name"] == **url).unwrap();
        assert_near(&row["capacity_tokens"], size, 0.03);
    }
}

#[test]
fn a_replica_that_is_down_or_named_amiss_is_found_before_the_load() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    let run = |flags: &str| bench.convbench(&format!("-i in.json -m ./model {flags}"));
    let down = format!("127.0.0.1:{}", free_port());
    let both = format!("--replica-url {} --replica-url http://me:sk-planted@{down}", server.url);
    let ended = run(&format!("{both} --ready-timeout 0")).expect_code(1);
    assert_has(&ended.stderr, &format!("--replica-url http://***@{down}"));
    assert!(!ended.stderr.contains("sk-planted"));

    for (flags, message) in [
        ("--route random", "needs --replica-url"),
        (&format!("--replica-url {down} --replica-url {down}/v1"), "twice"),
        (&format!("--replica-url {down} -u {}", server.url), "takes the place of --url"),
    ] {
        assert_has(&run(flags).expect_code(2).stderr, message);
    }
}

#[test]
fn a_sweep_varies_the_route_and_compare_accounts_for_all_of_its_repeats() {
    let bench = Bench::with_chats(12, 200);
    let (_simulators, _, flags) = replicas(&bench, &["1M", "1M"]);
    let load = "-p 2 -k 5 --no-early-stop --vary route=sticky,random --repeats 2";
    bench
        .convbench(&format!("sweep -i in.json -m model {flags} {load} --out-dir s"))
        .expect_code(0);
    let compared = bench.convbench("compare s/route=sticky s/route=random --out-dir c");
    assert_has(&compared.expect_code(0).stdout, "turns that stayed on their replica");

    let summary = bench.json("c/summary.json");
    assert_eq!(summary["a"]["cache"]["stickiness"], 1.0);
    let input_of = |repeat| {
        let run = bench.json(&format!("s/route=random/repeat-{repeat}/summary.json"));
        number(&run["cache"]["token_account"]["input"])
    };
    assert_eq!(number(&summary["b"]["cache"]["token_account"]["input"]), input_of(1) + input_of(2));
}
