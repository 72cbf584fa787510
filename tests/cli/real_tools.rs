//! The results in the programs that people read them with. `scripts/real-server-tests.sh` runs these.

use crate::exports::awkward_run;
use crate::support::*;

/// Runs a script of `tests/python`, which fails if what it checks does not hold.
fn check(bench: &Bench, script: &str, arguments: &str) {
    let line = format!(
        "'{}' '{}/tests/python/{script}.py' {arguments}",
        installed("python/bin/python"),
        env!("CARGO_MANIFEST_DIR")
    );
    Running::start(bench.shell(&line)).wait().expect_code(0);
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_draws_each_kind_of_report_with_no_error_or_request() {
    let bench = Bench::with_chats(24, 300);
    let (_simulator, url) =
        bench.simulator("-m model --cache-tokens 3000 --offload-tokens 6000 --token-gap-ms 1");
    bench.replay(&url, "-p 4 -k 16 --conversation-sampling random");
    let flags = "--vary p=1,4 --cross seed=1,2 -n 20 --slo 'ttft_ms.p90<=9000'";
    bench.convbench(&format!("sweep -i in.json -u {url} {flags} --out-dir sweep")).expect_code(0);
    bench.convbench("compare sweep/seed=1*=1 sweep/seed=1*=4 --out-dir comparison").expect_code(0);
    check(
        &bench,
        "report_in_browser",
        "run/report.html:15 sweep/report.html:5 comparison/report.html:4",
    );
    check(&awkward_run(), "report_in_browser", "run/report.html:8");
}

#[test]
#[ignore = "needs pandas and sqlite3"]
fn pandas_and_sqlite3_read_exports_that_agree_with_the_records() {
    check(&awkward_run(), "exports_agree", "run");
}

#[test]
#[ignore = "needs wandb and swanlab"]
fn the_real_clients_hold_the_logged_figures() {
    for client in ["wandb", "swanlab"] {
        let bench = Bench::with_chats(10, 100);
        let (_simulator, url) = bench.simulator("-m model --base-ttft-ms 60");
        let mut command =
            bench.command(&format!("-i in.json -u {url} --out-dir run --visualizer {client}"));
        command.env("CONVBENCH_PYTHON", installed("python/bin/python")).envs([
            ("WANDB_MODE", "offline"),
            ("SWANLAB_MODE", "offline"),
            ("WANDB_ERROR_REPORTING", "false"),
        ]);
        let ended = Running::start(command).wait().expect_code(0);
        assert!(!ended.stderr.contains("visualizer_failed"), "{}", ended.stderr);
        check(&bench, "logged_figures", client);
    }
}
