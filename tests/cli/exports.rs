//! The report, the exports and the payloads. `real_tools` reads them with other programs.

use std::fs;

use calamine::Reader;

use crate::support::*;

pub const IDS: [&str; 5] = [
    "=1+1",
    "</script><script>alert(1)</script>",
    "a,\"b\"\n'); DROP TABLE requests;--",
    "'quoted",
    "<b>%{x}é😀",
];
const DERIVED: [&str; 6] = [
    "summary.json",
    "report.html",
    "requests.csv",
    "requests.parquet",
    "requests.sqlite",
    "statistics.xlsx",
];

/// A run with every export, whose ids, name and error are all meant to be taken for something else.
pub fn awkward_run() -> Bench {
    let bench = Bench::with_turns(&[2; 5]);
    let mut input = bench.json("in.json");
    IDS.iter().enumerate().for_each(|(at, id)| input[at]["id"] = json!(id));
    bench.write("in.json", input);
    let mock = Mock::start(|request, wire| {
        if request.number == 3 { wire.reply("500 Oops", IDS[1]) } else { wire.answer(request) }
    });
    bench.replay(&mock.url, "--export csv,parquet,SQLite --export xlsx --save-payloads --name '<img src=x>' --api-key secret-key");
    bench
}

#[test]
fn text_stays_text_in_the_page_the_csv_and_the_workbook() {
    let bench = awkward_run();
    let page = bench.read("run/report.html");
    assert_eq!((page.matches("<script").count(), page.matches("<img").count()), (2, 0));
    assert_has(&page, "&lt;script&gt;alert(1)");

    let mut csv = csv::Reader::from_path(bench.path("run/requests.csv")).unwrap();
    assert_eq!(
        Vec::from_iter(csv.headers().unwrap()),
        Vec::from_iter(bench.records()[0].as_object().unwrap().keys())
    );
    let mut ids = Vec::from_iter(csv.records().map(|row| row.unwrap()[0].to_owned()));
    ids.dedup();
    assert_eq!(ids, ["'=1+1", IDS[1], IDS[2], "''quoted", IDS[4]]);

    let mut book: calamine::Xlsx<_> =
        calamine::open_workbook(bench.path("run/statistics.xlsx")).unwrap();
    assert_eq!(book.sheet_names(), ["Summary", "Charts", "Cache", "Raw data"]);
    assert!(book.worksheet_formula("Raw data").unwrap().is_empty());
    assert_eq!(book.worksheet_range("Raw data").unwrap()[(1, 0)].to_string(), IDS[0]);
}

#[test]
fn report_rebuilds_every_derived_file_from_the_folder_alone() {
    let bench = awkward_run();
    let take = |name: &str| {
        let (path, bytes) =
            (bench.path("run").join(name), fs::read(bench.path("run").join(name)).unwrap());
        fs::remove_file(path).unwrap();
        bytes
    };
    let before = DERIVED.map(take);
    fs::remove_dir_all(bench.path("model")).unwrap();
    fs::remove_file(bench.path("in.json")).unwrap();
    bench.convbench("report run").expect_code(0);
    // A workbook holds the time at which it was made.
    assert!(DERIVED.map(take)[..5] == before[..5]);
}

#[test]
fn payloads_hold_what_was_on_the_wire_but_for_secrets() {
    let bench = Bench::with_turns(&[2]);
    let mock = Mock::start(|request, wire| {
        if request.number == 1 {
            wire.reply("401 No", &request.headers["authorization"])
        } else {
            wire.answer(request)
        }
    });
    bench.replay(&mock.url, "--save-payloads --api-key secret-key");
    let payloads = Vec::from_iter(
        bench
            .read("run/payloads.jsonl")
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    for (payload, request) in payloads.iter().zip(mock.requests()) {
        assert_eq!(
            serde_json::from_str::<Value>(payload["request"].as_str().unwrap()).unwrap(),
            request.body
        );
    }
    let (first, times) = (&payloads[0], payloads[0]["chunk_times_ms"].as_array().unwrap());
    assert!(
        first["response"].as_str().unwrap().ends_with(DONE)
            && times.len() == 3
            && times[0] == bench.records()[0]["ttft_ms"]
    );
    assert_eq!(
        json!([first["answer"], payloads[1]["turn"], payloads[1]["response"]]),
        json!(["answer c0 t1", 2, "Bearer ***"])
    );
}

#[test]
fn percentiles_that_are_asked_for_are_shown() {
    let bench = Bench::with_turns(&[4]);
    let table = bench.replay(&Mock::healthy().url, "--percentiles 50,66,p99").stdout;
    let heading = table.lines().find(|line| line.contains(" count ")).unwrap();
    assert_eq!(
        Vec::from_iter(heading.split_whitespace()),
        ["count", "mean", "std", "min", "p50", "p66", "p99", "max"]
    );
    let turns = &bench.summary()["windows"][0]["metrics"]["input_num_turns"];
    assert_near(&turns["p66"], 1.0 + 6.0 * 0.66, 1e-12);
    assert_eq!(turns["p75"], 5.5);
}

#[test]
fn the_reports_command_repeats_the_run_and_holds_no_secret() {
    let (bench, mock) = (Bench::with_turns(&[2; 4]), Mock::healthy());
    bench.write(
        "c.toml",
        "k = 3\nlimit-min-tokens = -1\nstop = ['a b', \"it's\"]\n[extra-args]\nuser = 'me'",
    );
    bench.replay(&mock.url, "--config c.toml -p 2 --warmup-percentages 0,50 --logprobs --slo 'ttft_ms.p50<=1e9' --api-key secret-key");
    let (page, settings) = (bench.read("run/report.html"), bench.summary()["settings"].take());
    let command = page.split("<pre>convbench ").nth(1).unwrap().split("</pre>").next().unwrap();
    let escapes = [("&#x2f;", "/"), ("&#x27;", "'"), ("&quot;", "\""), ("&lt;", "<")];
    let command = escapes
        .iter()
        .fold(command.to_owned(), |text, (escaped, plain)| text.replace(escaped, plain));
    assert!(!page.contains("secret-key"));
    bench.convbench(&format!("{command} --api-key secret-key --out-dir again")).expect_code(0);
    assert_eq!(bench.json("again/summary.json")["settings"], settings, "{command}");
}
