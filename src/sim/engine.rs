//! The simulated engine: slots, the prefix cache, and the time that work takes.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use rand::RngExt;
use xxhash_rust::xxh3::xxh3_64;

use super::cache::TierHits;
use super::config::{Router, SimConfig, Tier};
use super::counters::EngineCounters;
use super::model::SimModel;
use super::replica::{Admission, SimReplica};
use super::request::{SimRequest, SimSequence};
use super::response_store::ResponseStore;
use crate::base::clock::Time;
use crate::base::seed;

pub struct Engine {
    pub config: SimConfig,
    pub replicas: Vec<SimReplica>,
    pub counters: EngineCounters,
    model: SimModel,
    requests_routed: Cell<u64>,
    responses: RefCell<ResponseStore>,
}

impl Engine {
    pub fn new(config: SimConfig, model: SimModel) -> Self {
        let replicas = (0..config.replicas).map(|_| SimReplica::new(&config)).collect();
        Self {
            config,
            replicas,
            counters: EngineCounters::default(),
            model,
            requests_routed: Cell::new(0),
            responses: RefCell::default(),
        }
    }

    /// Decides the answer and the replica, or says why the request is refused.
    pub fn accept(
        &self,
        request: &mut SimRequest,
        session_id: Option<&[u8]>,
    ) -> Result<SimSequence, String> {
        self.responses.borrow_mut().add_history(request)?;
        let prompt = match &request.raw_prompt {
            Some(text) => self.model.encode(text),
            None => self.model.render(&request.messages, &request.tools),
        };
        let prompt = prompt.map_err(|error| error.message)?;

        let context_length = self.config.context_length;
        let room = context_length.saturating_sub(prompt.len() as u32);
        if room == 0 {
            return Err(format!(
                "the maximum context length is {context_length} tokens, and the prompt has {}",
                prompt.len()
            ));
        }
        let min_tokens = request.min_tokens.unwrap_or(0);
        if request.max_tokens.is_some_and(|max_tokens| max_tokens < min_tokens.max(1)) {
            return Err("max_tokens must be at least 1, and at least min_tokens".into());
        }

        let answer = self.model.answer(&prompt, |natural_length| {
            let wanted = request.max_tokens.unwrap_or(natural_length.max(min_tokens));
            wanted.min(room)
        });
        let reached_limit = request.max_tokens.is_some() || answer.len() == room as usize;
        let mut response_id = None;
        if request.is_stored {
            response_id = Some(self.responses.borrow_mut().store(request, answer.concat()));
        }
        Ok(SimSequence {
            response_id,
            prompt,
            salt: request.salt,
            replica: self.route(session_id),
            answer,
            reached_limit,
            cached_tokens: 0,
            reloaded_tokens: 0,
            queue_ms: 0.0,
        })
    }

    /// Returns the index of the replica that serves the next request.
    fn route(&self, session_id: Option<&[u8]>) -> usize {
        let request_number = self.requests_routed.get();
        self.requests_routed.set(request_number + 1);
        let pick = match (self.config.router, session_id) {
            (Router::Sticky, Some(session_id)) => xxh3_64(session_id),
            (Router::Sticky, None) | (Router::RoundRobin, _) => request_number,
            (Router::Random, _) => seed::rng(0, "router", &[request_number]).random(),
        };
        (pick % self.replicas.len() as u64) as usize
    }

    /// Waits for admission and for the prefill, then calls `emit` with each token's position when the
    /// token is due. `emit` returns false if the client has hung up, which ends the generation.
    pub async fn generate(
        &self,
        sequence: &mut SimSequence,
        arrived: Time,
        mut emit: impl AsyncFnMut(&SimSequence, usize) -> bool,
    ) {
        let mut admission = self.wait_for_admission(sequence).await;
        // One that did not wait starts when it arrived, so the simulator's own work does not delay it.
        let started = if admission.has_waited { Time::now() } else { arrived };
        sequence.queue_ms = started.ms_since(arrived);
        let _running = self.counters.running.enter();
        self.take_hits(sequence, admission.hits());
        let ttft_ms = self.ttft_ms(sequence);

        for position in 0..sequence.answer.len() {
            // Every token is timed from the start, so that the timers' lateness does not add up.
            let due_ms = ttft_ms + position as f64 * self.config.token_gap_ms;
            let due = started + Duration::from_secs_f64(due_ms / 1e3);
            due.sleep_until().await;
            if position == 0 {
                admission.mark_computed(&sequence.prompt);
            }
            admission.grow(sequence.prompt_tokens() + position);
            if position + 1 == sequence.answer.len() {
                self.store_answer(sequence, &mut admission);
            }
            if !emit(sequence, position).await {
                return;
            }
        }
    }

    async fn wait_for_admission(&self, sequence: &SimSequence) -> Admission<'_> {
        let _waiting = self.counters.waiting.enter();
        self.replicas[sequence.replica].admit(&sequence.prompt, sequence.salt).await
    }

    /// Counts the hits, and corrupts the answer if `--corrupt` asks.
    fn take_hits(&self, sequence: &mut SimSequence, hits: TierHits) {
        sequence.cached_tokens = hits.gpu + hits.offload;
        sequence.reloaded_tokens = hits.offload;
        self.counters.add_prompt(sequence.prompt_tokens(), hits);
        if self.hits_corrupt_tier(hits) {
            self.model.corrupt(&mut sequence.answer);
        }
    }

    fn hits_corrupt_tier(&self, hits: TierHits) -> bool {
        match self.config.corrupt {
            Some(Tier::Gpu) => hits.gpu > 0,
            Some(Tier::Offload) => hits.offload > 0,
            None => false,
        }
    }

    /// The time from the start of work to the first token.
    fn ttft_ms(&self, sequence: &SimSequence) -> f64 {
        let uncached_tokens = sequence.prompt_tokens() - sequence.cached_tokens;
        let prefill_us = uncached_tokens as f64 * self.config.prefill_us_per_token;
        let reload_us = sequence.reloaded_tokens as f64 * self.config.reload_us_per_token;
        self.config.base_ttft_ms + (prefill_us + reload_us) / 1e3
    }

    fn store_answer(&self, sequence: &SimSequence, admission: &mut Admission) {
        let mut tokens = sequence.prompt.clone();
        if self.model.append_text(&mut tokens, &sequence.answer.concat()).is_err() {
            return;
        }
        // The last token is never fed back to the model, so it is not cached. In an answer that
        // ended by itself, that token is the unseen end marker.
        if sequence.reached_limit {
            tokens.pop();
        }
        admission.add_answer(&tokens);
    }
}
