//! The run folder, the summary, and the files that a run or `report` writes.

use std::fs;

use calamine::{Data, Reader, Xlsx};

use crate::support::*;

#[test]
fn the_summary_adds_up_and_is_all_of_standard_output() {
    let bench = Bench::with_turns(&[2, 2]);
    let ended = bench.replay(
        &Mock::healthy().url,
        "--json --no-early-stop --stats-json-output run/stats.json -v --print-content",
    );
    let summary: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(summary, bench.summary());
    assert_eq!(
        [&summary["format_version"], &summary["status"], &summary["cache"]["hit_rate"]],
        [&json!(1), &json!("complete"), &json!(0.25)]
    );
    assert_eq!(
        summary["tokens"],
        json!({"input": 160, "cached": 40, "uncached": 120, "output": 12, "reasoning": null})
    );
    assert_eq!(summary["windows"][0]["metrics"]["time_between_user_turns_sec"]["count"], 2);
    assert_eq!(bench.json("run/stats.json"), Value::from(bench.records()));
    assert_eq!(bench.column("approx_cached_percent"), [0.0, 600.0 / 9.0, 0.0, 600.0 / 9.0]);
    assert_has(&ended.stderr, "client 0, conversation c1, turn 2");
    assert_has(&ended.stderr, "[user] question c1 t2\n[assistant] answer c1 t2");
}

#[test]
fn each_run_gets_a_folder_of_its_own_with_no_prompt_text() {
    let bench = Bench::with_turns(&[2]);
    let server = Mock::healthy();
    for _ in 0..2 {
        bench
            .convbench(&format!("-i in.json -m ./model -u {} --name 'a/b c'", server.url))
            .expect_code(0);
    }
    let list = |folder| {
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>()
    };
    let folders = list(bench.path("convbench-runs"));
    assert_eq!(folders.len(), 2);
    assert_has(folders[0].to_str().unwrap(), "-a-b-c");
    let files = list(folders[0].clone());
    assert_eq!(files.len(), 6);
    assert!(files.iter().all(|file| !fs::read_to_string(file).unwrap().contains("c0 t1")));
}

#[test]
fn report_rebuilds_the_results_from_the_folder_alone() {
    let bench = Bench::with_turns(&[3; 4]);
    let ended = bench.replay(&Mock::healthy().url, "-p 2 --warmup-percentages 0%,25%");
    let summary = bench.summary();
    ["in.json", "model/tokenizer.json", "run/summary.json"]
        .iter()
        .for_each(|name| fs::remove_file(bench.path(name)).unwrap());

    assert_eq!(bench.convbench("report run").expect_code(0).stdout, ended.stdout);
    assert_eq!(bench.summary(), summary);
    bench.convbench("report run --warmup-percentages 50").expect_code(0);
    assert_eq!(bench.summary()["windows"][0]["warmup_percent"], 50);
}

#[test]
fn a_folder_of_format_1_still_opens() {
    let bench = Bench::new();
    bench.write("run/run.json", include_str!("../runs/format-1/run.json"));
    bench.write("run/requests.jsonl", include_str!("../runs/format-1/requests.jsonl"));
    bench.write("run/histograms.json", include_str!("../runs/format-1/histograms.json"));
    bench.convbench("report run").expect_code(0);
    let summary = bench.summary();
    assert_eq!(
        (&summary["status"], &summary["requests"]),
        (&json!("complete"), &json!({"sent": 3, "ok": 3, "failed": 0}))
    );
    assert_eq!(
        (&summary["tokens"]["output"], &summary["windows"][0]["metrics"]["itl_ms"]["count"]),
        (&json!(9), &json!(6))
    );
}

#[test]
fn report_refuses_what_it_cannot_read() {
    let bench = Bench::with_turns(&[2]);
    bench.replay(&Mock::healthy().url, "");
    assert_has(&bench.convbench("report model").expect_code(2).stderr, "not a run folder");
    bench.write("run/requests.jsonl", bench.read("run/requests.jsonl") + "{oops\n");
    assert_has(&bench.convbench("report run").expect_code(2).stderr, "requests.jsonl: line 3");
    bench.write("run/run.json", json!({"format_version": 99}));
    assert_has(&bench.convbench("report run").expect_code(2).stderr, "upgrade convbench");
}

#[test]
fn records_are_on_disk_while_the_run_goes() {
    let server = Mock::start(
        |request, wire| if request.number < 2 { wire.answer(request) } else { wire.stall() },
    );
    let bench = Bench::with_turns(&[3]);
    let _run = bench.start(&server.url, "");
    wait_until("two records", || {
        fs::read_to_string(bench.path("run/requests.jsonl"))
            .is_ok_and(|text| text.matches('\n').count() == 2)
    });
    assert_eq!(
        (bench.column("outcome"), bench.column("approx_cached_percent")),
        (vec![json!("ok"); 2], vec![json!(null); 2])
    );
}

