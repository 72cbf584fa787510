//! What a terminal of 100 by 30 is left with, held by snapshots. `cargo insta review` renews them.
//!
//! The runs were recorded on real vLLM, so `report` and `compare` always print the same.

use crate::support::*;

const COLUMNS: u16 = 100;
const ROWS: u16 = 30;

/// With copies of recorded runs, each under a name of its own.
fn with_runs(runs: &[(&str, &str)]) -> Bench {
    let bench = Bench::new();
    for (name, recorded) in runs {
        let source = format!("{}/tests/runs/{recorded}", env!("CARGO_MANIFEST_DIR"));
        let copy = format!("mkdir -p \"$(dirname {name})\" && cp -r '{source}' {name}");
        assert!(bench.shell(&copy).status().unwrap().success());
    }
    bench
}

fn shown(bench: &Bench, arguments: &str) -> String {
    bench.on_terminal(COLUMNS, ROWS, &format!("NO_COLOR=1 \"$CONVBENCH\" {arguments}")).stdout
}

/// The rows that are in view above the shell's next prompt.
fn last_screen(shown: &str) -> String {
    let mut rows = Vec::new();
    for line in shown.lines() {
        let characters: Vec<char> = line.trim_end().chars().collect();
        if characters.is_empty() {
            rows.push(String::new());
        }
        rows.extend(characters.chunks(COLUMNS.into()).map(String::from_iter));
    }
    rows[rows.len().saturating_sub(usize::from(ROWS) - 1)..].join("\n")
}

fn edit_records(bench: &Bench, edit: impl Fn(usize, &mut Value)) {
    let mut lines = String::new();
    for (index, mut record) in bench.records().into_iter().enumerate() {
        edit(index, &mut record);
        lines += &format!("{record}\n");
    }
    bench.write("run/requests.jsonl", lines);
}

fn fail(record: &mut Value, status: usize, error: &str) {
    record["outcome"] = json!("http_error");
    record["http_status"] = json!(status);
    record["error"] = json!(error);
}

#[test]
fn a_run_ends_with_its_answer_under_the_statistics_table() {
    let bench = with_runs(&[("run", "lmcache")]);
    insta::assert_snapshot!("healthy", last_screen(&shown(&bench, "report run")));

    let bench = with_runs(&[("run", "vllm-overloaded")]);
    let all = shown(&bench, "report run --slo 'ttft_ms.p90<=200,success_rate>=99%'");
    insta::assert_snapshot!("overloaded", all);
}

#[test]
fn failures_are_on_the_last_screen() {
    let bench = with_runs(&[("run", "lmcache")]);
    edit_records(&bench, |index, record| {
        if index % 16 == 0 {
            fail(record, 503, "no replica is ready");
        }
    });
    insta::assert_snapshot!("failing", last_screen(&shown(&bench, "report run")));
}

#[test]
fn the_worst_run_still_fits_and_its_warnings_are_whole_above() {
    let bench = with_runs(&[("run", "lmcache")]);
    edit_records(&bench, |index, record| {
        if index % 10 == 0 {
            fail(record, 500 + index % 70, &"the engine is out of memory ".repeat(20));
        }
    });
    let codes = [
        "cache_warm",
        "field_refused",
        "input_refused",
        "server_exited",
        "tools_ignored",
        "usage_missing",
    ];
    let message = |code| format!("{}That was {code}.", "This is a long warning. ".repeat(20));
    let mut info = bench.json("run/run.json");
    info["warnings"] = codes.map(|code| json!({"code": code, "message": message(code)})).into();
    bench.write("run/run.json", info);

    let slos = "ttft_ms.p50<=1,ttft_ms.p90<=1,tpot_ms.p50<=1,latency_ms.p50<=1,hit_rate>=1%,success_rate>=1";
    let all = shown(&bench, &format!("report run --slo '{slos}' --gpus 1 --gpu-hour-cost 2"));
    insta::assert_snapshot!("worst", last_screen(&all));
    let unwrapped = all.split_whitespace().collect::<Vec<_>>().join(" ");
    for code in codes {
        assert_has(&unwrapped, &format!("That was {code}."));
    }
}

#[test]
fn detail_is_there_with_verbose_and_off_a_terminal() {
    let bench = with_runs(&[("run", "lmcache")]);
    let brief = shown(&bench, "report run");
    let verbose = shown(&bench, "report run -v");
    let piped = bench.convbench("report run").expect_code(0).stdout;
    for detail in ["Settings", "By reuse distance", "kernel receive stamps"] {
        assert!(!brief.contains(detail), "{detail}");
        assert_has(&verbose, detail);
        assert_has(&piped, detail);
    }
    assert!(verbose.ends_with("run/report.html\n"), "{verbose}");
    insta::assert_snapshot!("piped", piped);
}

#[test]
fn warnings_reach_a_log_of_standard_error_too() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    let all = shown(&bench, &format!("-i in.json -m model -u {} -n 5 2>log", server.url));
    assert_has(&all, "DOUBTFUL");
    assert_has(&all, "(fewer_requests)");
    assert_has(&bench.read("log"), "warning (fewer_requests)");
}

#[test]
fn several_runs_are_compared_by_name_with_their_caches() {
    let runs = [
        ("vllm", "vllm-overloaded"),
        ("sglang", "sglang-overloaded"),
        ("again", "vllm-overloaded"),
    ];
    let bench = with_runs(&runs);
    insta::assert_snapshot!("two_runs", shown(&bench, "compare vllm sglang --out-dir two"));
    let arguments = "compare vllm sglang again --out-dir three --markdown three.md";
    insta::assert_snapshot!("three_runs", last_screen(&shown(&bench, arguments)));
    insta::assert_snapshot!("three_runs_in_markdown", bench.read("three.md"));
}

#[test]
fn a_search_ends_with_what_it_found() {
    let bench = with_runs(&[("search/users=8", "lmcache"), ("search/users=9", "vllm-overloaded")]);
    let point = |users: &str| json!({"crossed": [], "varied": [["users", users]], "runs": [format!("users={users}")]});
    let sweep = json!({"format_version": 1, "fingerprint": {}, "command": [], "is_search": true, "is_finished": true, "points": [point("8"), point("9")]});
    bench.write("search/sweep.json", sweep);
    insta::assert_snapshot!(
        "search",
        shown(&bench, "report search --slo 'ttft_ms.p90<=200' --markdown search.md")
    );
    insta::assert_snapshot!("search_in_markdown", bench.read("search.md"));
}

#[test]
fn the_live_view_counts_the_requests_in_flight_and_quotes_the_latest_error() {
    let bench = Bench::with_turns(&[1; 4]);
    let may_answer = bench.path("seen");
    let server = Mock::start(move |request, wire| {
        if request.number == 0 {
            return wire.reply("503 Busy", "the \x1b[2Jqueue is full");
        }
        wait_until("the live view", || may_answer.exists());
        wire.answer(request)
    });
    let flags = "-p 3 --no-early-stop --no-test-connection --slo 'success_rate>=99%'";
    let line = format!("NO_COLOR=1 \"$CONVBENCH\" -i in.json -m model -u {} {flags}", server.url);
    let parts = [
        "3 in flight",
        "MISSED so far: success rate at least 99%",
        "queue is full",
        "no output for",
    ];
    let ended = bench.watch_terminal(COLUMNS, ROWS, &line, |so_far| {
        if parts.iter().all(|part| so_far.contains(part)) {
            bench.write("seen", "");
        }
    });
    assert!(bench.path("seen").exists() && !ended.stdout.contains("\x1b[2J"), "{}", ended.stdout);
    assert_eq!(ended.code, Some(3));
}
