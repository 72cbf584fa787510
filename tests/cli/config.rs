//! `--config` and `--dry-run`.

use crate::support::*;

#[test]
fn a_file_holds_any_flag_and_the_command_line_wins() {
    let (bench, mock) = (Bench::with_turns(&[2; 4]), Mock::healthy());
    let config = format!(
        "\u{feff}input-file = 'in.json'\r\nm = 'model'\nrepeat = true\nno_stream = false\nwarmup-percentages = [0, '50%']\nslo = ['ttft_ms.max<0']\n\
         token-weights = {{ output = 2, input = 1 }}\n[load]\nnum_clients = 4\nn = 9\n\
         [server]\nurl = '{}'\nheader = {{ X-One = 'a', X-Two = 'b' }}\n[extra-args]\nuser = '=1+1'\nnested = {{ on = true }}\n",
        mock.url
    );
    bench.write("c.toml", config);
    bench.convbench("--config c.toml -p 2 --slo 'success_rate>=1' --out-dir run").expect_code(0);
    let (settings, request) = (&bench.summary()["settings"], &mock.requests()[0]);
    assert_eq!(
        json!([
            settings["num_clients"],
            settings["warmup_percentages"],
            settings["token_weights"],
            mock.count()
        ]),
        json!([2, [0.0, 50.0], "output=2,input=1", 9])
    );
    assert_eq!(
        json!([
            request.headers["x-two"],
            request.body["user"],
            request.body["nested"],
            request.body["stream"]
        ]),
        json!(["b", "=1+1", {"on": true}, true])
    );

    bench.convbench("run --prompt hello --config c.toml -n 1").expect_code(3);
    bench.write(
        "s.toml",
        format!("vary = ['n=1,2']\ni = 'in.json'\nm = 'model'\nu = '{}'", mock.url),
    );
    bench.convbench("sweep --config s.toml").expect_code(0);
    assert_eq!(mock.count(), 9 + 1 + 3);
}

#[test]
fn an_entry_that_the_command_line_overrules_may_be_invalid() {
    let bench = Bench::with_turns(&[2]);
    bench.write("c.toml", "p = 'many'");
    bench.convbench("-i in.json -m model --config c.toml -p 1 --dry-run").expect_code(0);
}

#[test]
fn a_format_and_a_template_conflict_wherever_they_are_given() {
    let bench = Bench::with_turns(&[2]);
    let cases = [
        ("format = 'sharegpt'\nprompt-template = '{id}'", ""),
        ("format = 'sharegpt'", "--prompt-template '{id}'"),
        ("", "--format sharegpt --prompt-template '{id}'"),
    ];
    for (config, flags) in cases {
        bench.write("c.toml", config);
        let ended =
            bench.convbench(&format!("-i in.json -m model --config c.toml --dry-run {flags}"));
        assert_has(&ended.expect_code(2).stderr, "--prompt-template takes the place of --format");
    }
}

#[test]
fn a_bad_entry_is_named_and_its_value_is_not() {
    let bench = Bench::new();
    let cases = [
        ("num_client = 4", "did you mean `num-clients`"),
        ("p = 'secret'", "`p`: expected a whole number"),
        ("api = 'secret'", "one of chat,"),
        ("\napi-key = secret", "line 2"),
        ("quiet = 'secret'", "true or false"),
        ("p = 1\nnum-clients = 2", "given twice"),
    ];
    for (config, problem) in cases {
        bench.write("c.toml", config);
        let said = bench.convbench("--config c.toml").expect_code(2).stderr;
        assert!(
            said.contains("c.toml") && said.contains(problem) && !said.contains("secret"),
            "{said}"
        );
    }
}

#[test]
fn a_dry_run_gives_the_plan_and_touches_nothing() {
    let (bench, mock) = (Bench::with_turns(&[3; 4]), Mock::healthy());
    let plan = |flags: &str| {
        let ended = bench.convbench(&format!(
            "-i in.json -u {} --launch 'touch launched' --dry-run --json {flags}",
            mock.url
        ));
        let plan: Value = serde_json::from_str(&ended.expect_code(0).stdout).unwrap();
        json!([
            plan["warmup_requests"],
            plan["requests"],
            plan["arrivals"],
            plan["last_arrival_sec"]
        ])
    };
    assert_eq!(plan("--warmup-step --no-early-stop"), json!([4, 8, null, null]));
    assert_eq!(plan("--arrival-rate 2 --burstiness inf"), json!([0, 12, 4, 1.5]));
    assert_eq!(
        plan("--arrival-rate 2 --burstiness inf --repeat --duration 1m"),
        json!([0, null, 120, 59.5])
    );
    assert!(
        mock.all_requests().is_empty()
            && !bench.path("launched").exists()
            && !bench.path("convbench-runs").exists()
    );
    assert_has(
        &bench.start(&mock.url, "--dry-run -p 9").wait().expect_code(2).stderr,
        "only 4 conversations",
    );
}
