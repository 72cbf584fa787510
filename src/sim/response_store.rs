//! The responses that a later request may name in place of its history.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::request::{SimMessage, SimRequest};

/// The oldest responses are forgotten, so that the memory is bounded.
const MOST_STORED: NonZeroUsize = NonZeroUsize::new(1 << 14).unwrap();

pub struct ResponseStore {
    /// Each response has the history up to its own answer, without any system prompt.
    histories: LruCache<String, Vec<SimMessage>>,
    num_made: u64,
}

impl Default for ResponseStore {
    fn default() -> Self {
        Self { histories: LruCache::new(MOST_STORED), num_made: 0 }
    }
}

impl ResponseStore {
    /// Puts the history that the request names after its system prompt.
    pub fn add_history(&mut self, request: &mut SimRequest) -> Result<(), String> {
        let Some(id) = &request.previous_response_id else { return Ok(()) };
        let history = self.histories.get(id).ok_or(format!("no response has the id {id:?}"))?;
        let opening = request.messages.iter().take_while(|own| own.role == "system").count();
        request.messages.splice(opening..opening, history.iter().cloned());
        Ok(())
    }

    /// Returns the new response's id.
    pub fn store(&mut self, request: &SimRequest, answer: String) -> String {
        self.num_made += 1;
        let id = format!("resp_{}", self.num_made);
        let mut history = request.messages.clone();
        history.retain(|message| message.role != "system");
        history.push(SimMessage { role: "assistant".into(), text: answer });
        self.histories.put(id.clone(), history);
        id
    }
}
