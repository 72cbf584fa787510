//! Requests that run together and wait for room, against an engine that works in steps.

use std::collections::VecDeque;

use proptest::prelude::*;
use rand::RngExt;

use super::*;
use crate::base::seed::{self, property_config};

const BLOCK: u32 = 16;

struct Request {
    conversation: usize,
    /// Each unit is a block. The prompt's come first, and then the answer's.
    units: Vec<u32>,
    prompt: usize,
    sent_ms: f64,
    admitted_ms: f64,
    hit: usize,
    generated: u32,
}

/// A pool as two plain lists, in which a block is known by its conversation and its place.
struct Engine {
    capacity: usize,
    now_ms: f64,
    waiting: VecDeque<Request>,
    running: Vec<Request>,
    /// The least recently released comes first.
    free: Vec<(usize, usize)>,
}

impl Engine {
    fn blocks_in_use(&self) -> usize {
        self.running
            .iter()
            .map(|request| request.prompt + request.generated.div_ceil(BLOCK) as usize)
            .sum()
    }

    fn evict(&mut self) {
        let excess = (self.blocks_in_use() + self.free.len()).saturating_sub(self.capacity);
        self.free.drain(..excess);
    }

    /// Gives each answer a token and admits one request if it fits. Returns those that have ended.
    fn step(&mut self) -> Vec<Request> {
        for request in &mut self.running {
            request.generated += 1;
        }
        self.evict();
        self.now_ms += 5.0;
        let promised: usize = self.running.iter().map(|request| request.units.len()).sum();
        if let Some(mut request) =
            self.waiting.pop_front_if(|next| promised + next.units.len() <= self.capacity)
        {
            let own = request.conversation;
            request.hit =
                (0..request.prompt).take_while(|&place| self.free.contains(&(own, place))).count();
            self.free.retain(|&(conversation, _)| conversation != own);
            self.now_ms += 3.0 * (request.prompt - request.hit) as f64;
            request.admitted_ms = self.now_ms;
            self.running.push(request);
            self.evict();
        }
        let is_over = |request: &mut Request| {
            request.generated == (request.units.len() - request.prompt) as u32 * BLOCK
        };
        let ended: Vec<Request> = self.running.extract_if(.., is_over).collect();
        for request in &ended {
            self.free
                .extend((0..request.units.len()).rev().map(|place| (request.conversation, place)));
        }
        ended
    }
}

fn run_of(capacity_blocks: usize, clients: usize, open: usize, seed: u64) -> Run {
    let mut rng = seed::rng(seed, "overload", &[]);
    let mut builder = RunBuilder::new(BLOCK);
    builder.run.info.server.cache.block_size = Some(BLOCK);
    let mut engine = Engine {
        capacity: capacity_blocks,
        now_ms: 0.0,
        waiting: VecDeque::new(),
        running: Vec::new(),
        free: Vec::new(),
    };
    let mut idle: Vec<(usize, Vec<u32>)> = (0..open).map(|id| (id, Vec::new())).collect();
    let mut conversations = open;
    while builder.records.len() < 200 {
        while engine.waiting.len() + engine.running.len() < clients {
            let (mut conversation, mut units) = idle.swap_remove(rng.random_range(..idle.len()));
            if units.len() > 40 {
                conversation = conversations;
                conversations += 1;
                units.clear();
            }
            let prompt = units.len() + rng.random_range(3..12);
            units.resize(prompt + rng.random_range(1..4), conversation as u32);
            let sent_ms = engine.now_ms + 0.2;
            engine.waiting.push_back(Request {
                conversation,
                units,
                prompt,
                sent_ms,
                admitted_ms: 0.0,
                hit: 0,
                generated: 0,
            });
        }
        for request in engine.step() {
            let record = builder.send(
                request.conversation,
                &request.units,
                request.prompt,
                request.hit as u32 * BLOCK,
            );
            record.start_time_ms = Some(request.sent_ms);
            record.ttft_ms = Some(request.admitted_ms - request.sent_ms);
            record.end_time_ms = engine.now_ms + 0.1;
            idle.push((request.conversation, request.units));
        }
    }
    // The audit must see the requests that took room while the last of these ran.
    let cut_ms =
        engine.running.iter().map(|request| request.admitted_ms).fold(engine.now_ms, f64::min);
    builder
        .records
        .retain(|record| record.start_time_ms.unwrap() + record.ttft_ms.unwrap() < cut_ms);
    builder.finish()
}

#[test]
fn at_any_load_the_bounds_hold_the_size_and_the_model_gives_the_hits() {
    let config = ProptestConfig { cases: 24, ..property_config() };
    proptest!(config, |(blocks in 150..600usize, clients in 1..30usize, spare in 1..20usize, seed: u64)| {
        let cache = audited(&mut run_of(blocks, clients, clients + spare, seed));
        let truth = blocks as u64 * u64::from(BLOCK);
        assert_bounds_hold(&cache.capacity, truth);
        prop_assert!(cache.explained_share >= Some(0.98), "{:?}", cache.explained_share);
        prop_assert!(size(&cache.capacity).is_none_or(|size| (size / truth as f64 - 1.0).abs() < 0.03));
    });
}

#[test]
fn a_pool_that_running_requests_fill_is_not_taken_for_a_small_one() {
    let cache = audited(&mut run_of(400, 16, 18, 0));
    assert_near(size(&cache.capacity), 6400.0, 0.01);
    assert_eq!(count(&cache, Verdict::Unknown), 0);
}

#[test]
fn without_a_stream_the_queue_time_places_a_request() {
    let mut run = run_of(400, 20, 24, 0);
    for index in 0..run.records.len() {
        run.records.update(index, |record| {
            record.server_queue_ms = record.ttft_ms.take();
        });
    }
    assert_bounds_hold(&audited(&mut run).capacity, 6400);
}
