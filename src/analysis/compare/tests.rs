use rand::RngExt;
use rand_distr::StandardNormal;

use super::*;
use crate::analysis::interval::between_runs;
use crate::analysis::{Summary, summarize};
use crate::base::seed;
use crate::records::{Record, Run};

/// Five turns of each conversation. A conversation has a size that both sides see, and in each run
/// a luck of its own that all its turns share.
fn run(trial: u64, number: u64, conversations: usize, slowdown: f64) -> (Run, Summary) {
    let (mut common, mut own) =
        (seed::rng(trial, "sizes", &[]), seed::rng(trial, "luck", &[number]));
    let normal =
        |rng: &mut seed::Rng, deviation: f64| deviation * rng.sample::<f64, _>(StandardNormal);
    let mut run = Run::default();
    for id in 0..conversations {
        let level = normal(&mut common, 0.4) + normal(&mut own, 0.08);
        run.records.extend((1..=5).map(|turn| Record {
            conversation_id: id.to_string(),
            turn,
            ttft_ms: Some(
                100.0
                    * slowdown
                    * (level + normal(&mut common, 0.2) + normal(&mut own, 0.08)).exp(),
            ),
            ..Record::default()
        }));
    }
    // No window, as the pairs need none and it would take most of the time.
    let summary = summarize(&mut Run::default());
    (run, summary)
}

fn median_ttft(runs: [Vec<(Run, Summary)>; 2]) -> Change {
    let sides = runs.map(|runs| Side { path: "".into(), name: String::new(), runs });
    let sides = sides.each_ref();
    Change::of(&Figure::parse("ttft_ms.p50", None).unwrap(), sides, &Pairs::of(sides))
}

/// How often B is called better, and worse.
fn claims(trials: u64, conversations: usize, slowdown: f64) -> [f64; 2] {
    let verdict = |trial| {
        median_ttft([
            vec![run(trial, 0, conversations, 1.0)],
            vec![run(trial, 1, conversations, slowdown)],
        ])
        .verdict
    };
    let verdicts: Vec<ChangeVerdict> = (0..trials).map(verdict).collect();
    [ChangeVerdict::Better, ChangeVerdict::Worse].map(|claim| {
        verdicts.iter().filter(|&&verdict| verdict == claim).count() as f64 / trials as f64
    })
}

#[test]
fn a_slowdown_is_found_and_equal_sides_are_seldom_told_apart() {
    assert!(claims(100, 20, 1.0).iter().sum::<f64>() <= 0.07);
    assert!(matches!(claims(20, 100, 1.1), [0.0, 0.9..=1.0]));
}

#[test]
#[ignore = "takes a minute"]
fn false_claims_stay_under_seven_percent_at_scale() {
    for conversations in [5, 20, 100] {
        let share: f64 = claims(2000, conversations, 1.0).iter().sum();
        println!("{conversations} conversations: {share} false");
        assert!(share <= 0.07, "{share} with {conversations} conversations");
    }
    let [_, found] = claims(500, 100, 1.1);
    println!("a slowdown of a tenth: {found} found");
    assert!(found >= 0.9);
}

#[test]
fn repeats_show_a_drift_that_one_pair_takes_for_a_change() {
    let side = |first: u64, slowdowns: &[f64]| {
        (first..).zip(slowdowns).map(|(number, &slowdown)| run(0, number, 200, slowdown)).collect()
    };
    let verdict = |a: &[f64], b: &[f64]| median_ttft([side(0, a), side(10, b)]).verdict;
    assert_eq!(verdict(&[0.9], &[1.15]), ChangeVerdict::Worse);
    assert_eq!(verdict(&[0.9, 1.1, 1.0], &[1.15, 0.95, 1.0]), ChangeVerdict::NoClearDifference);
    assert_eq!(verdict(&[0.9, 1.1, 1.0], &[1.15]), ChangeVerdict::NoClearDifference);
    assert_eq!(verdict(&[1.0, 1.02, 0.99], &[0.8, 0.81, 0.79]), ChangeVerdict::Better);
}

#[test]
fn intervals_are_those_of_the_tables() {
    for (degrees, value) in [(1.0, 12.706), (6.0, 2.447), (10.0, 2.228), (30.0, 2.042), (1e6, 1.96)]
    {
        assert!(
            (crate::analysis::interval::student_t(degrees) / value - 1.0).abs() < 0.003,
            "{degrees}"
        );
    }
    // Equal variances of 1, and so 4 degrees of freedom.
    assert!(
        (between_runs(&[1.0, 2.0, 3.0], &[5.0, 6.0, 7.0]).unwrap() - 2.776 * (2.0f64 / 3.0).sqrt())
            .abs()
            < 1e-9
    );
    assert_eq!(
        [between_runs(&[1.0], &[2.0]), between_runs(&[1.0; 2], &[1.0; 2])],
        [None, Some(0.0)]
    );
}

#[test]
fn the_interval_of_a_ratio_stays_above_minus_a_hundred_percent() {
    let side = |first: u64, slowdowns: [f64; 2]| {
        (first..).zip(slowdowns).map(|(number, slowdown)| run(0, number, 20, slowdown)).collect()
    };
    let change = median_ttft([side(0, [0.8, 1.2]), side(10, [0.85, 0.9])]);
    let [low, high] = change.interval.unwrap();
    assert!(-1.0 < low && low < change.change.unwrap() && 0.0 < high, "{change:?}");
    assert_eq!(change.verdict, ChangeVerdict::NoClearDifference);
}
