use serde_json::json;

use super::*;
use crate::base::failure::Outcome;
use crate::records::{Histogram, Phase, Reason, Record, Run, Settings, TokenSource};

/// A healthy request of 100 ms.
fn record(start_ms: f64) -> Record {
    Record {
        conversation_id: format!("at {start_ms}"),
        attempt: 1,
        start_time_ms: Some(start_ms),
        end_time_ms: start_ms + 100.0,
        send_lag_ms: Some(0.1),
        connect_ms: Some(0.0),
        ttft_ms: Some(20.0),
        latency_ms: Some(100.0),
        read_lag_ms: Some(0.05),
        first_read_num_chunks: Some(1),
        input_num_tokens: Some(200),
        input_num_content_tokens: Some(180),
        output_num_tokens: Some(10),
        token_source: Some(TokenSource::Server),
        cached_tokens: Some(0),
        ..Record::default()
    }
}

fn run(records: impl IntoIterator<Item = Record>) -> Run {
    let mut run = Run { records: records.into_iter().collect(), ..Run::default() };
    run.info.settings.warmup_percentages = vec![0.0];
    run.info.ending = Some(Reason::InputExhausted.because("done"));
    run
}

fn hundred(change: impl Fn(Record) -> Record) -> Run {
    run((0..100).map(|number| change(record(f64::from(number) * 100.0))))
}

fn codes(run: &mut Run) -> Vec<String> {
    summarize(run).warnings.into_iter().map(|warning| warning.code.to_string()).collect()
}

#[test]
fn statistics_are_those_of_pandas() {
    // pandas.Series([3, 1, 4, 1, 5, 9, 2, 6]).describe(percentiles=[.25, .5, .75, .9])
    let stats = Stats::of(vec![3.0, 1.0, 4.0, 1.0, 5.0, 9.0, 2.0, 6.0]);
    let expected = [
        ("mean", 3.875),
        ("std", 2.748376143938713),
        ("min", 1.0),
        ("p25", 1.75),
        ("p50", 3.5),
        ("p75", 5.25),
        ("p90", 6.9),
        ("max", 9.0),
    ];
    assert_eq!(stats.figures.len(), expected.len());
    for (name, value) in expected {
        assert!((stats.get(name).unwrap() - value).abs() < 1e-12, "{name} in {stats:?}");
    }
}

#[test]
fn far_percentiles_need_enough_samples() {
    let furthest = |count| {
        Stats::columns([&Stats::of(vec![1.0; count])]).into_iter().rev().nth(1).unwrap().to_owned()
    };
    assert_eq!(
        [99, 100, 999, 1000, 10_000].map(furthest),
        ["p90", "p99", "p99", "p99.9", "p99.99"]
    );
}

#[test]
fn a_histogram_gives_the_statistics_of_its_samples() {
    let spans: Vec<u64> = (0..500).map(|n| n * n * 997).collect();
    let mut histogram = Histogram::default();
    histogram.add(&spans);
    let binned = Stats::of_buckets(&histogram.buckets(), &[]);
    let exact = Stats::of(spans.iter().map(|&ns| ns as f64 / 1e6).collect());
    assert_eq!(binned.count, 500);
    for (name, value) in exact.figures {
        assert!(
            (binned.get(&name).unwrap() - value.unwrap()).abs() <= value.unwrap() * 0.0005,
            "{name}"
        );
    }
}

#[test]
fn no_success_or_one_still_gives_a_summary() {
    let none = json!(summarize(&mut run([Record { outcome: Outcome::Timeout, ..record(0.0) }])));
    assert_eq!(none["requests"], json!({"sent": 1, "ok": 0, "failed": 1}));
    assert_eq!(
        [&none["runtime_sec"], &none["windows"][0]["metrics"]["ttft_ms"]["mean"]],
        [&json!(null); 2]
    );

    let one = &json!(summarize(&mut run([record(0.0)])))["windows"][0]["metrics"]["ttft_ms"];
    assert_eq!([&one["count"], &one["p90"], &one["std"]], [&json!(1), &json!(20.0), &json!(null)]);
}

#[test]
fn runtime_runs_to_the_latest_end() {
    let summary =
        summarize(&mut run([record(100.0), Record { end_time_ms: 2000.0, ..record(0.0) }]));
    let window = &summary.windows[0];
    assert_eq!(
        (window.runtime_sec, window.requests_per_sec, window.output_tokens_per_sec),
        (Some(2.0), Some(1.0), Some(10.0))
    );
}

