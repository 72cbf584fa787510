//! The simulator and the demo.

use crate::support::*;

/// Conversations that share nothing but the template: 4 tokens for each message and 2 at the end.
fn generated(conversations: usize) -> Bench {
    let bench = Bench::new();
    bench.write(
        "in.json",
        json!({
            "filetype": "generate_conversations", "num_conversations": conversations,
            "prompt_input": {"num_turns": 4, "prefix_num_tokens": 90, "num_tokens": 10},
            "prompt_output": {"num_tokens": 20},
        }),
    );
    bench
}

#[test]
fn a_later_turn_hits_the_prompt_and_answer_before_it() {
    let bench = generated(1);
    for (block, cached) in [(1, 124), (16, 112)] {
        let (_simulator, url) = bench.simulator(&format!("{INSTANT} --block-size {block}"));
        bench.replay(&url, "");
        assert_eq!(
            (bench.column("input_num_tokens"), bench.column("output_num_tokens")),
            (vec![json!(105), json!(141)], vec![json!(20); 2])
        );
        assert_eq!(bench.column("cached_tokens")[1], cached);
    }
}

#[test]
fn a_working_set_beyond_the_cache_misses() {
    let bench = generated(8);
    let later_turns_cached = |open| {
        let (_simulator, url) = bench.simulator(&format!("{INSTANT} --cache-tokens 400"));
        bench.replay(&url, &format!("-k {open} --no-early-stop"));
        let later = bench.records().into_iter().filter(|record| record["turn"] == 2);
        later.map(|record| number(&record["cached_tokens"])).collect::<Vec<_>>()
    };
    assert_eq!((later_turns_cached(2), later_turns_cached(8)), (vec![112.0; 8], vec![0.0; 8]));
}

#[test]
fn prefill_and_slots_take_their_time() {
    let bench = generated(3);
    let (_simulator, url) = bench.simulator(
        "-m model --slots 1 --base-ttft-ms 0 --prefill-us-per-token 1000 --token-gap-ms 2",
    );
    bench.replay(&url, "-p 3 --max-turns 2 --no-early-stop");
    assert!(bench.column("ttft_ms").iter().all(|ttft| number(ttft) >= 105.0));
    assert!(number(&bench.summary()["runtime_sec"]) >= 3.0 * (0.105 + 19.0 * 0.002));
}

#[test]
fn answers_are_the_same_after_a_restart_and_without_streaming() {
    let bench = generated(3);
    for flags in ["-o saved.json -p 3", "-i saved.json --verify-output --no-stream"] {
        let (_simulator, url) = bench.simulator(INSTANT);
        bench.replay(&url, &format!("--no-early-stop {flags}"));
    }
    assert_eq!(
        bench.summary()["verification"],
        json!({"compared": 6, "unchecked": 0, "mismatches": []})
    );
}

#[test]
fn the_server_describes_itself_and_names_the_model() {
    let bench = generated(1);
    let (_simulator, url) =
        bench.simulator(&format!("{INSTANT} --served-model-name tiny --context-length 4096"));
    let ended = bench.convbench(&format!("-i in.json -u {url} --out-dir run")).expect_code(0);
    assert_has(ended.stderr.lines().next().unwrap(), "model tiny (context 4,096 tokens)");
    assert_eq!(bench.summary()["settings"]["served_model_name"], "tiny");
}

#[test]
fn the_demo_needs_nothing_and_says_that_it_is_simulated() {
    let bench = Bench::new();
    let ended = bench.convbench("demo --out-dir run").expect_code(0);
    assert_has(ended.stdout.lines().next().unwrap(), "The server is simulated");
    let summary = bench.summary();
    assert_eq!(
        (&summary["requests"]["failed"], &summary["server"]["simulated"]),
        (&json!(0), &json!(true))
    );
    assert!((0.5..0.9).contains(&number(&summary["cache"]["hit_rate"])));
    assert_has(&ended.stdout, "The rest was evicted.");
    assert_near(&summary["cache"]["capacity_tokens"], 18_000.0, 0.05);
}

#[test]
fn the_shipped_datasets_and_configs_replay() {
    let bench = Bench::new();
    let (_simulator, url) = bench.simulator(INSTANT);
    let shipped = ["datasets", "configs"].map(|folder| {
        std::fs::read_dir(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    });
    let files: Vec<_> = shipped
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "json"))
        .collect();
    assert!(files.len() >= 5);
    for file in files {
        bench.replay(&url, &format!("-i '{}' -n 3 --limit-max-tokens 4", file.display()));
        assert_eq!(bench.summary()["requests"]["ok"], 3, "{}", file.display());
    }
}
