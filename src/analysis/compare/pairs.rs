//! Finds the same request in every run, and estimates the noise in a difference between the sides.
//!
//! The estimate is a cluster bootstrap, which resamples whole conversations. The turns of one
//! conversation are alike, so resampling single requests would make the intervals too narrow.

use std::collections::{BTreeMap, HashMap};

use rand::RngExt;
use rayon::prelude::*;

use super::interval::{sample_variance, student_t};
use super::side::Side;
use crate::analysis::metrics::RequestMetric;
use crate::analysis::statistic::{Statistic, mean, weighted_statistic};
use crate::analysis::window::{num_dropped, successes};
use crate::base::seed;
use crate::records::Record;

/// This many resamples give a standard error to within 5%.
const RESAMPLES: u64 = 200;

/// The requests that succeeded in every run of both sides.
pub struct Pairs<'a> {
    /// One row for each request, sorted by conversation and turn. A row has a record from each of
    /// A's runs, and then one from each of B's.
    rows: Vec<Vec<&'a Record>>,
    num_runs_of_a: usize,
    num_runs: usize,
}

/// One metric's values in the pairs that have it in every run.
pub struct PairedSamples {
    /// The values of each of A's runs and then of each of B's, in ascending order.
    runs: Vec<Vec<PairedValue>>,
    num_runs_of_a: usize,
    num_conversations: usize,
}

#[derive(Clone, Copy)]
struct PairedValue {
    value: f64,
    /// The number of the request's conversation, counted from 0.
    conversation: usize,
}

impl<'a> Pairs<'a> {
    /// Pairs the requests of each run's most trimmed window.
    pub fn of([a, b]: &'a [Side; 2]) -> Self {
        let mut rows = BTreeMap::<_, Vec<&Record>>::new();
        for (run_index, (run, summary)) in a.runs.iter().chain(&b.runs).enumerate() {
            let successes = successes(&run.records);
            let warmup_percent = summary.windows.last().map_or(0.0, |window| window.warmup_percent);
            let dropped = num_dropped(successes.len(), warmup_percent);
            for &record in &successes[dropped..] {
                let row = rows.entry((&record.conversation_id, record.turn)).or_default();
                // A row takes one record from this run, and only if every earlier run gave one.
                if row.len() == run_index {
                    row.push(record);
                }
            }
        }
        let num_runs = a.runs.len() + b.runs.len();
        Self {
            rows: rows.into_values().filter(|row| row.len() == num_runs).collect(),
            num_runs_of_a: a.runs.len(),
            num_runs,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn num_conversations(&self) -> usize {
        self.rows.chunk_by(|a, b| a[0].conversation_id == b[0].conversation_id).count()
    }

    /// Counts the pairs whose prompts differ in length by over 5% between the sides' first runs.
    pub fn count_unlike_prompts(&self) -> usize {
        let mut unlike = 0;
        for row in &self.rows {
            if let Some(a) = row[0].input_num_tokens
                && let Some(b) = row[self.num_runs_of_a].input_num_tokens
                && a.abs_diff(b) > a / 20
            {
                unlike += 1;
            }
        }
        unlike
    }

    pub fn samples(&self, metric: RequestMetric) -> PairedSamples {
        let mut runs = vec![Vec::new(); self.num_runs];
        let mut conversation_numbers = HashMap::new();
        for row in &self.rows {
            let values = metric.known_values(row);
            if values.len() < self.num_runs {
                continue;
            }
            let next_number = conversation_numbers.len();
            let conversation =
                *conversation_numbers.entry(&row[0].conversation_id).or_insert(next_number);
            for (run, value) in runs.iter_mut().zip(values) {
                run.push(PairedValue { value, conversation });
            }
        }
        for run in &mut runs {
            run.sort_by(|a, b| a.value.total_cmp(&b.value));
        }
        PairedSamples {
            runs,
            num_runs_of_a: self.num_runs_of_a,
            num_conversations: conversation_numbers.len(),
        }
    }
}

impl PairedSamples {
    /// The statistic in each of A's runs and in each of B's, if there are enough samples for it.
    pub fn of_each_run(&self, statistic: Statistic) -> [Option<Vec<f64>>; 2] {
        if self.runs[0].len() < statistic.fewest_samples() {
            return [None, None];
        }
        self.weighted(statistic, &vec![1.0; self.num_conversations])
    }

    /// Half the width of the 95% interval for B less A.
    pub fn half_width(&self, statistic: Statistic) -> Option<f64> {
        if self.num_conversations < 2 {
            return None;
        }
        let differences: Vec<f64> = (0..RESAMPLES)
            .into_par_iter()
            .map(|resample| self.resampled_difference(statistic, resample))
            .collect::<Option<_>>()?;
        // Resampling n items understates their variance by a factor of (n - 1) / n.
        let count = self.num_conversations as f64;
        let degrees = count - 1.0;
        let variance = sample_variance(&differences)? * count / degrees;
        Some(student_t(degrees) * variance.sqrt())
    }

    /// B less A, after drawing as many conversations as there are, with replacement.
    fn resampled_difference(&self, statistic: Statistic, resample: u64) -> Option<f64> {
        let mut rng = seed::rng(0, "resample", &[resample]);
        let mut times_drawn = vec![0.0; self.num_conversations];
        for _ in 0..self.num_conversations {
            times_drawn[rng.random_range(..self.num_conversations)] += 1.0;
        }
        let [a, b] = self.weighted(statistic, &times_drawn);
        Some(mean(&b?)? - mean(&a?)?)
    }

    /// The statistic in each of A's runs and in each of B's. Each conversation counts as many
    /// times as its weight says.
    fn weighted(&self, statistic: Statistic, weights: &[f64]) -> [Option<Vec<f64>>; 2] {
        let of_run = |run: &Vec<PairedValue>| {
            let values = run.iter().map(|paired| (paired.value, weights[paired.conversation]));
            weighted_statistic(values, statistic)
        };
        let (a, b) = self.runs.split_at(self.num_runs_of_a);
        [a.iter().map(of_run).collect(), b.iter().map(of_run).collect()]
    }
}