#[test]
fn a_load_whose_clients_were_told_to_wait_lasts_its_duration() {
    for refused_at_ms in [110.0, 200.0] {
        let refused = Record { outcome: Outcome::HttpError, ..record(refused_at_ms) };
        let mut run = run([record(0.0), refused]);
        run.info.settings.duration = Some(2.0);
        run.info.ending = Some(Reason::DurationReached.because(""));
        let measured = Vec::from_iter(run.records.iter());
        assert_eq!(totals::longer_sending_sec(&run, &measured, 0.1), Some(2.0));
    }
}

#[test]
fn a_reply_without_usage_neither_hides_a_forgotten_chain_nor_passes_for_one() {
    let is_warned = |inputs: [Option<u32>; 3]| {
        let mut run = run((1..).zip(inputs).map(|(turn, input_num_tokens)| Record {
            conversation_id: "a".into(),
            turn,
            chained: Some(turn > 1),
            input_num_tokens,
            ..record(f64::from(turn) * 100.0)
        }));
        run.info.settings.chain_responses = true;
        codes(&mut run).contains(&"chain_broken".to_owned())
    };
    assert!(is_warned([Some(200), Some(200), None]));
    assert!(!is_warned([Some(200), Some(400), None]));
}

#[test]
fn a_window_drops_the_earliest_measured_successes() {
    let mut run = hundred(|record| Record { ttft_ms: record.start_time_ms, ..record });
    run.records.edit(|all| all.reverse());
    run.records.extend([
        Record { phase: Phase::Warmup, ..record(0.0) },
        Record { outcome: Outcome::Timeout, ..record(0.0) },
    ]);
    run.info.settings.warmup_percentages = vec![29.0, 50.5];
    let kept = |window: &Window| {
        (window.num_requests, window.metric("ttft_ms").unwrap().get("min").unwrap())
    };
    assert_eq!(
        summarize(&mut run).windows.iter().map(kept).collect::<Vec<_>>(),
        [(71, 2900.0), (50, 5000.0)]
    );
}

#[test]
fn unknown_figures_are_left_out() {
    let summary = summarize(&mut run([
        record(0.0),
        Record { ttft_ms: None, output_num_tokens: None, ..record(1.0) },
    ]));
    let ttft = summary.windows[0].metric("ttft_ms").unwrap();
    assert_eq!((ttft.count, ttft.get("mean"), summary.tokens.output), (1, Some(20.0), None));
}

#[test]
fn an_absent_cached_count_is_zero_only_if_the_server_ever_gives_one() {
    let hit_rate = |cached: [Option<u32>; 2]| {
        summarize(&mut run(cached.map(|cached_tokens| Record { cached_tokens, ..record(0.0) })))
            .cache
            .hit_rate
    };
    assert_eq!(
        [hit_rate([None, Some(100)]), hit_rate([None, None]), hit_rate([Some(0); 2])],
        [Some(0.25), None, Some(0.0)]
    );
}

#[test]
fn each_doubt_has_its_warning() {
    type EditRecord = fn(Record) -> Record;
    let cases: [(EditRecord, &[&str]); 17] = [
        (|r| r, &[]),
        (|r| Record { cached_tokens: None, ..r }, &["cache_unreported"]),
        (|r| Record { cached_tokens: Some(192), ..r }, &["cache_warm"]),
        (|r| Record { cached_tokens: Some(20), ..r }, &[]),
        (|r| Record { token_source: Some(TokenSource::Tokenizer), ..r }, &["usage_missing"]),
        (
            |r| Record {
                input_num_tokens: Some(150),
                cached_tokens: r.start_time_ms.map(|ms| ms as u32),
                ..r
            },
            &["usage_impossible"],
        ),
        (
            |r| Record {
                reasoning_tokens: Some(8),
                first_answer_ms: r.ttft_ms,
                output_num_chunks: Some(2),
                ..r
            },
            &["hidden_reasoning"],
        ),
        (|r| Record { ttft_ms: None, ..r }, &["not_streamed"]),
        (|r| Record { requested_min_tokens: Some(50), ..r }, &["output_length_differs"]),
        (|r| Record { requested_max_tokens: Some(5), ..r }, &["output_length_differs"]),
        (|r| Record { requested_max_tokens: Some(50), ..r }, &[]),
        (|r| Record { input_num_content_tokens: Some(900), ..r }, &["prompt_truncated"]),
        (
            |r| Record { read_lag_ms: Some(30.0), first_read_num_chunks: Some(3), ..r },
            &["client_saturated"],
        ),
        // A late read with the kernel's stamp is harmless, and so is a server that batches tokens.
        (|r| Record { read_lag_ms: Some(30.0), ..r }, &[]),
        (|r| Record { first_read_num_chunks: Some(3), ..r }, &[]),
        (|r| Record { send_lag_ms: Some(20.0), ..r }, &["client_saturated"]),
        (|r| Record { send_lag_ms: Some(20.0), connect_ms: Some(19.9), ..r }, &[]),
    ];
    for (number, (change, expected)) in cases.into_iter().enumerate() {
        assert_eq!(codes(&mut hundred(change)), expected, "case {number}");
    }
}

