//! The length of a prompt, as the server is taken to lay it out.

use serde_json::{Map, Value};

use super::layout::{LaidOutMessages, Layout};
use super::span::{count_stand_ins, spans, stand_in};
use crate::base::conversation::Message;
use crate::model::TokenCache;
use crate::workload::CHARACTERS_PER_TOKEN;

pub struct PromptSizer<'a> {
    pub layout: Layout,
    /// Without a tokenizer, sizes are estimates.
    pub tokens: Option<TokenCache<'a>>,
    pub image_patch_size: usize,
}

impl PromptSizer<'_> {
    /// A message that has a count of its own is not tokenized again.
    pub fn count(&self, messages: &[Message], fields: &Map<String, Value>) -> u64 {
        // A template that refuses these messages may still take the conversation that they are from.
        let text = self
            .render(&self.layout, messages, fields)
            .or_else(|| self.render(&Layout::ChatMl, messages, fields))
            .unwrap_or_default();
        if let Some(spans) = self.tokens.as_ref().and_then(|tokens| spans(&text, tokens)) {
            return spans.iter().map(|(_, span)| u64::from(span.len())).sum();
        }
        let (named_tokens, other_bytes) = count_stand_ins(&text);
        named_tokens + other_bytes.div_ceil(CHARACTERS_PER_TOKEN) as u64
    }

    fn render(
        &self,
        layout: &Layout,
        messages: &[Message],
        fields: &Map<String, Value>,
    ) -> Option<String> {
        let mut laid_out = LaidOutMessages::default();
        for message in messages {
            let mut message = message.clone();
            if let Some(tokens) = message.tokens
                && message.content.is_string()
            {
                message.content = stand_in(0, 0..tokens).into();
            }
            layout.add(&mut laid_out, message, self.image_patch_size);
        }
        layout.render(&laid_out, fields)
    }
}
