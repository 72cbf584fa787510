//! `--trace-scale`: making a trace's requests smaller or larger, with the same shares in common.

use crate::base::blocks::Block;
use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::base::text::grouped;
use crate::base::traced_prompt::{MOST_TOKENS, TracedMessage};

/// Scales one stream's prompts and answers.
pub fn scale_trace(conversation: &mut Conversation, scale: f64) -> Result<()> {
    let scaled = |tokens: u32| (f64::from(tokens) * scale).round() as u32;
    // Each message of the latest prompt has the tokens up to its end, before and after scaling.
    let mut ends: Vec<(u32, u32)> = Vec::new();
    for turn in &mut conversation.turns {
        let Some(traced) = &mut turn.traced_prompt else {
            return Err(Error::usage("--trace-scale: the input is text, and not a trace of sizes")
                .hint("use --fit-context or --max-prompt-length"));
        };
        if scaled(traced.tokens.max(turn.answer_tokens.unwrap_or(0))) > MOST_TOKENS {
            let most = grouped(MOST_TOKENS.into());
            return Err(Error::usage(format!(
                "--trace-scale would make a request of over {most} tokens"
            )));
        }
        ends.truncate(traced.kept);
        for message in &mut traced.added {
            let (start, scaled_start) = ends.last().copied().unwrap_or_default();
            let end = start + message.tokens();
            scale_blocks(message, start, scaled);
            traced.tokens = scaled_start + message.tokens();
            ends.push((end, traced.tokens));
        }
        if let Some((_, empty)) = &mut traced.unfilled {
            *empty = scaled(empty.start)..scaled(empty.end);
        }
        turn.answer_tokens = turn.answer_tokens.map(|tokens| scaled(tokens).max(1));
    }
    Ok(())
}

/// It is each block's end that is rounded, so errors do not add up. A block that two prompts share
/// is at the same place in both, and so gets the same length.
fn scale_blocks(message: &mut TracedMessage, mut start: u32, scaled: impl Fn(u32) -> u32) {
    let mut blocks: Vec<Block> = message.blocks.iter().collect();
    for (_, tokens) in &mut blocks {
        let end = start + *tokens;
        *tokens = scaled(end) - scaled(start);
        start = end;
    }
    // Servers refuse an empty message.
    blocks[0].1 = blocks[0].1.max(1);
    message.blocks = blocks.into_iter().filter(|&(_, tokens)| tokens > 0).collect();
}