#[test]
fn a_stall_is_reported_if_it_was_long_and_cost_a_stamp() {
    let mut run = hundred(|record| record);
    run.histograms.itl_ns = vec![(0, 5), (9_000_000, 900)];
    run.histograms.loop_lag_ns = vec![vec![(500_000, 1000), (40_000_000, 1)]];
    assert!(codes(&mut run).is_empty());
    run.histograms.loop_lag_ns.push(vec![(500_000, 900), (600_000_000, 1)]);
    assert_eq!(codes(&mut run), ["client_saturated"]);
    run.histograms.itl_ns.remove(0);
    assert!(codes(&mut run).is_empty());
}

#[test]
fn a_reply_without_usage_neither_dilutes_the_hit_rate_nor_blanks_the_totals() {
    let mut run = hundred(|record| Record { cached_tokens: Some(180), ..record });
    run.records.edit(|all| {
        all[0] = Record {
            cached_tokens: None,
            token_source: Some(TokenSource::Tokenizer),
            ..record(0.0)
        };
        all[1] = Record {
            cached_tokens: None,
            token_source: None,
            input_num_tokens: None,
            output_num_tokens: None,
            ..record(1.0)
        };
        all[2].cached_tokens = Some(999);
    });
    let summary = summarize(&mut run);
    assert_eq!((summary.cache.hit_rate, summary.tokens.output), (Some(0.9), Some(990)));
}

/// TTFTs of 1 to 100 ms, of which the first `failed` requests failed.
fn judged(failed: usize, change: impl FnOnce(&mut Settings)) -> Summary {
    let mut run = hundred(|record| Record {
        ttft_ms: Some(record.end_time_ms / 100.0),
        cached_tokens: Some(50),
        ..record
    });
    for index in 0..failed {
        run.records.update(index, |record| record.outcome = Outcome::Timeout);
    }
    run.histograms.itl_ns = (1..=100).map(|ms| (ms * 1_000_000, 1)).collect();
    change(&mut run.info.settings);
    summarize(&mut run)
}

#[test]
fn slos_count_failures_against_them_and_fail_when_unknown() {
    let cases = [
        ("ttft_ms.p50<=50.5", 0, true, Some(50.5)),
        ("ttft_ms.p50<50.5", 0, false, Some(50.5)),
        (" TTFT_MS.median <= 60 ", 20, false, Some(70.5)),
        ("ttft_ms.p90<=5000", 20, false, None),
        ("itl_ms.p90<=5000", 20, false, None),
        ("itl_ms.p25<=51", 50, true, Some(50.5)),
        ("ttft_ms.mean<=5000", 1, false, None),
        ("ttft_ms.p99.9<=5000", 0, false, None),
        ("tpot_ms.p50<=5000", 0, false, None),
        ("output_tokens_per_sec.p10>=100", 5, true, Some(100.0)),
        ("output_tokens_per_sec.p10>=100", 11, false, None),
        ("output_tokens_per_sec>=101", 0, false, Some(100.0)),
        ("success_rate>=99%", 1, true, Some(0.99)),
        ("error_rate<=1%", 2, false, Some(0.02)),
        ("hit_rate>0.2", 0, true, Some(0.25)),
        ("weighted_tokens_per_sec>=0", 0, false, None),
    ];
    for (slo, failed, passed, value) in cases {
        let verdict = judged(failed, |settings| settings.slo = vec![slo.into()]).slos.remove(0);
        assert_eq!(
            (verdict.passed, verdict.value, verdict.reason.is_some()),
            (passed, value, value.is_none()),
            "{slo}"
        );
    }
    let trimmed = judged(10, |settings| {
        settings.slo = vec!["ttft_ms.min>=56".into()];
        settings.warmup_percentages = vec![0.0, 50.0];
    });
    assert!(trimmed.passed_checks());
    let unreadable = [
        "ttft_ms<=5",
        "ttft.p90<=5",
        "ttft_ms.p101<=5",
        "ttft_ms.p90=5",
        "ttft_ms.p90<=5s",
        "hit_rate.p50>0",
        "success_rate>=99",
        "ttft_ms.max<5%",
        "ttft_ms.max<nan",
    ];
    assert!(unreadable.iter().all(|slo| slo.parse::<Slo>().is_err()));
}

