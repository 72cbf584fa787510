//! The steps of a diagnosis, in order.

use serde::Serialize;

use super::causes::{Finding, Fix};
use super::changing_text::{ChangingText, Sighting, Versions};
use super::evidence::{AllEvidence, Evidence, NOTABLE_SHARE};
use super::log::{Request, Stream, streams_of};
use super::messages::{joined_text, role_of};
use super::reuse::Reuse;
use super::rewrite::Rewriter;
use super::tools::Tools;
use super::{history, template};
use crate::base::conversation::{Conversation, Role};
use crate::prefix::PromptRenderer;

#[derive(Serialize)]
pub struct Diagnosis {
    pub conversations: usize,
    pub requests: usize,
    /// The template or the tokenizer refused these, or one before them. They are in no figure.
    pub requests_skipped: usize,
    pub input_tokens: u64,
    pub ideal_hit_rate: f64,
    /// What a replay of the input can hit. Its server gives other answers, so the recorded ones miss.
    pub replay_hit_rate: f64,
    /// They are in the order in which to fix them.
    pub causes: Vec<Finding>,
    /// The same figures for the requests that `--write-fixed` writes.
    pub fixed: FixedFigures,
    /// Whether the tools change, and the chat template leaves them out of the prompt.
    pub are_tools_unseen: bool,
    #[serde(skip)]
    fixes: Vec<Fix>,
}

#[derive(Serialize)]
pub struct FixedFigures {
    pub input_tokens: u64,
    pub ideal_hit_rate: f64,
    pub replay_hit_rate: f64,
}

pub struct Diagnoser<'a> {
    streams: Vec<Stream<'a>>,
    num_conversations: usize,
    renderer: &'a PromptRenderer<'a>,
    shows_tools: bool,
    block_size: u32,
    rewriter: Rewriter,
    evidence: AllEvidence,
}

/// A fix, and the reuse with it and with those before it.
struct Trial<'a> {
    fix: Fix,
    evidence: &'a Evidence,
    reuse: Reuse,
    saved_tokens: u64,
}

impl<'a> Diagnoser<'a> {
    /// Compares the requests, all of which must have text.
    pub fn new(
        conversations: &'a [Conversation],
        renderer: &'a PromptRenderer<'a>,
        block_size: u32,
    ) -> Self {
        let streams = streams_of(conversations);
        let mut evidence = AllEvidence::default();
        history::add_evidence(&streams, &mut evidence);
        let rewriter =
            find_changing_parts(&streams, renderer.layout.puts_tools_first(), &mut evidence);
        Self {
            streams,
            num_conversations: conversations.len(),
            renderer,
            shows_tools: renderer.layout.shows_tools(),
            block_size,
            rewriter,
            evidence,
        }
    }

    /// `on_progress` is called again from the start for each fix that is tried.
    pub fn diagnose(&self, mut on_progress: impl FnMut(u64, u64)) -> Diagnosis {
        let requests = || self.streams.iter().flat_map(|stream| &stream.requests);
        let notable_bytes =
            NOTABLE_SHARE * requests().map(|own| own.bytes.total() as f64).sum::<f64>();
        let as_logged = self.reuse_with(&[], &mut on_progress);
        let is_notable = |tokens: u64| as_logged.share(tokens) >= NOTABLE_SHARE;

        let mut trials: Vec<Trial> = Vec::new();
        let mut are_tools_unseen = false;
        for fix in Fix::in_order(self.renderer.layout.puts_tools_first()) {
            let evidence = self.evidence.0.get(&fix);
            let Some(evidence) = evidence.filter(|own| own.lost_bytes as f64 >= notable_bytes)
            else {
                continue;
            };
            if !self.shows_tools && Fix::OF_TOOLS.contains(&fix) {
                are_tools_unseen = true;
                continue;
            }
            let before = trials.last().map_or(as_logged, |trial| trial.reuse);
            let fixes: Vec<Fix> = trials.iter().map(|trial| trial.fix).chain([fix]).collect();
            let reuse = self.reuse_with(&fixes, &mut on_progress);
            // A template may not show the change, or may refuse what the fix makes of a request.
            if reuse.digest == before.digest || reuse.requests < before.requests {
                continue;
            }
            let saved_tokens = before.uncached().saturating_sub(reuse.uncached());
            trials.push(Trial { fix, evidence, reuse, saved_tokens });
        }
        // A fix that gains little is kept only if it may be clearing the way for a later one.
        while trials.pop_if(|last| !is_notable(last.saved_tokens)).is_some() {}

        let fixes: Vec<Fix> = trials.iter().map(|trial| trial.fix).collect();
        let fixed = trials.last().map_or(as_logged, |trial| trial.reuse);
        let mut causes: Vec<Finding> = trials.iter().map(Trial::finding).collect();
        if let Some((position, index)) = fixed.of_template.first
            && is_notable(fixed.of_template.tokens)
        {
            let stream = self.to_render(position, &fixes);
            let lacks_reasoning =
                self.evidence.0.contains_key(&Fix::Reasoning) && !fixes.contains(&Fix::Reasoning);
            causes.push(template::finding(&fixed, &stream, index, self.renderer, lacks_reasoning));
        }
        Diagnosis {
            conversations: self.num_conversations,
            requests: requests().count(),
            requests_skipped: requests().count() - as_logged.requests,
            input_tokens: as_logged.input,
            ideal_hit_rate: as_logged.share(as_logged.ideal),
            replay_hit_rate: as_logged.share(as_logged.ideal_of_prompts),
            causes,
            fixed: FixedFigures {
                input_tokens: fixed.input,
                ideal_hit_rate: fixed.share(fixed.ideal),
                replay_hit_rate: fixed.share(fixed.ideal_of_prompts),
            },
            are_tools_unseen,
            fixes,
        }
    }

