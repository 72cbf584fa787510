//! `--markdown`

use crate::support::*;

#[test]
fn a_run_a_report_and_a_sweep_each_write_their_verdict() {
    let (bench, server) = (Bench::with_turns(&[2; 4]), Mock::healthy());
    bench.replay(&server.url, "--slo 'success_rate>=99%' --markdown run.md");
    let text = bench.read("run.md");
    assert_has(&text, "**PASS.** The server met the target: the success rate was 100.0%");
    assert_has(&text, "| Median time to first token |");

    bench
        .convbench("report run --slo 'output_num_tokens.min>=9999' --markdown run.md")
        .expect_code(3);
    assert_has(&bench.read("run.md"), "**FAIL.**");

    let flags = "--vary p=1,2 --slo 'success_rate>=1' --out-dir sweep --markdown sweep.md";
    bench.convbench(&format!("sweep -i in.json -m model -u {} {flags}", server.url)).expect_code(0);
    assert_has(&bench.read("sweep.md"), "in.json on model: a sweep of clients");
    assert!(!bench.path("sweep/num-clients=1/sweep.md").exists());
}

#[test]
fn a_path_that_cannot_be_written_is_refused_before_the_work() {
    let (bench, server) = (Bench::with_turns(&[2]), Mock::healthy());
    let load = format!("-i in.json -m model -u {}", server.url);
    for command in [format!("run {load}"), format!("sweep {load} --vary p=1")] {
        for path in ["nowhere/out.md", "in.json", "model"] {
            let ended = bench.convbench(&format!("{command} --markdown {path}")).expect_code(2);
            assert_has(&ended.stderr, "--markdown");
        }
    }
    assert_eq!(server.count(), 0);

    bench.replay(&server.url, "");
    let ended = bench.convbench("compare run run --markdown run/requests.jsonl").expect_code(2);
    assert_has(&ended.stderr, "would overwrite");
}

#[test]
fn a_name_and_a_servers_error_stay_text() {
    let bench = Bench::with_turns(&[1; 3]);
    let server = Mock::start(|request, wire| match request.number {
        1 => wire.reply("400 No", "<img src=x> | [a](b) @all\n# big"),
        _ => wire.answer(request),
    });
    bench.replay(&server.url, "--no-test-connection --name '*x*|' --markdown run.md");
    let text = bench.read("run.md");
    assert_has(&text, r"### \*x\*\|: in.json");
    assert_has(&text, "\\<img src=x\\> \\| \\[a\\](b) @\u{2060}all \\#\u{2060} big");
}
