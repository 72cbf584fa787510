//! Runs that are made up request by request, beside a plain LRU list.

use std::collections::HashMap;

use rand::RngExt;

use super::{Cache, audited};
use crate::base::seed;
use crate::prefix::{Node, Path, Prefixes};
use crate::records::{Fields, Record, Run, TokenSource, Verdict};

/// A run under construction, whose tree has a node for every `unit` tokens.
pub struct RunBuilder {
    pub run: Run,
    /// The run gets these when it is audited or finished.
    pub records: Vec<Record>,
    unit: u32,
    nodes: HashMap<Vec<u32>, u32>,
    /// The most recent last.
    recency: Vec<u32>,
}

impl RunBuilder {
    pub fn new(unit: u32) -> Self {
        let prefixes =
            Some(Prefixes { nodes: vec![Node { parent: 0, length: 0 }], ..Prefixes::default() });
        let mut run = Run { prefixes, ..Run::default() };
        run.info.server.cache.block_size = Some(1);
        Self { run, records: Vec::new(), unit, nodes: HashMap::new(), recency: Vec::new() }
    }

    fn path(&mut self, units: &[u32]) -> Vec<u32> {
        let (nodes, mut parent) = (&mut self.run.prefixes.as_mut().unwrap().nodes, 0);
        let node = |length: usize| {
            parent = *self.nodes.entry(units[..length].to_vec()).or_insert_with(|| {
                nodes.push(Node { parent, length: length as u32 * self.unit });
                nodes.len() as u32 - 1
            });
            parent
        };
        (1..=units.len()).map(node).collect()
    }

    /// What an LRU cache of each size would hit.
    pub fn hits<const N: usize>(&mut self, prompt: &[u32], sizes: [u32; N]) -> [u32; N] {
        let path = self.path(prompt);
        sizes.map(|size| {
            let held =
                &self.recency[self.recency.len().saturating_sub((size / self.unit) as usize)..];
            (path.iter().take_while(|node| held.contains(node)).count() as u32 * self.unit)
                .min(prompt.len() as u32 * self.unit - 1)
        })
    }

    /// The first `prompt` units are the request, and the rest its answer.
    pub fn send(&mut self, id: usize, units: &[u32], prompt: usize, cached: u32) -> &mut Record {
        let path = self.path(units);
        self.recency.retain(|node| !path.contains(node));
        self.recency.extend(path.iter().rev());
        let turns =
            self.run.prefixes.as_mut().unwrap().conversations.entry(id.to_string()).or_default();
        let turn =
            Path { prompt: path[prompt - 1], answered: path[units.len() - 1], ..Path::default() };
        *turns = [turns, &[turn][..]].concat().into();
        let start = 1e6 * self.records.len() as f64;
        self.records.push(Record {
            conversation_id: id.to_string(),
            turn: turns.len() as u32,
            start_time_ms: Some(start),
            ttft_ms: Some(10.0),
            end_time_ms: start + 5e5,
            input_num_tokens: Some(prompt as u32 * self.unit),
            token_source: Some(TokenSource::Server),
            cached_tokens: Some(cached),
            ..Record::default()
        });
        self.records.last_mut().unwrap()
    }

    pub fn audited(&mut self) -> Cache {
        self.run.records = self.records.iter().cloned().collect();
        audited(&mut self.run)
    }

    pub fn finish(self) -> Run {
        Run { records: self.records.into_iter().collect(), ..self.run }
    }

    pub fn verdicts(&mut self) -> Vec<Verdict> {
        self.audited();
        self.run.records.iter().map(|record| record.cache_verdict().unwrap()).collect()
    }
}

/// 400 requests over 20 open conversations, with two tiers. `adjust` gets the first tier's hits.
pub fn chats(sizes: [u32; 2], mut adjust: impl FnMut(&mut Record, u32)) -> Run {
    let (mut builder, mut rng) = (RunBuilder::new(50), seed::rng(0, "chats", &[]));
    let mut open: Vec<(usize, Vec<u32>)> = (0..20).map(|id| (id, vec![0, 0])).collect();
    for number in 20..420 {
        let (id, units) = &mut open[rng.random_range(..20usize)];
        if units.len() > 25 {
            (*id, *units) = (number, vec![0, 0]);
        }
        units.extend(vec![number as u32; rng.random_range(2..8)]);
        let [first, both] = builder.hits(&units[..units.len() - 1], sizes);
        adjust(builder.send(*id, units, units.len() - 1, both), first);
    }
    builder.run.info.settings.max_active_conversations = Some(20);
    builder.finish()
}
