//! Finds the same request in every run, so that the sides are compared on the same work.

use std::collections::{BTreeMap, HashMap};

use super::bootstrap::{Bootstrap, ValuesByRun};
use super::side::Side;
use crate::analysis::metrics::RequestMetric;
use crate::analysis::statistic::{Statistic, weighted_statistic};
use crate::analysis::totals::has_sound_usage;
use crate::analysis::window::{WindowRequests, successes};
use crate::records::{Fields, Row};

/// The requests that succeeded in every run of both sides.
pub struct Pairs<'a> {
    /// One pair for each request, sorted by conversation and turn. A pair has a record from each of
    /// A's runs, and then one from each of B's.
    pairs: Vec<Vec<Row<'a>>>,
    parents: Parents<'a>,
    num_runs_of_a: usize,
    num_runs: usize,
}

/// Each sub-agent's id, with its parent's.
struct Parents<'a>(HashMap<&'a str, &'a str>);

/// One metric's values in the pairs that have it in every run.
pub struct PairedSamples {
    /// The values of each of A's runs and then of each of B's, in ascending order.
    runs: Vec<Vec<PairedValue>>,
    num_runs_of_a: usize,
    num_conversations: usize,
    /// This turns a statistic of the values into the figure.
    convert: fn(f64) -> f64,
}

#[derive(Clone, Copy)]
struct PairedValue {
    value: f64,
    /// The number of the request's conversation, counted from 0.
    conversation: usize,
}

impl<'a> Pairs<'a> {
    /// Pairs the requests of each run's most trimmed window.
    pub fn of([a, b]: [&'a Side; 2]) -> Self {
        let parents = Parents::of(a.runs.iter().flat_map(|(run, _)| run.records.iter()));
        let mut pairs = BTreeMap::<_, Vec<Row>>::new();
        for (run_index, (run, summary)) in a.runs.iter().chain(&b.runs).enumerate() {
            let successes = successes(&run.records);
            let warmup_percent = summary.windows.last().map_or(0.0, |window| window.warmup_percent);
            let part = summary.steady.and_then(|steady| steady.part);
            let requests = WindowRequests::of(run, &successes, part, warmup_percent);
            for &record in &successes[requests.num_before..][..requests.successes.len()] {
                let pair = pairs
                    .entry((parents.root_of(record), record.conversation_id(), record.turn()))
                    .or_default();
                // A pair takes one record from this run, and only if every earlier run gave one.
                if pair.len() == run_index {
                    pair.push(record);
                }
            }
        }
        let num_runs = a.runs.len() + b.runs.len();
        Self {
            pairs: pairs.into_values().filter(|pair| pair.len() == num_runs).collect(),
            parents,
            num_runs_of_a: a.runs.len(),
            num_runs,
        }
    }

    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    pub fn num_conversations(&self) -> usize {
        self.by_tree().count()
    }

    /// Sub-agents are resampled together with their main agent, as their times are not independent.
    fn by_tree(&self) -> impl Iterator<Item = &[Vec<Row<'a>>]> {
        self.pairs.chunk_by(|a, b| self.parents.root_of(a[0]) == self.parents.root_of(b[0]))
    }

    /// Counts the pairs whose prompts differ in length by over 5% between the sides' first runs.
    pub fn count_unlike_prompts(&self) -> usize {
        let mut unlike = 0;
        for pair in &self.pairs {
            if let Some(a) = pair[0].input_num_tokens()
                && let Some(b) = pair[self.num_runs_of_a].input_num_tokens()
                && a.abs_diff(b) > a / 20
            {
                unlike += 1;
            }
        }
        unlike
    }

    /// The hit rate is a ratio of two sums over requests, so it can be resampled as their times are.
    pub fn bootstrap_hit_rate(&self) -> Option<Bootstrap> {
        // Each conversation has its cached tokens and its input tokens in each run.
        let mut sums: Vec<Vec<[f64; 2]>> = Vec::new();
        for pairs in self.by_tree() {
            let mut by_run = vec![[0.0; 2]; self.num_runs];
            for pair in
                pairs.iter().filter(|pair| pair.iter().all(|&record| has_sound_usage(record)))
            {
                for ([cached, input], record) in by_run.iter_mut().zip(pair) {
                    *cached += f64::from(record.cached_tokens().unwrap_or(0));
                    *input += f64::from(record.input_num_tokens().unwrap_or(0));
                }
            }
            if by_run.iter().all(|&[_, input]| input > 0.0) {
                sums.push(by_run);
            }
        }
        Bootstrap::of(sums.len(), |weights| {
            let total = |run: usize, part: usize| -> f64 {
                sums.iter().zip(weights).map(|(own, weight)| weight * own[run][part]).sum()
            };
            let mut a: Vec<f64> =
                (0..self.num_runs).map(|run| total(run, 0) / total(run, 1)).collect();
            let b = a.split_off(self.num_runs_of_a);
            [Some(a), Some(b)]
        })
    }

    pub fn samples(&self, metric: RequestMetric) -> PairedSamples {
        let mut runs = vec![Vec::new(); self.num_runs];
        let mut conversation_numbers = HashMap::new();
        for pair in &self.pairs {
            let values = metric.known_values(pair);
            if values.len() < self.num_runs {
                continue;
            }
            let next_number = conversation_numbers.len();
            let root = self.parents.root_of(pair[0]);
            let conversation = *conversation_numbers.entry(root).or_insert(next_number);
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
            convert: std::convert::identity,
        }
    }
}

impl<'a> Parents<'a> {
    fn of(records: impl Iterator<Item = Row<'a>>) -> Self {
        let link =
            |record: Row<'a>| Some((record.conversation_id(), record.parent_conversation_id()?));
        Self(records.filter_map(link).collect())
    }

    /// The id of the main agent, however deeply sub-agents are nested.
    fn root_of(&self, record: Row<'a>) -> &'a str {
        let own_id = record.conversation_id();
        let ancestors = std::iter::successors(Some(own_id), |id| self.0.get(id).copied());
        // The bound ends a circle, which an edited file could have.
        ancestors.take(self.0.len() + 1).last().unwrap_or(own_id)
    }
}

impl PairedSamples {
    pub fn shown_as(self, convert: fn(f64) -> f64) -> Self {
        Self { convert, ..self }
    }

    /// The statistic in each of A's runs and in each of B's, if there are enough samples for it.
    pub fn of_each_run(&self, statistic: Statistic) -> ValuesByRun {
        if self.runs[0].len() < statistic.fewest_samples() {
            return [None, None];
        }
        self.weighted(statistic, &vec![1.0; self.num_conversations])
    }

    pub fn bootstrap(&self, statistic: Statistic) -> Option<Bootstrap> {
        Bootstrap::of(self.num_conversations, |weights| self.weighted(statistic, weights))
    }

    /// The statistic in each of A's runs and in each of B's. Each conversation counts as many
    /// times as its weight says.
    fn weighted(&self, statistic: Statistic, weights: &[f64]) -> ValuesByRun {
        let of_run = |run: &Vec<PairedValue>| {
            let values = run.iter().map(|paired| (paired.value, weights[paired.conversation]));
            weighted_statistic(values, statistic).map(self.convert)
        };
        let (a, b) = self.runs.split_at(self.num_runs_of_a);
        [a.iter().map(of_run).collect(), b.iter().map(of_run).collect()]
    }
}
