//! Real servers with a real model. `scripts/real-server-tests.sh` installs both and runs these.

use std::process::Command;

use crate::real_engines::WRONG_TEMPLATE;
use crate::support::*;
use crate::templates;

/// Its cache holds four conversations.
fn llama_cpp() -> (Running, String) {
    let port = free_port();
    let mut command = Command::new(installed("llama.cpp/bin/llama-server"));
    command.args(["-m", &installed("smol.gguf"), "--port", &port.to_string()]);
    command.args(
        "--alias smol --host 127.0.0.1 -np 4 -c 8192 --cache-ram 0 --slot-prompt-similarity 0.5 --metrics"
            .split(' '),
    );
    command.arg("--slot-save-path").arg(std::env::temp_dir());
    let server = Running::start(command);
    wait_until("llama.cpp to load", || server.stderr().contains("all slots are idle"));
    (server, format!("http://127.0.0.1:{port}"))
}

fn smol() -> String {
    format!("-m '{}' --served-model-name smol --no-early-stop", installed("model"))
}

fn sharegpt_sample() -> Bench {
    let bench = Bench::new();
    bench.write("in.json", include_str!("../../datasets/sharegpt-sample.json"));
    bench
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_saved_run_verifies_on_a_restarted_llama_cpp_until_it_is_edited() {
    let bench = sharegpt_sample();
    let on_fresh_server = |flags: &str| {
        let (_server, url) = llama_cpp();
        bench.start(&url, &format!("{} {flags}", smol())).wait()
    };
    let first = on_fresh_server("-o saved.json").expect_code(0);
    assert_has(&first.stderr, "model smol (context 2,048 tokens)");
    bench.assert_is_untroubled("the first run");
    on_fresh_server("-i saved.json --verify-output").expect_code(0);

    let mut saved = bench.json("saved.json");
    let answer = &mut saved[1]["messages"][1]["content"];
    *answer = format!("Edited. {}", answer.as_str().unwrap()).into();
    bench.write("saved.json", &saved);
    on_fresh_server("-i saved.json --verify-output").expect_code(3);
    assert_eq!(bench.summary()["verification"]["mismatches"][0]["conversation_id"], saved[1]["id"]);
}

#[test]
#[ignore = "needs llama.cpp"]
fn generated_sizes_are_exact_on_llama_cpp_and_later_turns_hit() {
    let bench = short_chats(4);
    let (_server, url) = llama_cpp();
    bench.replay(&url, &format!("{} -p 2 -k 4", smol()));
    assert_eq!(bench.column("outcome"), ["ok"; 12]);
    bench.assert_is_untroubled("generated chats");
    for record in bench.records() {
        let [input, content, cached] =
            ["input_num_tokens", "input_num_content_tokens", "cached_tokens"]
                .map(|name| number(&record[name]));
        match record["turn"].as_u64() {
            // SmolLM2's template, with its default system prompt.
            Some(1) => assert_eq!(input - content, 30.0, "{record}"),
            _ => assert!(cached > 120.0, "{record}"),
        }
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn llama_cpp_sees_the_same_prompts_through_each_of_its_apis() {
    let (bench, (_server, url)) = (sharegpt_sample(), llama_cpp());
    let input_tokens = |flags: &str| {
        bench.replay(
            &url,
            &format!("{} --history dataset --limit-max-tokens 6 --api {flags}", smol()),
        );
        assert_eq!(bench.column("outcome"), ["ok"; 9], "{flags}");
        bench.assert_is_untroubled(flags);
        let later_turns = bench.records().into_iter().filter(|record| record["turn"] != 1);
        later_turns.for_each(|record| {
            assert!(number(&record["cached_tokens"]) > 30.0, "{flags}: {record}")
        });
        bench.column("input_num_tokens")
    };
    // The server renders the template for chat, and convbench does for completions.
    let chat = input_tokens("chat");
    for flags in ["completions", "anthropic", "completions --no-stream", "anthropic --no-stream"] {
        assert_eq!(input_tokens(flags), chat, "{flags}");
    }
}

#[test]
#[ignore = "needs real tokenizers"]
fn generated_and_traced_sizes_are_exact_with_unlike_tokenizers() {
    let bench = Bench::new();
    bench.write("book.txt", include_str!("../../README.md").to_owned() + "Ünïcode, 日本語 and 😀.");
    let config = |text_files: &[&str]| {
        json!({
            "filetype": "generate_conversations", "num_conversations": 30, "text_files": text_files,
            "prompt_input": {"num_turns": 2, "common_prefix_num_tokens": 100, "shared_documents": {"count": 3, "num_tokens": 200}, "prefix_num_tokens": 30, "num_tokens": 3},
            "prompt_output": {"num_tokens": 17},
        })
    };
    bench.write("words.json", config(&[]));
    bench.write("book.json", config(&["book.txt"]));
    bench.write("trace.json", json!({"input_length": 333, "output_length": 17, "hash_ids": [1]}));
    for (model, input) in ["model", "gpt2", "t5-small"]
        .iter()
        .flat_map(|model| ["words", "book", "trace"].map(|input| (installed(model), input)))
    {
        let convert = |flags: &str| {
            bench
                .convbench(&format!("convert {input}.json out.json -m '{model}' {flags}"))
                .expect_code(0);
            bench.read("out.json")
        };
        assert!(convert("--seed 1") != convert("") && convert("") == convert(""));
        let profile: Value = serde_json::from_str(
            &bench.convbench(&format!("inspect -i out.json -m '{model}' --json")).stdout,
        )
        .unwrap();
        let sizes = ["question_size", "answer_size"]
            .map(|name| ["min", "max"].map(|end| number(&profile["metrics"][name][end])));
        assert_eq!(sizes, [[333.0; 2], [17.0; 2]], "{input} with {model}");
    }
}

#[test]
#[ignore = "needs Ollama"]
fn ollama_runs_with_an_unknown_hit_rate() {
    let (bench, address) = (sharegpt_sample(), format!("127.0.0.1:{}", free_port()));
    let settings =
        format!("export OLLAMA_HOST={address} OLLAMA_MODELS=$PWD/store OLLAMA_NO_CLOUD=1");
    let ollama = installed("ollama/bin/ollama");
    bench.write("Modelfile", format!("FROM {}", installed("smol.gguf")));
    // Until the model is made, a request for it would be refused, so that comes first.
    let store = format!(
        "{settings}; '{ollama}' serve & until '{ollama}' list; do sleep 0.2; done; '{ollama}' create smol -f Modelfile; made=$?; kill $!; wait; exit $made"
    );
    Running::start(bench.shell(&store)).wait().expect_code(0);

    bench.write("serve.sh", format!("{settings}; exec '{ollama}' serve"));
    bench.replay(&address, &format!("{} --limit-max-tokens 6 --launch 'sh serve.sh'", smol()));
    assert_eq!(
        (bench.column("outcome"), bench.column("token_source")),
        (vec![json!("ok"); 9], vec![json!("server"); 9])
    );
    let summary = bench.summary();
    assert_eq!(
        (&summary["server"]["engine"], &summary["cache"]["hit_rate"]),
        (&json!("ollama"), &json!(null))
    );
    assert!(bench.warning("cache_unreported").is_some());
    bench.assert_is_untroubled("Ollama");
}

fn short_chats(conversations: usize) -> Bench {
    let bench = Bench::new();
    bench.write("in.json", json!({
        "filetype": "generate_conversations", "num_conversations": conversations,
        "prompt_input": {"num_turns": 6, "prefix_num_tokens": {"distribution": "uniform", "min": 100, "max": 200}, "num_tokens": 20},
        "prompt_output": {"num_tokens": 12},
    }));
    bench
}

#[test]
#[ignore = "needs llama.cpp"]
fn on_llama_cpp_the_ideal_is_met_with_a_slot_for_each_conversation_and_evicted_with_one_more() {
    let (_server, url) = llama_cpp();
    for (open, verdict) in [(4, "hit"), (5, "evicted")] {
        let bench = short_chats(open);
        bench.replay(&url, &format!("{} -k {open} --reset-cache", smol()));
        for record in bench.records().iter().filter(|record| record["turn"] != 1) {
            assert_eq!(record["cache_verdict"], verdict, "{record}");
            assert_eq!(
                record["cached_tokens"] == record["ideal_cached_tokens"],
                open == 4,
                "{record}"
            );
        }
        let cache = &bench.summary()["cache"];
        assert_eq!(
            json!([cache["audit"]["approximate"], cache["counters"]["agrees_with_usage"]]),
            json!([false, true])
        );
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn llama_cpp_is_audited_exactly_with_a_wrong_template() {
    let (bench, (_server, url)) = (Bench::with_model("model"), llama_cpp());
    bench.write("in.json", short_chats(2).json("in.json"));
    let flags = format!("{} --history dataset --reset-cache", smol());
    bench.replay(&url, &flags);
    let ideal = bench.column("ideal_cached_tokens");

    bench.write("model/chat_template.jinja", WRONG_TEMPLATE);
    bench.replay(&url, "--served-model-name smol --no-early-stop --history dataset --reset-cache");
    let audit = &bench.summary()["cache"]["audit"];
    assert_eq!(json!([audit["template"], audit["approximate"]]), json!(["server", false]));
    assert_eq!(bench.column("ideal_cached_tokens"), ideal);
    // A first turn gets an empty slot, where it cannot hit the opening that all prompts share.
    for record in bench.records().iter().filter(|record| record["turn"] != 1) {
        assert_eq!(record["cached_tokens"], record["ideal_cached_tokens"], "{record}");
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn llama_cpp_can_be_made_cold_and_then_answers_alike() {
    let (bench, (_server, url)) = (sharegpt_sample(), llama_cpp());
    let ended = bench.convbench(&format!(
        "determinism -i in.json -u {url} {} -n 4 --limit-max-tokens 16 --json",
        smol()
    ));
    let found: Value = serde_json::from_str(&ended.stdout).expect(&ended.stderr);
    assert_eq!(
        json!([found["cold_method"], found["cold"]["differing"], found["warm"]["compared"]]),
        json!(["cache_prompt", 0, 4])
    );
}

#[test]
#[ignore = "needs transformers"]
fn transformers_renders_the_same_prompts() {
    let by_transformers = |bench: &Bench, model: &str| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/render_with_transformers.py");
        let line = format!(
            "'{}' '{script}' '{model}' in.json '{}'",
            installed("python/bin/python"),
            templates::VARIABLES
        );
        serde_json::from_str::<Value>(
            &Running::start(bench.shell(&line)).wait().expect_code(0).stdout,
        )
        .unwrap()
    };
    let benches = templates::NAMES.map(templates::bench_with);
    for bench in &benches {
        assert_eq!(by_transformers(bench, "model"), bench.json("model/expected.json"));
    }
    assert_eq!(
        templates::prompts_sent(&benches[0], &smol()),
        by_transformers(&benches[0], &installed("model"))
    );
}