#[test]
fn goodput_and_weights_follow_their_formulas() {
    let window = |goodput: &str, weights: &str| {
        judged(10, |settings| {
            settings.goodput = Some(goodput.into());
            settings.token_weights = Some(weights.into());
        })
        .windows
        .remove(0)
    };
    let first = window("ttft_ms<=50,latency_ms<=100", "output=10,input=2,cached=0.5");
    assert_eq!(
        [first.goodput_share, first.goodput_per_sec, first.weighted_tokens_per_sec],
        [0.4, 4.0, 1000.0 + 3000.0 + 250.0].map(Some)
    );
    let second = window("tpot_ms<=50", "input=2");
    assert_eq!([second.goodput_share, second.weighted_tokens_per_sec], [0.0, 4000.0].map(Some));
}

#[test]
fn concurrency_over_time_adds_up() {
    let load = summarize(&mut run([0.0, 50.0, 300.0].map(record))).load;
    assert_eq!((load.mean_concurrency, load.peak_concurrency), (Some(0.75), Some(2)));
    assert_eq!(
        Vec::from_iter(load.timeline.iter().map(|step| step.concurrency)),
        [1.5, 0.5, 0.0, 1.0]
    );
    assert_eq!(
        load.timeline.iter().map(|step| step.output_tokens_per_sec / 10.0).sum::<f64>(),
        30.0
    );
}

proptest::proptest! {
    #![proptest_config(crate::base::seed::property_config())]

    #[test]
    fn any_slo_is_judged_or_refused(slo in "(ttft_ms|itl_ms|hit_rate|é)(\\.(p[0-9.]{0,6}|min|mean))?[<>=]{1,3}[0-9.%e-]{0,4}", failed in 0..=100usize) {
        let verdict = judged(failed, |settings| settings.slo = vec![slo]).slos.remove(0);
        proptest::prop_assert!(verdict.value.is_some_and(f64::is_finite) != verdict.reason.is_some() && (verdict.value.is_some() || !verdict.passed));
    }
}

#[test]
fn a_load_that_was_not_kept_up_is_named() {
    let cases = [
        (json!({"arrival_rate": 10}), Reason::InputExhausted, None),
        (json!({"arrival_rate": 100}), Reason::InputExhausted, Some("brief_arrivals")),
        (json!({"arrival_rate": 100}), Reason::CountReached, Some("brief_arrivals")),
        (json!({"ramp_up": 9}), Reason::CountReached, None),
        (json!({"ramp_up": 11}), Reason::CountReached, Some("ramp_unfinished")),
        (json!({"duration": 11}), Reason::DurationReached, None),
        (json!({"duration": 30}), Reason::DurationReached, Some("mostly_idle")),
    ];
    for (settings, reason, code) in cases {
        let mut run = hundred(|record| record);
        run.info.settings = serde_json::from_value(settings).unwrap();
        run.info.offered = Some(crate::records::Offered {
            arrivals: 100,
            first_sec: 0.0,
            last_sec: 1.0,
            unserved: 0,
        });
        run.info.ending = Some(reason.because("done"));
        assert_eq!(codes(&mut run), Vec::from_iter(code));
    }
}

#[test]
fn a_server_that_stops_answering_is_not_called_idle_and_its_rate_is_doubted() {
    let mut run = hundred(|record| {
        if record.start_time_ms < Some(2000.0) {
            record
        } else {
            Record { outcome: Outcome::Timeout, ..record }
        }
    });
    run.info.settings.duration = Some(10.0);
    run.info.ending = Some(Reason::DurationReached.because("done"));
    let [warning] = &summarize(&mut run).warnings[..] else { panic!("{:?}", codes(&mut run)) };
    assert_eq!(warning.code.to_string(), "rates_overstated");
    assert!(warning.message.contains("2.00 requests a second"), "{}", warning.message);
}
