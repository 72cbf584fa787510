//! A trace's record, read into requests with checked sizes and times.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

use super::blocks::{BlockList, BlockTree, items_of};
use crate::base::error::{Error, Result};
use crate::input::values::{id_text, milliseconds, normalize_numbers, seconds};

/// The whole trace, a request and a sub-agent all have some of these fields.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object in braces")]
pub struct Entry<'a> {
    id: Value,
    agent_id: Value,
    /// The tokens that each hash stands for.
    block_size: Value,
    /// If this is "global", equal hashes in two traces are the same block.
    hash_id_scope: Option<String>,
    tool_tokens: Value,
    system_tokens: Value,
    /// Only a request has none.
    #[serde(borrow)]
    requests: Option<Vec<Entry<'a>>>,
    /// When it began, in seconds.
    t: Value,
    duration_ms: Value,
    /// The seconds that a request took.
    api_time: Value,
    /// The seconds between the previous answer and this request.
    think_time: Value,
    model: Value,
    #[serde(rename = "in")]
    input_tokens: Value,
    #[serde(rename = "out")]
    output_tokens: Value,
    #[serde(borrow)]
    hash_ids: Option<&'a RawValue>,
}

pub struct Trace {
    pub block_size: u32,
    pub blocks: BlockTree,
    pub main: Agent,
}

/// The main agent, or one that the trace marks as a sub-agent.
pub struct Agent {
    pub name: String,
    /// Its place among its parent's entries.
    pub position: usize,
    pub start: Duration,
    pub duration: Option<Duration>,
    /// The tokens of its tools and its system prompt.
    pub system_tokens: u32,
    /// There is at least one, unless the whole trace has none. They are in the order of their times.
    pub requests: Vec<Request>,
    pub subagents: Vec<Agent>,
}

pub struct Request {
    /// Its place among the trace's requests, counted from 1.
    pub number: usize,
    /// Its place among its agent's entries.
    pub position: usize,
    pub start: Duration,
    /// A request without a time is taken to follow the entry before it.
    pub has_time: bool,
    pub latency: Option<Duration>,
    pub think_time: Option<Duration>,
    pub model: Value,
    pub input_tokens: u32,
    pub output_tokens: u32,
    pub hashes: BlockList,
    /// The seed of the tokens that no hash covers.
    pub own_seed: u64,
}

impl Request {
    pub fn end(&self) -> Duration {
        self.start + self.latency.unwrap_or_default()
    }
}

impl Agent {
    pub fn end(&self) -> Duration {
        match self.duration {
            Some(duration) => self.start + duration,
            None => self.requests.iter().map(Request::end).max().unwrap_or(self.start),
        }
    }
}

struct TraceReader {
    /// It tells this trace from every other.
    key: u64,
    blocks: BlockTree,
    num_requests: usize,
}

impl Trace {
    pub fn read(record: Entry) -> Result<Self> {
        let Some(block_size) = count(&record.block_size, "block_size")?.filter(|&size| size > 0)
        else {
            return Err(Error::input("`block_size` must be at least 1"));
        };
        if record.requests.is_none() {
            return Err(Error::input("`requests` is missing"));
        }
        let mut hasher = Xxh3::new();
        record.add_to_key(&mut hasher);
        let key = hasher.digest();
        let scope = record.hash_id_scope.as_deref().unwrap_or_default();
        let scope = if scope.trim().eq_ignore_ascii_case("global") { xxh3_64(b"") } else { key };
        let mut reader = TraceReader { key, blocks: BlockTree::new(scope), num_requests: 0 };
        let mut main = reader.agent(&record, 0, Duration::ZERO)?;
        main.name = id_text(&record.id).unwrap_or_default();
        Ok(Self { block_size, blocks: reader.blocks, main })
    }
}

