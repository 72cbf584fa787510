//! Makes the cache size tables of `docs/measurements.md`. It is too slow for CI, and is run by
//! `scripts/real-server-tests.sh engine_accuracy --nocapture`.

use crate::support::*;

const SIZES: [usize; 3] = [24_000, 40_000, 80_000];

struct Load {
    name: &'static str,
    /// The cache holds the openings of this many conversations.
    openings: usize,
    answer_tokens: usize,
    flags: &'static str,
}

const LOADS: [Load; 4] = [
    Load { name: "one-client", openings: 20, answer_tokens: 10, flags: "-p 1 -k 30 -n 250" },
    Load { name: "light", openings: 36, answer_tokens: 20, flags: "-p 4 -k 56 -n 350" },
    Load { name: "overload", openings: 28, answer_tokens: 150, flags: "-p 24 -k 32 -n 200" },
    Load {
        name: "open-loop",
        openings: 30,
        answer_tokens: 20,
        flags: "--arrival-rate 1.5 --think-time exp:8s -n 300",
    },
];

fn chats(size: usize, load: &Load) -> Bench {
    let bench = Bench::with_model("full");
    let (opening, answer) = (size / load.openings, load.answer_tokens);
    bench.write("in.json", json!({
        "filetype": "generate_conversations", "num_conversations": 200,
        "prompt_input": {
            "num_turns": {"distribution": "uniform", "min": 6, "max": 16},
            "common_prefix_num_tokens": 150,
            "prefix_num_tokens": {"distribution": "lognormal", "average": opening, "max": 5000},
            "num_tokens": {"distribution": "uniform", "min": 15, "max": 110},
        },
        "prompt_output": {"num_tokens": {"distribution": "uniform", "min": answer / 3, "max": answer * 5 / 3}},
    }));
    bench
}

fn study(program: &str, engine_flags: &str, loads: &[Load]) {
    let mut wrong = Vec::new();
    for size in SIZES {
        let engine = Engine::start(program, 8000, &format!("{size} {engine_flags}")).ready();
        for load in loads {
            let name = format!("{program}-{size}-{}", load.name);
            let flags = format!("{} --seed {size} --reset-cache", load.flags);
            let cache = engine.audit(&chats(size, load), &name, &flags);
            let truth = true_size(program, &cache);
            let [found, min, max] =
                ["capacity_tokens", "capacity_min_tokens", "capacity_max_tokens"]
                    .map(|field| &cache[field]);
            let preemptions = &cache["counters"]["increase"]["preemptions"];
            let explained = 100.0 * number(&cache["explained_share"]);
            println!(
                "| {name} | {truth} | {found} | {min} | {max} | {explained:.1}% | {preemptions} |"
            );

            let is_off = found.as_f64().is_some_and(|found| (found / truth - 1.0).abs() > 0.03);
            if is_off || !bounds_hold(&cache, truth) {
                wrong.push(name);
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
#[ignore = "needs vLLM"]
fn vllm_at_three_sizes_under_four_loads() {
    study("vllm", "", &LOADS);
}

#[test]
#[ignore = "needs SGLang"]
fn sglang_at_three_sizes_under_four_loads() {
    study("sglang", "", &LOADS);
}

/// SGLang keeps room for the answers to come, so it preempts only if it is told to keep less.
const LOADS_WITH_LESS_ROOM: [Load; 2] = [
    Load { name: "less-room", openings: 28, answer_tokens: 150, flags: "-p 24 -k 32 -n 200" },
    Load {
        name: "long-answers",
        openings: 24,
        answer_tokens: 450,
        flags: "-p 24 -k 28 -n 80 --max-turns 6 --request-timeout-sec 600",
    },
];

#[test]
#[ignore = "needs SGLang"]
fn sglang_that_preempts_at_three_sizes() {
    study("sglang", "--schedule-conservativeness 0.1", &LOADS_WITH_LESS_ROOM);
}