#[test]
fn the_workbook_holds_the_figures_and_keeps_text_as_text() {
    let bench = Bench::with_turns(&[2, 1]);
    bench.write("in.json", bench.read("in.json").replace("\"c0\"", "\"=1+1\""));
    bench.replay(&Mock::healthy().url, "-e -k 2 --no-early-stop");
    let names = fs::read_dir(bench.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let name = names.into_iter().find(|name| name.ends_with(".xlsx")).unwrap();
    assert_eq!(
        name.replace(|c: char| c.is_ascii_digit(), "0"),
        "statistics_0_clients__00-00-0000_00-00-00.xlsx"
    );

    let mut book: Xlsx<_> = calamine::open_workbook(bench.path(&name)).unwrap();
    assert_eq!(book.sheet_names(), ["Summary", "Raw data"]);
    let raw = book.worksheet_range("Raw data").unwrap();
    assert_eq!((raw.height(), &raw[(1, 0)]), (4, &Data::String("=1+1".into())));
    assert!(book.worksheet_formula("Raw data").unwrap().is_empty());
    let summary = book.worksheet_range("Summary").unwrap();
    let ttft = summary.rows().find(|row| row[0] == "ttft_ms").unwrap();
    let mean = number(&bench.summary()["windows"][0]["metrics"]["ttft_ms"]["mean"]);
    assert_eq!(ttft[1..3], [Data::Float(3.0), Data::Float(mean)]);
}

#[test]
fn verification_lists_the_first_mismatch_of_every_conversation() {
    let (bench, server) = (Bench::with_turns(&[3, 3, 3]), Mock::healthy());
    bench.replay(&server.url, "--no-early-stop -o saved.json");
    let verify =
        || bench.start(&server.url, "-i saved.json --no-early-stop --verify-output").wait();
    assert_has(&verify().expect_code(0).stdout, "passed: 9 answers");

    let edits = [
        ("answer c0 t2", "answer c0 X"),
        ("answer c0 t3", "Y"),
        ("answer c2 t1", "answer c2 t1 more"),
    ];
    bench.write(
        "saved.json",
        edits.iter().fold(bench.read("saved.json"), |text, (from, to)| text.replace(from, to)),
    );
    assert_has(
        &verify().expect_code(3).stdout,
        "c0 turn 2, after 10 characters: expected \"X\", received \"t2\"",
    );
    let expected = json!([
        {"conversation_id": "c0", "turn": 2, "offset": 10, "expected": "X", "received": "t2"},
        {"conversation_id": "c2", "turn": 1, "offset": 12, "expected": " more", "received": ""},
    ]);
    assert_eq!(bench.summary()["verification"]["mismatches"], expected);
}

#[test]
fn verification_asks_for_the_length_that_was_generated() {
    // This model spells one word in as many tokens as it is allowed.
    let server = Mock::start(|request, wire| {
        let tokens = number(&request.body["max_tokens"]) as usize;
        wire.stream(token("x").repeat(tokens) + &ending(tokens));
    });
    let bench = Bench::with_turns(&[2]);
    bench.replay(&server.url, "-o saved.json");
    bench.replay(&server.url, "-i saved.json --verify-output");
    assert_eq!(bench.column("requested_max_tokens"), [3, 3]);
}

#[test]
fn an_unanswered_turn_fails_verification() {
    let bench = Bench::with_turns(&[2]);
    bench.replay(&Mock::healthy().url, "-o saved.json");
    let server = Mock::start(|request, wire| {
        if request.number == 0 { wire.answer(request) } else { wire.reply("500 Oops", "") }
    });
    assert_has(
        &bench.start(&server.url, "-i saved.json --verify-output").wait().expect_code(3).stdout,
        "1 turn with nothing to compare",
    );
}

#[test]
fn progress_is_plain_lines_off_a_terminal() {
    let (bench, server) = (Bench::with_turns(&[2, 2]), Mock::healthy());
    let log = bench.replay(&server.url, "--log-every 2").stderr;
    assert_has(&log, "measure: 2/4 requests");
    assert_has(&log, "1/2 conversations");
    assert!(!log.contains(['\r', '\x1b']));
    assert!(!bench.replay(&server.url, "--quiet").stderr.contains("measure"));
}

#[test]
fn verification_does_not_pass_output_that_it_has_not_seen() {
    let bench = Bench::with_turns(&[1]);
    let saying =
        |output: Value| Mock::start(move |_, wire| wire.stream(delta(output.clone()) + &ending(1)));
    let verify = |output| bench.start(&saying(output).url, "-i saved.json --verify-output").wait();
    bench.replay(&saying(json!({"reasoning": "A"})).url, "-o saved.json");
    verify(json!({"reasoning": "A"})).expect_code(0);
    assert_has(
        &verify(json!({"reasoning": "B"})).expect_code(3).stdout,
        "expected \"A\", received \"B\"",
    );

    let call = json!({"tool_calls": [{"function": {"name": "f"}}]});
    bench.replay(&saying(call.clone()).url, "-o saved.json");
    assert_has(&verify(call).expect_code(3).stdout, "1 turn with nothing to compare");
}

#[test]
fn several_choices_verify_against_themselves() {
    let bench = Bench::with_turns(&[2]);
    let (_simulator, url) = bench.simulator("-m model");
    bench.replay(&url, "--n-choices 2 -o saved.json");
    bench.replay(&url, "--n-choices 2 -i saved.json --verify-output");
    assert_eq!(bench.summary()["verification"]["compared"], 2);
}
