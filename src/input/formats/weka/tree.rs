//! Linking a trace's streams into a tree: which turn launches each, and which turns wait for it.

use std::collections::HashMap;
use std::time::Duration;

use super::history::History;
use super::record::{Agent, Request, Trace};
use super::streams;
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::Result;
use crate::base::tree::{Join, Launch, SubAgent, TurnId};

type Stream<'a> = Vec<&'a Request>;

/// Where a sub-agent hangs on its parent.
#[derive(Clone, Copy)]
struct Link {
    launch: Launch,
    join_turn: Option<usize>,
    /// The recorded time that the launch stands for.
    origin: Duration,
}

/// When a sub-agent ran, and the number of its parent's turns that came before it.
struct Span {
    turns_before: usize,
    start: Duration,
    end: Duration,
}

struct TreeBuilder<'a> {
    trace: &'a Trace,
    tree: Conversation,
}

pub fn conversation(trace: Trace) -> Result<Conversation> {
    let mut builder = TreeBuilder { trace: &trace, tree: Conversation::default() };
    if !trace.main.requests.is_empty() {
        builder.add_agent(&trace.main, None)?;
    }
    Ok(builder.tree)
}

impl TreeBuilder<'_> {
    /// Adds an agent's streams, and then its sub-agents. Only the main agent has no `link`.
    fn add_agent(&mut self, agent: &Agent, link: Option<Link>) -> Result<()> {
        let streams: Vec<Stream> = streams::split(&agent.requests, &self.trace.blocks)
            .into_iter()
            .map(|indices| indices.into_iter().map(|index| &agent.requests[index]).collect())
            .collect();
        let (main, unmarked) = streams.split_first().expect("an agent has a request");
        let main_number = self.add_stream(agent.name.clone(), main, agent.system_tokens, link)?;

        let spans: Vec<Span> = unmarked.iter().map(|stream| span_of(stream, main)).collect();
        let own_links = links(&spans, main, main_number);
        for (stream, own_link) in unmarked.iter().zip(own_links) {
            let name = format!("stream-{}", self.tree.num_streams());
            let system_tokens = self.shared_system_tokens(agent, stream[0]);
            // A marked sub-agent is launched and joined as a whole, with all its streams.
            self.add_stream(name, stream, system_tokens, link.or(Some(own_link)))?;
        }
        self.tree.joins.extend(recorded_order(&streams, main_number));

        let marked_span = |subagent: &Agent| {
            let previous = main.iter().rposition(|own| own.position < subagent.position);
            let turns_before = previous.map_or(0, |turn| turn + 1);
            Span { turns_before, start: subagent.start, end: subagent.end() }
        };
        let spans: Vec<Span> = agent.subagents.iter().map(marked_span).collect();
        for (subagent, link) in agent.subagents.iter().zip(links(&spans, main, main_number)) {
            self.add_agent(subagent, Some(link))?;
        }
        Ok(())
    }

    /// Returns the stream's number.
    fn add_stream(
        &mut self,
        id: String,
        stream: &Stream,
        system_tokens: u32,
        link: Option<Link>,
    ) -> Result<usize> {
        let mut history = History::new(self.trace, system_tokens);
        let mut turns = Vec::with_capacity(stream.len());
        for (index, request) in stream.iter().enumerate() {
            let delay = match (index.checked_sub(1), link) {
                (Some(previous), _) => wait_between(stream[previous], request),
                (None, Some(link)) => Some(request.start.saturating_sub(link.origin)),
                (None, None) if request.has_time => Some(request.start),
                (None, None) => None,
            };
            let turn = history
                .next_prompt(request)
                .and_then(|prompt| Turn::traced(prompt, request.output_tokens, delay))
                .map_err(|error| error.at(format!("request {}", request.number)))?;
            turns.push(Turn { recorded_latency: request.latency, ..turn });
        }
        let conversation = Conversation { id, turns, ..Conversation::default() };
        match link {
            Some(Link { launch, join_turn, .. }) => {
                self.tree.add_subagent(SubAgent { conversation, launch }, join_turn);
            }
            None => self.tree = conversation,
        }
        Ok(self.tree.subagents.len())
    }

    /// A stream without a marker has its agent's system prompt only if the hashes show that.
    fn shared_system_tokens(&self, agent: &Agent, first: &Request) -> u32 {
        let Trace { blocks, block_size, .. } = self.trace;
        let asides = usize::from(streams::opens_with_aside(&agent.requests, blocks));
        let opening = agent.requests[asides..].iter().find(|request| request.hashes.len > 0);
        let shared = opening.map_or(0, |opening| blocks.shared(opening.hashes, first.hashes));
        if shared >= agent.system_tokens.div_ceil(*block_size) as usize {
            agent.system_tokens
        } else {
            0
        }
    }
}

