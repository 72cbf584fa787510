//! The server's context: fitting the input to it, or else saying how much of the load will not fit.

use std::collections::HashMap;

use rayon::prelude::*;

use super::source::{history_rule, length_rule};
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::Result;
use crate::base::text::{counted, grouped};
use crate::base::warning::{Warning, WarningCode};
use crate::dialect::{Codec, RequestOptions};
use crate::input::{self, Notes};
use crate::model::{Model, TokenCache, Tokenizer};
use crate::plan::{ClaimedTurn, Plan};
use crate::prefix::{LayoutChoice, PromptSizer};
use crate::report::WorkBar;
use crate::spec::RunSpec;
use crate::workload::{ContextRule, FitContext, Fitted, Overflow};

/// A warning may delay the first request by the tokenizing of this much text, which takes about a
/// second of one core. Beyond it, an even sample of the conversations stands for them all.
const MOST_BYTES_FOR_WARNING: u64 = 2 << 20;
/// Counting stops where a conversation outgrows the context, which few texts take more bytes for.
const MOST_BYTES_PER_TOKEN: u64 = 8;

pub struct Context<'a> {
    spec: &'a RunSpec,
    tokens: u64,
    tokenizer: Option<&'a Tokenizer>,
    sizer: PromptSizer<'a>,
    fixed_max_tokens: Option<u32>,
}

/// The estimated numbers of requests that the context is too short for.
#[derive(Default)]
struct Misfits {
    failing: usize,
    /// These are never sent, as an earlier turn of their conversation fails.
    cut_off: usize,
    /// These get a shorter answer than planned.
    shortened: usize,
}

impl<'a> Context<'a> {
    pub fn new(
        spec: &'a RunSpec,
        tokens: u64,
        model: &'a Model,
        options: &RequestOptions,
    ) -> Result<Self> {
        let tokenizer = model.tokenizer();
        let (layout, _) = LayoutChoice::of(model, options);
        let sizer = PromptSizer {
            layout: layout.compile()?,
            tokens: tokenizer.map(TokenCache::new),
            image_patch_size: spec.input.image_patch_size,
        };
        let fixed_max_tokens = Codec::new(options.clone())?.fixed_max_tokens();
        Ok(Self { spec, tokens, tokenizer, sizer, fixed_max_tokens })
    }

    fn with_rule<T>(&self, work: impl FnOnce(&ContextRule) -> T) -> T {
        work(&ContextRule {
            context_tokens: self.tokens,
            history_rule: history_rule(self.spec),
            lengths: length_rule(self.spec),
            fixed_max_tokens: self.fixed_max_tokens,
            count_prompt: &|messages, fields| self.sizer.count(messages, fields),
        })
    }

    /// Returns the conversations that are left.
    pub fn fit_all(
        &self,
        mut conversations: Vec<Conversation>,
        mode: FitContext,
        notes: &mut Notes,
    ) -> Result<Vec<Conversation>> {
        let mut bar = WorkBar::new("measuring answers", !self.spec.display.progress);
        let on_progress = |done, total| bar.show(done, total);
        length_rule(self.spec).measure_answers(&mut conversations, self.tokenizer, on_progress)?;
        let results: Vec<Fitted> = self.with_rule(|rule| {
            conversations.par_iter_mut().map(|conversation| rule.fit(conversation, mode)).collect()
        });

        let mut kept = Vec::new();
        for (conversation, result) in conversations.into_iter().zip(results) {
            match result {
                Fitted::Unchanged => {}
                Fitted::Cut => notes.add(input::CUT_FOR_CONTEXT),
                Fitted::Windowed => notes.add(input::WINDOWED),
                Fitted::Skipped => notes.add(input::SKIPPED_FOR_CONTEXT),
            }
            if result != Fitted::Skipped {
                kept.push(conversation);
            }
        }
        Ok(kept)
    }

    /// Says why requests may be too long although the input was fitted.
    pub fn warning_after_fitting(&self) -> Option<Warning> {
        let has_no_limit = self.fixed_max_tokens.or(length_rule(self.spec).typical().max).is_none();
        let message = if self.spec.server.context_length > Some(self.tokens) {
            format!(
                "The server states a context of {} tokens, so requests that were fitted to a longer \
                 one may fail. Leave out --context-length.",
                grouped(self.tokens)
            )
        } else if has_no_limit {
            "Answers have no limit, so they were fitted at their recorded lengths, and a longer one \
             can make a later request fail. Give --limit-max-tokens.".to_owned()
        } else {
            return None;
        };
        Some(Warning::new(WarningCode::ContextExceeded, message))
    }

