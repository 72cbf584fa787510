//! Going through a load's conversations, a batch at a time and on every core.

use std::path::Path;

use rayon::prelude::*;

use super::count_check::tokenizer_differs;
use super::counting;
use super::output_file::with_live_answers;
use super::server_prompts::{self, ServerPrompts};
use super::transcript::{self, Transcript, TranscriptIndex, TreeTranscript};
use super::verify::verify;
use crate::base::conversation::Turn;
use crate::base::error::{Error, Result};
use crate::base::text::counted;
use crate::base::warning::{Warning, WarningCode};
use crate::input::write_conversations;
use crate::model::{TokenCache, Tokenizer};
use crate::prefix::{
    BATCH_SIZE, Dialogue, Generated, PrefixBuilder, PromptRenderer, TemplateSource, TurnTokens,
};
use crate::records::{Facts, Record, RecordTable, Run, Unaudited, Verification};
use crate::transport::Secrets;
use crate::workload::{HistoryRule, standalone_requests};

pub struct Auditor<'a> {
    unaudited: &'a Unaudited,
    tokenizer: Option<&'a Tokenizer>,
    secrets: &'a Secrets,
    transcripts: Vec<TranscriptIndex>,
    /// This is asked before each conversation, from any thread.
    should_stop: &'a (dyn Fn() -> bool + Sync),
}

#[derive(Clone, Copy, PartialEq)]
pub enum AuditEnd {
    Finished,
    Stopped,
}

/// What one stream adds to the run's results.
struct AuditedStream {
    id: String,
    /// These are the records of its answered turns, each with its position.
    records: Vec<(usize, Record)>,
    verification: Verification,
    turns: Vec<TurnTokens>,
}

impl<'a> Auditor<'a> {
    pub fn new(
        unaudited: &'a Unaudited,
        num_records: usize,
        tokenizer: Option<&'a Tokenizer>,
        secrets: &'a Secrets,
        should_stop: &'a (dyn Fn() -> bool + Sync),
    ) -> Result<Self> {
        let transcripts = transcript::index(unaudited, num_records)?;
        Ok(Self { unaudited, tokenizer, secrets, transcripts, should_stop })
    }

    /// Fills in the records' token counts, and the run's prefixes and verification.
    pub fn audit(&self, run: &mut Run, mut on_progress: impl FnMut(u64, u64)) -> Result<AuditEnd> {
        let setup = &self.unaudited.setup;
        let tokens = self.tokenizer.map(|own| TokenCache::stoppable(own, self.should_stop));
        let renderer = match &tokens {
            Some(tokens) => Some(PromptRenderer {
                layout: setup.layout.compile()?,
                tokens,
                history_rule: setup.history_rule,
                synthesizer: setup.synthesizer.as_ref(),
                image_patch_size: setup.image_patch_size,
            }),
            None => None,
        };
        let mut builder = PrefixBuilder::default();
        let mut tokenized = Vec::new();
        let mut verification = Verification::default();
        for (number, batch) in self.transcripts.chunks(BATCH_SIZE).enumerate() {
            on_progress((number * BATCH_SIZE) as u64, self.transcripts.len() as u64);
            // Only one core can add to the tree, so the others go on to the next batch meanwhile.
            let ((), audited) = rayon::join(
                || builder.extend(tokenized.drain(..)),
                || self.audit_batch(batch, &run.records, renderer.as_ref()),
            );
            for stream in audited? {
                for (position, record) in stream.records {
                    run.records.set(position, &record);
                }
                verification.add(stream.verification);
                tokenized.push((stream.id, stream.turns));
            }
            if (self.should_stop)() {
                return Ok(AuditEnd::Stopped);
            }
        }
        builder.extend(tokenized);

        let num_audited: usize = self.transcripts.iter().map(TranscriptIndex::num_attempts).sum();
        if num_audited < run.records.len() {
            let num_lost = run.records.len() - num_audited;
            let message = format!(
                "The text of the last {} never reached the disk, or has been lost. The token counts, \
                 the cache audit and any --output-file leave them out.",
                counted(num_lost, "request")
            );
            run.info.warnings.push(Warning::new(WarningCode::AuditUnfinished, message));
            verification.unchecked += num_lost as u64;
        }
        if setup.verify_output {
            run.info.verification = Some(verification);
        }
        if let Some(renderer) = &renderer {
            renderer.tokens.forget();
            run.prefixes = Some(builder.finish(renderer, run.info.shard.is_some()));
            // An audit that is made again finds the same.
            if !run.has_warning(WarningCode::TokenizerDiffers) {
                run.info.warnings.extend(tokenizer_differs(run));
            }
        }
        Ok(AuditEnd::Finished)
    }

