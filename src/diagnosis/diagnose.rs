//! The steps of a diagnosis, in order.

use serde::Serialize;

use super::causes::{Finding, Fix};
use super::changing_text::{ChangingText, Sighting, Versions};
use super::evidence::{AllEvidence, Evidence, NOTABLE_SHARE};
use super::forks::find_forks;
use super::log::{Request, Stream, streams_of};
use super::messages::{joined_text, role_of};
use super::reuse::Reuse;
use super::rewrite::Rewriter;
use super::sample::{Weighted, everything, sample};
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
    /// Whether the gain of all the fixes was divided among them by a sample of the conversations.
    pub is_sampled: bool,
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

/// A fix, and what it gains once those before it are made.
struct Trial<'a> {
    fix: Fix,
    evidence: &'a Evidence,
    hit_rate: f64,
    saved_tokens: u64,
}

type Progress<'a> = &'a mut dyn FnMut(u64, u64);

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

    /// `on_progress` is called again from the start for each pass over the requests.
    pub fn diagnose(&self, on_progress: Progress) -> Diagnosis {
        let all = everything(&self.streams);
        let as_logged = self.reuse_with(&[], &all, on_progress);
        let sample = sample(&self.streams);
        let (trials, fixed) = match &sample {
            Some(sample) => self.try_on_sample(sample, &all, as_logged, on_progress),
            None => self.try_fixes(&all, as_logged, on_progress),
        };

        let fixes = fixes_of(&trials);
        let mut causes: Vec<Finding> = trials.iter().map(Trial::finding).collect();
        if as_logged.share(fixed.of_template.tokens) >= NOTABLE_SHARE {
            causes.extend(self.finding_of_template(&fixed, &fixes));
        }
        let requests = self.streams.iter().map(|stream| stream.requests.len()).sum();
        let mut notable = self.notable_evidence().into_iter();
        Diagnosis {
            conversations: self.num_conversations,
            requests,
            requests_skipped: requests - as_logged.requests,
            input_tokens: as_logged.input,
            ideal_hit_rate: as_logged.hit_rate(),
            replay_hit_rate: as_logged.share(as_logged.ideal_of_prompts),
            causes,
            fixed: FixedFigures {
                input_tokens: fixed.input,
                ideal_hit_rate: fixed.hit_rate(),
                replay_hit_rate: fixed.share(fixed.ideal_of_prompts),
            },
            are_tools_unseen: notable.any(|(fix, _)| self.is_unseen(fix)),
            is_sampled: sample.is_some(),
            fixes,
        }
    }

    /// Each stream with the diagnosis's fixes made, in the input's order.
    pub fn fixed_streams(&self, diagnosis: &Diagnosis) -> impl Iterator<Item = Conversation> {
        (0..self.streams.len())
            .map(|position| self.rewriter.rewrite(&self.streams, position, &diagnosis.fixes, true))
    }

    fn finding_of_template(&self, fixed: &Reuse, fixes: &[Fix]) -> Option<Finding> {
        let (position, index) = fixed.of_template.first?;
        if let Some(evidence) = self.evidence.0.get(&Fix::Reasoning)
            && !fixes.contains(&Fix::Reasoning)
        {
            // The template is not to blame, and sending the reasoning back was found to gain too little.
            if self.renderer.layout.keeps_reasoning() {
                return None;
            }
            return Some(template::drops_reasoning(fixed, evidence.examples[0].clone()));
        }
        let stream = self.to_render(position, fixes);
        Some(template::rewrites_turns(fixed, &stream, index, self.renderer))
    }

    /// The fixes that are worth a trial, in order.
    fn notable_evidence(&self) -> Vec<(Fix, &Evidence)> {
        let notable_bytes =
            NOTABLE_SHARE * self.streams.iter().map(Stream::bytes).sum::<u64>() as f64;
        let fixes = Fix::in_order(self.renderer.layout.puts_tools_first()).into_iter();
        let with_evidence = fixes.filter_map(|fix| Some((fix, self.evidence.0.get(&fix)?)));
        with_evidence.filter(|(_, evidence)| evidence.lost_bytes as f64 >= notable_bytes).collect()
    }

    fn is_unseen(&self, fix: Fix) -> bool {
        !self.shows_tools && Fix::OF_TOOLS.contains(&fix)
    }

    /// Returns the fixes that gain, and the reuse with them all.
    fn try_fixes(
        &self,
        streams: &[Weighted],
        as_logged: Reuse,
        on_progress: Progress,
    ) -> (Vec<Trial<'_>>, Reuse) {
        let mut trials: Vec<Trial> = Vec::new();
        let mut latest = as_logged;
        // A fix that gains little is kept only if it may be clearing the way for a later one.
        let mut num_worthwhile = 0;
        let mut fixed = as_logged;
        for (fix, evidence) in self.notable_evidence() {
            if self.is_unseen(fix) {
                continue;
            }
            let reuse =
                self.reuse_with(&[fixes_of(&trials), vec![fix]].concat(), streams, on_progress);
            // A template may not show the change, or may refuse what the fix makes of a request.
            if reuse.digest == latest.digest || reuse.requests < latest.requests {
                continue;
            }
            let saved_tokens = latest.uncached().saturating_sub(reuse.uncached());
            trials.push(Trial { fix, evidence, hit_rate: reuse.hit_rate(), saved_tokens });
            latest = reuse;
            if as_logged.share(saved_tokens) >= NOTABLE_SHARE {
                num_worthwhile = trials.len();
                fixed = reuse;
            }
        }
        trials.truncate(num_worthwhile);
        (trials, fixed)
    }

    /// The sample chooses the fixes. Their whole gain is counted on `all`, and divided as in the sample.
    fn try_on_sample(
        &self,
        sample: &[Weighted],
        all: &[Weighted],
        as_logged: Reuse,
        on_progress: Progress,
    ) -> (Vec<Trial<'_>>, Reuse) {
        let sample_as_logged = self.reuse_with(&[], sample, on_progress);
        let (mut trials, sample_fixed) = self.try_fixes(sample, sample_as_logged, on_progress);
        if trials.is_empty() {
            return (trials, as_logged);
        }
        let fixed = self.reuse_with(&fixes_of(&trials), all, on_progress);
        let sample_gain = sample_fixed.hit_rate() - sample_as_logged.hit_rate();
        let sample_saved: u64 = trials.iter().map(|trial| trial.saved_tokens).sum();
        let saved = as_logged.uncached().saturating_sub(fixed.uncached());
        for trial in &mut trials {
            let share_to_come =
                (sample_fixed.hit_rate() - trial.hit_rate) / sample_gain.max(NOTABLE_SHARE);
            trial.hit_rate =
                fixed.hit_rate() - share_to_come * (fixed.hit_rate() - as_logged.hit_rate());
            trial.saved_tokens =
                (trial.saved_tokens as f64 / sample_saved as f64 * saved as f64) as u64;
        }
        (trials, fixed)
    }

    /// Tools that the template leaves out must not seem to part one request from the next.
    fn to_render(&self, position: usize, fixes: &[Fix]) -> Conversation {
        self.rewriter.rewrite(&self.streams, position, fixes, self.shows_tools)
    }

    fn reuse_with(&self, fixes: &[Fix], streams: &[Weighted], on_progress: Progress) -> Reuse {
        let stream_at = |position| self.to_render(position, fixes);
        Reuse::of(streams, stream_at, self.renderer, self.block_size, on_progress)
    }
}

fn fixes_of(trials: &[Trial]) -> Vec<Fix> {
    trials.iter().map(|trial| trial.fix).collect()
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
    Rewriter { forks: find_forks(streams), tools, instructions, questions }
}

impl Trial<'_> {
    fn finding(&self) -> Finding {
        let Evidence { cause, place, examples, moved_text, requests, .. } = self.evidence;
        Finding {
            cause: *cause,
            place: place.clone(),
            example: examples[0].clone(),
            further_examples: examples[1..].to_vec(),
            moved_text: moved_text.clone(),
            requests: *requests,
            lost_tokens: self.saved_tokens,
            hit_rate_after_fix: self.hit_rate,
            fix: self.fix.advice(),
            is_fixed_in_log: true,
        }
    }
}