    /// `shortens_answers` says whether the server takes a prompt that leaves too little room for its
    /// answer.
    pub fn warning(
        &self,
        conversations: &[Conversation],
        plan: &Plan,
        shortens_answers: bool,
    ) -> Option<Warning> {
        let Misfits { failing, cut_off, shortened } =
            self.count_misfits(conversations, plan, shortens_answers);
        let context = format!("the context of {} tokens", grouped(self.tokens));
        let mut message = match (failing, shortened) {
            (0, 0) => return None,
            (0, _) => format!(
                "About {} will have room for only part of the answer in {context}.",
                counted(shortened, "request")
            ),
            _ => format!(
                "About {} will not fit {context}, counting the chat template and the answers. \
                 Each will fail, and end its conversation.",
                counted(failing, "request")
            ),
        };
        if cut_off > 0 {
            message += &format!(" That cuts off {}.", counted(cut_off, "later turn"));
        }
        if failing > 0 && shortened > 0 {
            message += &format!(
                " Another {} will get a shorter answer than planned.",
                grouped(shortened as u64)
            );
        }
        if plan.duration.is_some() || self.spec.input.repeat {
            message += " That is for one whole pass over the input.";
        }
        if plan.shard.count > 1 {
            message += " That is for each shard.";
        }
        message += &self.advice(conversations);
        Some(Warning::new(WarningCode::ContextExceeded, message))
    }

    fn count_misfits(
        &self,
        conversations: &[Conversation],
        plan: &Plan,
        shortens_answers: bool,
    ) -> Misfits {
        let (overflows, stride) = self.sample_overflows(conversations);
        let mut misfits = Misfits::default();
        // A run that goes by the clock may get to any request, and a later pass is like the first.
        let mut plan = Plan { repeat: None, ..*plan };
        plan.early_stop &= !self.spec.input.repeat && !self.spec.load.warmup_step;
        let outline_of = |index: usize| conversations[index].outline();
        plan.rehearse_order(outline_of, |ClaimedTurn { conversation, turn }| {
            let Some(of_streams) = overflows.get(&conversation) else { return true };
            let overflow = of_streams[turn.stream];
            let num_turns = conversations[conversation].stream(turn.stream).turns.len();
            let later_turns = num_turns - turn.turn - 1;
            let turn_number = turn.turn as u64 + 1;
            let lacks_room = overflow.with_answer.is_some_and(|first| turn_number >= first);
            let fails =
                overflow.with_prompt == Some(turn_number) || (lacks_room && !shortens_answers);
            if fails {
                misfits.failing += stride;
                misfits.cut_off += stride * later_turns;
            } else if lacks_room {
                misfits.shortened += stride;
            }
            !fails
        });
        misfits
    }

    fn advice(&self, conversations: &[Conversation]) -> String {
        /// The chat template's own tokens do not shrink with the trace.
        const USABLE_SHARE: f64 = 0.8;
        let size = |turn: &Turn| Some(turn.traced_prompt.as_ref()?.tokens + turn.answer_tokens?);
        let Some(largest) =
            conversations.iter().flat_map(Conversation::all_turns).filter_map(size).max()
        else {
            return " Add --fit-context cut, skip or window.".into();
        };
        let given = self.spec.input.reading.trace_scale.unwrap_or(1.0);
        let scale = given * USABLE_SHARE * (self.tokens as f64 / f64::from(largest)).min(1.0);
        let decimals = (1.0 - scale.log10().floor()).max(0.0) as usize;
        format!(
            " Add --fit-context cut or skip, or shrink the trace with --trace-scale {scale:.decimals$}."
        )
    }

    /// The overflows by conversation and stream, and the number of conversations that each stands for.
    fn sample_overflows(
        &self,
        conversations: &[Conversation],
    ) -> (HashMap<usize, Vec<Overflow>>, usize) {
        self.with_rule(|rule| {
            let is_in_doubt = |&index: &usize| {
                conversations[index].streams().any(|stream| rule.is_in_doubt(stream))
            };
            let in_doubt: Vec<usize> =
                (0..conversations.len()).into_par_iter().filter(is_in_doubt).collect();
            let bytes_to_count = |&index: &usize| {
                let prompts = conversations[index].all_turns().flat_map(|turn| &turn.prompt);
                // Rendering a turn takes as long as tokenizing some text, even if it has a count.
                let bytes =
                    prompts.map(|own| 64 + own.tokens.map_or(own.text().len() as u64, |_| 0));
                bytes.sum::<u64>().max(64).min(self.tokens.saturating_mul(MOST_BYTES_PER_TOKEN))
            };
            let bytes: u64 = in_doubt.iter().map(bytes_to_count).sum();
            let stride = bytes.div_ceil(MOST_BYTES_FOR_WARNING).max(1) as usize;
            let sample = in_doubt.par_iter().step_by(stride);
            let of_streams = |index: usize| {
                conversations[index].streams().map(|own| rule.overflow(own)).collect()
            };
            (sample.map(|&index| (index, of_streams(index))).collect(), stride)
        })
    }
}