/// The gap between the recorded times is trusted before `think_time`, which in real traces often
/// counts from an earlier request, and so holds the same wait twice.
fn wait_between(previous: &Request, request: &Request) -> Option<Duration> {
    if !previous.has_time || !request.has_time {
        return request.think_time;
    }
    let gap = request.start.saturating_sub(previous.end());
    match request.think_time {
        // Without the time of the answer, that is part of the gap.
        Some(think_time) if previous.latency.is_none() && previous.number + 1 == request.number => {
            Some(gap.min(think_time))
        }
        _ => Some(gap),
    }
}

fn span_of(stream: &Stream, main: &Stream) -> Span {
    let first = stream[0];
    let turns_before =
        main.partition_point(|own| (own.start, own.position) < (first.start, first.position));
    let end = stream.iter().map(|request| request.end()).fold(first.start, Duration::max);
    Span { turns_before, start: first.start, end }
}

/// A sub-agent hangs on the parent's turn before it, and holds back the first that came after its
/// end. Those with the same two turns are launched together, and keep their gaps from the first.
fn links(spans: &[Span], parent: &Stream, parent_number: usize) -> Vec<Link> {
    let turns_of = |span: &Span| {
        let later_turns = span.turns_before.max(1)..parent.len();
        (span.turns_before, later_turns.into_iter().find(|&turn| parent[turn].start >= span.end))
    };
    let mut first_starts = HashMap::new();
    for span in spans {
        let first = first_starts.entry(turns_of(span)).or_insert(span.start);
        *first = span.start.min(*first);
    }
    let mut links = Vec::with_capacity(spans.len());
    for span in spans {
        let (turns_before, join_turn) = turns_of(span);
        let first_start = first_starts[&(turns_before, join_turn)];
        let turn = turns_before.saturating_sub(1);
        let launching = parent[turn];
        let overlaps = turns_before == 0
            || (launching.latency > Some(Duration::ZERO) && first_start < launching.end());
        links.push(Link {
            launch: Launch { parent: TurnId { stream: parent_number, turn }, overlaps },
            join_turn,
            origin: if overlaps { launching.start } else { first_start },
        });
    }
    links
}

/// Among one agent's streams, a request waits for those that had ended before it began. The streams
/// are numbered from `first_number` on.
fn recorded_order(streams: &[Stream], first_number: usize) -> Vec<Join> {
    let id = |stream: usize, turn: usize| TurnId { stream: first_number + stream, turn };
    let mut joins = Vec::new();
    for (number, stream) in streams.iter().enumerate() {
        for (turn, request) in stream.iter().enumerate() {
            let mut ended = Vec::new();
            for (other, requests) in
                streams.iter().enumerate().filter(|&(other, _)| other != number)
            {
                let begun = &requests[..requests.partition_point(|own| own.start < request.start)];
                if let Some(turn) = begun.iter().rposition(|own| own.end() <= request.start) {
                    ended.push((id(other, turn), begun[turn]));
                }
            }
            // The latest of them has itself waited for those that ended before it.
            let Some(latest) = ended.iter().map(|(_, own)| own.start).max() else { continue };
            for (awaited, own) in ended {
                if own.start == latest || own.end() > latest {
                    joins.push(Join { held: id(number, turn), awaited });
                }
            }
        }
    }
    joins
}