    /// Each stream with the diagnosis's fixes made, in the input's order.
    pub fn fixed_streams(&self, diagnosis: &Diagnosis) -> impl Iterator<Item = Conversation> {
        let streams = self.streams.iter().enumerate();
        streams.map(|(position, stream)| {
            self.rewriter.rewrite(stream, position, &diagnosis.fixes, true)
        })
    }

    /// Tools that the template leaves out must not seem to part one request from the next.
    fn to_render(&self, position: usize, fixes: &[Fix]) -> Conversation {
        self.rewriter.rewrite(&self.streams[position], position, fixes, self.shows_tools)
    }

    fn reuse_with(&self, fixes: &[Fix], on_progress: &mut impl FnMut(u64, u64)) -> Reuse {
        let stream_at = |position| self.to_render(position, fixes);
        Reuse::of(self.streams.len(), stream_at, self.renderer, self.block_size, on_progress)
    }
}

/// Compares the instructions, the first questions and the tools of all the requests.
fn find_changing_parts<'a>(
    streams: &'a [Stream<'a>],
    are_tools_first: bool,
    all: &mut AllEvidence,
) -> Rewriter {
    let mut find = |fix: Fix, versions: Versions, name_of: &dyn Fn(u64) -> String| {
        let (changing, evidence) = ChangingText::find(versions, fix, name_of);
        all.0.extend(evidence.map(|evidence| (fix, evidence)));
        changing
    };
    let instructions_of = |request: &'a Request, _| {
        let shared_bytes_after = if are_tools_first { 0 } else { request.bytes.tools };
        let text = request.instructions.as_deref().and_then(joined_text);
        Vec::from_iter(text.map(|text| Sighting { scope: 0, text, shared_bytes_after }))
    };
    let instructions = find(Fix::InstructionText, Versions::of(streams, instructions_of), &|_| {
        "the system prompt".into()
    });

    let question_of = |request: &'a Request, index| {
        let first = request
            .step
            .rest
            .first()
            .filter(|part| index == 0 && role_of(&part.group) == Role::User);
        let text = first.and_then(|part| joined_text(&part.group));
        Vec::from_iter(text.map(|text| Sighting { scope: 0, text, shared_bytes_after: 0 }))
    };
    let questions = find(Fix::QuestionText, Versions::of(streams, question_of), &|_| {
        "the first user message".into()
    });

    let mut tools = Tools::of(streams);
    let descriptions = Versions::of(streams, |request, _| {
        let of_instructions = if are_tools_first { request.bytes.instructions } else { 0 };
        // On average, half of the tools follow any one of them.
        let shared_bytes_after = request.bytes.tools / 2 + of_instructions;
        request.tools.iter().filter_map(|&id| tools.description(id, shared_bytes_after)).collect()
    });
    let name_of = |scope| format!("the description of the tool {}", tools.name(scope));
    let of_descriptions = find(Fix::ToolText, descriptions, &name_of);
    tools.steady(streams, &of_descriptions);
    tools.add_evidence(streams, all);
    Rewriter { tools, instructions, questions }
}

impl Trial<'_> {
    fn finding(&self) -> Finding {
        let Evidence { cause, place, examples, requests, .. } = self.evidence;
        Finding {
            cause: *cause,
            place: place.clone(),
            example: examples[0].clone(),
            further_examples: examples[1..].to_vec(),
            requests: *requests,
            lost_tokens: self.saved_tokens,
            hit_rate_after_fix: self.reuse.share(self.reuse.ideal),
            fix: self.fix.advice(),
            is_fixed_in_log: true,
        }
    }
}