    /// Makes the run's prefixes again from the server's own tokens, if the local ones are missing or
    /// differ. Should the server fail to give them all, the prefixes stay as they were.
    pub fn use_server_tokens(
        &self,
        run: &mut Run,
        server: &ServerPrompts,
        mut on_progress: impl FnMut(u64, u64),
    ) -> Result<()> {
        if !server_prompts::are_needed(run) {
            return Ok(());
        }
        let Some(opening_tokens) = server.opening_tokens() else { return Ok(()) };
        let records = &run.records;
        let tokenize = |transcript: &Transcript| {
            let dialogue = dialogue(transcript, self.unaudited.setup.history_rule);
            server.tokenize(transcript, &dialogue, self.should_stop)
        };
        let mut builder = PrefixBuilder::default();
        for (number, batch) in self.transcripts.chunks(BATCH_SIZE).enumerate() {
            on_progress((number * BATCH_SIZE) as u64, self.transcripts.len() as u64);
            let transcripts = self.read_streams(batch, records)?;
            let tokenized: Option<Vec<_>> = transcripts.par_iter().map(tokenize).collect();
            let Some(tokenized) = tokenized else { return Ok(()) };
            for (transcript, turns) in transcripts.iter().zip(tokenized) {
                builder.add(&transcript.id, turns);
            }
        }
        let mut prefixes = builder.finish_as(TemplateSource::Server, opening_tokens, false);
        if let Some(local) = &run.prefixes {
            prefixes.take_resent_from(local);
        }
        run.prefixes = Some(prefixes);
        Ok(())
    }

    fn audit_batch(
        &self,
        batch: &[TranscriptIndex],
        records: &RecordTable,
        renderer: Option<&PromptRenderer>,
    ) -> Result<Vec<AuditedStream>> {
        let audit_tree = |index| -> Result<Vec<AuditedStream>> {
            let streams = self.read(index, records)?.streams.into_par_iter();
            Ok(streams.filter_map(|stream| self.audit_stream(stream, renderer)).collect())
        };
        let trees: Vec<_> = batch.par_iter().map(audit_tree).collect::<Result<_>>()?;
        Ok(trees.into_iter().flatten().collect())
    }

    /// Returns None if the audit is to stop.
    fn audit_stream(
        &self,
        mut transcript: Transcript,
        renderer: Option<&PromptRenderer>,
    ) -> Option<AuditedStream> {
        if (self.should_stop)() {
            return None;
        }
        let setup = &self.unaudited.setup;
        let mut verification = Verification::default();
        if setup.verify_output {
            verify(&transcript, self.secrets, &mut verification);
        }
        // The counts come first, since the tree needs those of answers that the server did not count.
        counting::fill_in(&mut transcript, setup, renderer.map(|renderer| renderer.tokens));
        let mut turns = Vec::new();
        if let Some(renderer) = renderer {
            turns = renderer.tokenize(&dialogue(&transcript, setup.history_rule));
        }
        let answered = transcript.answered.into_iter().flatten();
        let records = answered.map(|turn| (turn.position, turn.record)).collect();
        Some(AuditedStream { id: transcript.id, records, verification, turns })
    }

    /// Writes the file of `-o`. Call it once `audit` has finished.
    pub fn write_conversations(&self, path: &Path, records: &RecordTable) -> Result<()> {
        let synthesizer = self.unaudited.setup.synthesizer.as_ref();
        // The file has no place to say that a count is missing, so a stop does not end the counting.
        let tokens = self.tokenizer.map(TokenCache::new);
        let mut failure: Option<Error> = None;
        let transcripts =
            self.transcripts.iter().map_while(|index| match self.read(index, records) {
                Ok(transcript) => Some(transcript),
                Err(error) => {
                    failure = Some(error);
                    None
                }
            });
        let conversations = transcripts
            .flat_map(|own| with_live_answers(own, tokens.as_ref(), self.secrets))
            .flat_map(|conversation| standalone_requests(conversation, synthesizer));
        write_conversations(path, conversations)?;
        failure.map_or(Ok(()), Err)
    }

    fn read(&self, index: &TranscriptIndex, records: &RecordTable) -> Result<TreeTranscript> {
        index.read(self.unaudited, records, self.secrets)
    }

    fn read_streams(
        &self,
        batch: &[TranscriptIndex],
        records: &RecordTable,
    ) -> Result<Vec<Transcript>> {
        let trees: Vec<TreeTranscript> =
            batch.par_iter().map(|index| self.read(index, records)).collect::<Result<_>>()?;
        Ok(trees.into_iter().flat_map(|tree| tree.streams).collect())
    }
}

fn dialogue(transcript: &Transcript, history_rule: HistoryRule) -> Dialogue<'_> {
    let mut answers = Vec::new();
    let turns = &transcript.conversation.turns;
    for (index, (turn, answered)) in turns.iter().zip(&transcript.answered).enumerate() {
        let Some(answered) = answered else {
            answers.push(None);
            continue;
        };
        let answer = &answered.answer;
        let record = &answered.record;
        let is_tool_call = answer.content.is_empty() && !answer.other.is_empty();
        let has_reasoned = !answer.reasoning.is_empty()
            || record.reasoning_tokens > Some(0)
            || record.hidden_tokens.is_some();
        let mut unseen_tokens = None;
        let is_thrown_away = turn.traced_prompt.is_some()
            && turns.get(index + 1).and_then(Turn::traced_answer).is_none();
        if has_reasoned || is_tool_call || is_thrown_away {
            unseen_tokens = Some(record.output_num_tokens.unwrap_or(0));
        }
        answers.push(Some(Generated {
            content: answer.content.as_str().into(),
            reasoning: &answer.reasoning,
            unseen_tokens,
            ended_by_itself: record.ended_by_itself(),
            is_tool_call,
            is_recorded: false,
            has_substitute: answer.substitute.is_some(),
            message: history_rule.live_message(answer),
        }));
    }
    if transcript.has_unanswered_turn {
        answers.push(None);
    }
    Dialogue {
        id: &transcript.id,
        play: &transcript.play,
        conversation: &transcript.conversation,
        answers,
    }
}
