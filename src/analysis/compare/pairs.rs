//! The same request in every run, and what resampling whole conversations says of a difference.
//!
//! Turns of one conversation are alike, so resampling single requests would make intervals too narrow.

use std::collections::{BTreeMap, HashMap};

use rand::RngExt;
use rayon::prelude::*;

use super::Side;
use super::interval::{mean_and_variance, student_t};
use crate::analysis::stats::weighted_statistic;
use crate::analysis::window::{Field, Members};
use crate::analysis::{Statistic, successes};
use crate::base::seed;
use crate::records::Record;

/// Enough to know a standard error to within 5%.
const RESAMPLES: u64 = 200;

pub struct Pairs<'a> {
    /// By conversation and turn, a record from each run: A's, then B's.
    rows: Vec<Vec<&'a Record>>,
    runs_of_a: usize,
    runs: usize,
}

/// One figure of the pairs that have it in every run.
pub struct Samples {
    /// For each run, ascending values with their conversation's number.
    runs: Vec<Vec<(f64, usize)>>,
    runs_of_a: usize,
    conversations: usize,
}

impl<'a> Pairs<'a> {
    /// Of each run's most trimmed window.
    pub fn of(sides: &'a [Side; 2]) -> Self {
        let runs: Vec<_> = sides.iter().flat_map(|side| &side.runs).collect();
        let mut rows = BTreeMap::<_, Vec<&Record>>::new();
        for (number, (run, summary)) in runs.iter().enumerate() {
            let successes = successes(&run.records);
            let kept = Members::of(
                run,
                &successes,
                summary.windows.last().map_or(0.0, |window| window.warmup_percent),
            )
            .successes
            .len();
            for &record in &successes[successes.len() - kept..] {
                let row = rows.entry((&record.conversation_id, record.turn)).or_default();
                row.extend((row.len() == number).then_some(record));
            }
        }
        Self {
            rows: rows.into_values().filter(|row| row.len() == runs.len()).collect(),
            runs_of_a: sides[0].runs.len(),
            runs: runs.len(),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn num_conversations(&self) -> usize {
        self.rows.chunk_by(|a, b| a[0].conversation_id == b[0].conversation_id).count()
    }

    pub fn count_unlike_prompts(&self) -> usize {
        let is_unlike = |row: &&Vec<&Record>| {
            let lengths = row[0].input_num_tokens.zip(row[self.runs_of_a].input_num_tokens);
            lengths.is_some_and(|(a, b)| a.abs_diff(b) > a / 20)
        };
        self.rows.iter().filter(is_unlike).count()
    }

    pub fn samples(&self, field: Field) -> Samples {
        let (mut runs, mut numbers) = (vec![Vec::new(); self.runs], HashMap::new());
        for row in self.rows.iter().filter(|row| row.iter().all(|record| field(record).is_some())) {
            let next = numbers.len();
            let conversation = *numbers.entry(&row[0].conversation_id).or_insert(next);
            runs.iter_mut().zip(row).for_each(|(run, record)| {
                run.extend(field(record).map(|value| (value, conversation)))
            });
        }
        runs.iter_mut().for_each(|run| run.sort_by(|a, b| a.0.total_cmp(&b.0)));
        Samples { runs, runs_of_a: self.runs_of_a, conversations: numbers.len() }
    }
}

impl Samples {
    fn weighted(&self, statistic: Statistic, weights: &[f64]) -> [Option<Vec<f64>>; 2] {
        let of_run = |run: &Vec<(f64, usize)>| {
            weighted_statistic(
                run.iter().map(|&(value, conversation)| (value, weights[conversation])),
                statistic,
            )
        };
        let (a, b) = self.runs.split_at(self.runs_of_a);
        [a, b].map(|side| side.iter().map(of_run).collect())
    }

    pub fn of_each_run(&self, statistic: Statistic) -> [Option<Vec<f64>>; 2] {
        let are_enough = self.runs[0].len() >= statistic.fewest_samples();
        self.weighted(statistic, &vec![1.0; self.conversations])
            .map(|values| values.filter(|_| are_enough))
    }

    /// Of the 95% interval for B less A.
    pub fn half_width(&self, statistic: Statistic) -> Option<f64> {
        let count = Some(self.conversations).filter(|&count| count > 1)?;
        let resampled = |number: u64| {
            let (mut weights, mut rng) = (vec![0.0; count], seed::rng(0, "resample", &[number]));
            (0..count).for_each(|_| weights[rng.random_range(..count)] += 1.0);
            let [a, b] =
                self.weighted(statistic, &weights).map(|values| Statistic::Mean.of(values?));
            Some(b? - a?)
        };
        let differences: Vec<f64> =
            (0..RESAMPLES).into_par_iter().map(resampled).collect::<Option<_>>()?;
        // Resampling n items has the spread of n - 1.
        let degrees = count as f64 - 1.0;
        Some(
            student_t(degrees)
                * (mean_and_variance(&differences).1? * count as f64 / degrees).sqrt(),
        )
    }
}
