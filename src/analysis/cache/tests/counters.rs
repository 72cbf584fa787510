//! The server's counters.

use super::*;
use crate::records::Scrape;
use crate::server::Metric;

#[test]
fn counters_add_up_through_a_restart_and_are_checked() {
    let mut builder = RunBuilder::new(100);
    builder.send(0, &[1, 2], 2, 0);
    builder.send(0, &[1, 2, 3], 3, 200);
    let mut counters = |last_hits: f64| {
        let scrape = |time_ms, readings: &[(Metric, f64)]| Scrape {
            time_ms,
            readings: Some(readings.iter().copied().collect()),
            ..Scrape::default()
        };
        builder.run.scrapes = vec![
            scrape(0.0, &[(Metric::PromptTokens, 1000.0), (Metric::Waiting, 0.0)]),
            scrape(1.0, &[(Metric::PromptTokens, 1200.0), (Metric::Waiting, 7.0)]),
            Scrape { readings: None, ..scrape(2.0, &[]) },
            scrape(
                1e9,
                &[
                    (Metric::PromptTokens, 300.0),
                    (Metric::HitTokens, last_hits),
                    (Metric::Waiting, 1.0),
                ],
            ),
        ];
        let cache = builder.audited();
        let counters = cache.counters.unwrap();
        (
            counters.hit_rate,
            counters.peak[&Metric::Waiting],
            counters.agrees_with_usage,
            cache.warnings.len(),
        )
    };
    assert_eq!(
        [200.0, 250.0].map(&mut counters),
        [(Some(0.4), 7.0, Some(true), 0), (Some(0.5), 7.0, Some(false), 1)]
    );

    builder.run.scrapes[3].time_ms = builder.records[0].end_time_ms;
    let partial = builder.audited().counters.unwrap();
    assert_eq!((partial.hit_rate, partial.agrees_with_usage), (None, None));
}

/// The audit of readings that each give a process, its prompt tokens and its hit tokens.
fn of_readings(readings: &[(Option<f64>, f64, f64)]) -> Cache {
    let mut run = Run::default();
    for (index, &(process_start, prompts, hits)) in readings.iter().enumerate() {
        let readings = Some([(Metric::PromptTokens, prompts), (Metric::HitTokens, hits)].into());
        run.scrapes.push(Scrape {
            time_ms: index as f64,
            readings,
            process_start,
            ..Scrape::default()
        });
    }
    audited(&mut run)
}

#[test]
fn a_page_that_shows_replicas_in_turn_is_sorted_by_process_or_gives_no_totals() {
    let (one, other) = (Some(1.0), Some(2.0));
    let readings =
        [(one, 900.0, 0.0), (other, 100.0, 0.0), (one, 1000.0, 50.0), (other, 400.0, 30.0)];
    let counters = of_readings(&readings).counters.unwrap();
    assert_eq!(counters.increase[&Metric::PromptTokens], 400.0);
    let rows = counters.replicas.iter().map(|row| (row.name.as_str(), row.hit_rate));
    assert_eq!(
        Vec::from_iter(rows),
        [("page 1, replica 1", Some(0.5)), ("page 1, replica 2", Some(0.1))]
    );

    let unnamed = readings.map(|(_, prompts, hits)| (None, prompts, hits));
    let counters = of_readings(&unnamed).counters.unwrap();
    assert_eq!((counters.is_jumbled, counters.increase.len(), counters.hit_rate), (true, 0, None));

    let falls_within_one_process = [(one, 900.0, 0.0), (one, 100.0, 0.0)];
    assert!(of_readings(&falls_within_one_process).counters.unwrap().is_jumbled);
}

#[test]
fn a_new_process_counts_from_zero_even_if_it_has_passed_the_old_one() {
    let cache =
        of_readings(&[(Some(1.0), 10.0, 0.0), (Some(1.0), 20.0, 0.0), (Some(2.0), 50.0, 0.0)]);
    let counters = cache.counters.unwrap();
    assert_eq!((counters.increase[&Metric::PromptTokens], counters.replicas.len()), (60.0, 0));
}

#[test]
fn each_data_parallel_rank_has_a_row() {
    let mut run = Run::default();
    for (time_ms, hits) in [(0.0, [0.0, 0.0]), (1.0, [20.0, 80.0])] {
        let of_rank = |rank: usize| {
            [(Metric::PromptTokens, 100.0 * time_ms), (Metric::HitTokens, hits[rank])].into()
        };
        let ranks = [("0".into(), of_rank(0)), ("1".into(), of_rank(1))].into();
        run.scrapes.push(Scrape {
            time_ms,
            readings: Some(of_rank(0)),
            ranks,
            ..Scrape::default()
        });
    }
    let rows = audited(&mut run).counters.unwrap().replicas;
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (row.name.as_str(), row.hit_rate))),
        [("page 1, rank 0", Some(0.2)), ("page 1, rank 1", Some(0.8))]
    );
}
