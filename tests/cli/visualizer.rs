//! `--visualizer`, with stand-ins for the client. `real_tools` has the real ones.

use crate::support::*;

fn with_client(source: &str) -> (Ended, Bench, Mock) {
    let (bench, mock) = (Bench::with_turns(&[3]), Mock::healthy());
    bench.write("site/swanlab.py", source);
    let line = format!(
        "PYTHONPATH=site exec \"$CONVBENCH\" -i in.json -m model -u {} --out-dir run --visualizer swanlab --json",
        mock.url
    );
    (Running::start(bench.shell(&line)).wait(), bench, mock)
}

#[test]
fn a_client_that_is_missing_or_cannot_start_is_reported_before_the_run() {
    let cases = [
        ("import not_there", "pip install swanlab"),
        ("def init(**_): input('Your key: ')", "swanlab login"),
    ];
    for (source, advice) in cases {
        let (ended, _, mock) = with_client(source);
        assert_has(&ended.expect_code(2).stderr, advice);
        assert_eq!(mock.count(), 0);
    }
}

#[test]
fn a_client_that_fails_later_costs_the_run_nothing() {
    let (ended, bench, _) = with_client(
        "def init(**_): print('started')\ndef log(figures): raise OSError('the disk is gone')",
    );
    let ended = ended.expect_code(0);
    assert_has(&ended.stderr, "the disk is gone");
    assert_eq!(serde_json::from_str::<Value>(&ended.stdout).unwrap(), bench.summary());
    assert_eq!(bench.summary()["requests"]["ok"], 3);
}