impl Entry<'_> {
    /// Only values go into the key, so that it is the same however the file was laid out.
    fn add_to_key(&self, hasher: &mut Xxh3) {
        for value in [&self.id, &self.t, &self.input_tokens, &self.output_tokens] {
            hasher.update(format!("{},", normalize_numbers(value.clone())).as_bytes());
        }
        for entry in self.requests.iter().flatten() {
            entry.add_to_key(hasher);
        }
    }
}

impl TraceReader {
    fn agent(&mut self, entry: &Entry, position: usize, start: Duration) -> Result<Agent> {
        let tool_tokens = count(&entry.tool_tokens, "tool_tokens")?.unwrap_or(0);
        let system_tokens = count(&entry.system_tokens, "system_tokens")?.unwrap_or(0);
        let mut agent = Agent {
            name: id_text(&entry.agent_id).unwrap_or_default(),
            position,
            start,
            duration: milliseconds(&entry.duration_ms, "duration_ms")?,
            system_tokens: tool_tokens.saturating_add(system_tokens),
            requests: Vec::new(),
            subagents: Vec::new(),
        };
        let entries = entry.requests.as_deref().unwrap_or_default();
        // A sub-agent's times count from its own start, if the first of them lies before that.
        let first_time = entries.first().and_then(|first| seconds(&first.t, "t").ok()?);
        let origin =
            if first_time.is_some_and(|time| time < start) { start } else { Duration::ZERO };

        let mut latest_end = start;
        let mut previous = ("", BlockList::default());
        for (position, entry) in entries.iter().enumerate() {
            let place = format!("request {}", self.num_requests + 1);
            let time = seconds(&entry.t, "t").map_err(|error| error.at(&place))?;
            let recorded_start = time.map(|time| origin + time);
            if entry.requests.is_some() {
                let subagent = self.agent(entry, position, recorded_start.unwrap_or(latest_end))?;
                latest_end = subagent.end();
                if !subagent.requests.is_empty() {
                    agent.subagents.push(subagent);
                }
                continue;
            }
            let mut request =
                self.request(entry, &mut previous).map_err(|error| error.at(&place))?;
            request.position = position;
            request.has_time = time.is_some();
            request.start =
                recorded_start.unwrap_or(latest_end + request.think_time.unwrap_or_default());
            latest_end = request.end();
            agent.requests.push(request);
        }
        agent.requests.sort_by_key(|request| request.start);
        // An agent that only launches others is stood in for by the first of them.
        if agent.requests.is_empty() && !agent.subagents.is_empty() {
            let mut first = agent.subagents.remove(0);
            first
                .subagents
                .extend(agent.subagents.into_iter().map(|other| Agent { position: 0, ..other }));
            return Ok(Agent { position, ..first });
        }
        Ok(agent)
    }

    /// `previous` is the latest list of hashes, with its text.
    fn request<'a>(
        &mut self,
        entry: &Entry<'a>,
        previous: &mut (&'a str, BlockList),
    ) -> Result<Request> {
        self.num_requests += 1;
        let (Some(input_tokens), Some(output_tokens)) =
            (count(&entry.input_tokens, "in")?, count(&entry.output_tokens, "out")?)
        else {
            return Err(Error::input("`in` or `out` is missing"));
        };
        let items = items_of(entry.hash_ids.map_or("[]", RawValue::get))?;
        let hashes = self.blocks.add(items, *previous)?;
        *previous = (items, hashes);
        Ok(Request {
            number: self.num_requests,
            position: 0,
            start: Duration::ZERO,
            has_time: false,
            latency: seconds(&entry.api_time, "api_time")?,
            think_time: seconds(&entry.think_time, "think_time")?,
            model: entry.model.clone(),
            input_tokens,
            output_tokens,
            hashes,
            own_seed: xxh3_64_with_seed(&(self.num_requests as u64).to_le_bytes(), self.key),
        })
    }
}

fn count(value: &Value, key: &str) -> Result<Option<u32>> {
    serde_json::from_value(normalize_numbers(value.clone()))
        .map_err(|_| Error::input(format!("`{key}` is not a number of tokens: {value}")))
}
