//! The simulated model: a chat template, a tokenizer, and answers that follow from the prompt.

use std::cell::RefCell;
use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::ops::Range;

use lru::LruCache;
use rand::RngExt;
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::request::SimMessage;
use crate::base::conversation::{Message, Role};
use crate::base::error::Result;
use crate::base::seed;
use crate::model::{Cutter, Renderer, Tokenizer, Vocabulary, WordCache};

// The tokens that open and close a ChatML message have ids outside any tokenizer's range.
const CHAT_ML_START: u32 = u32::MAX;
const CHAT_ML_END: u32 = u32::MAX - 1;

const MAX_CACHED_TEXTS: NonZeroUsize = NonZeroUsize::new(1 << 16).unwrap();
/// The tokens in an answer that no limit cuts.
const NATURAL_LENGTH: Range<u32> = 16..64;

pub struct SimModel {
    tokenizer: Tokenizer,
    /// The model's own chat template. Without one, prompts are rendered as ChatML.
    template: Option<Renderer>,
    cutter: Cutter,
    words: WordCache,
    vocabulary: Vocabulary,
    /// The tokens of the vocabulary's words.
    word_tokens: HashMap<String, WordTokens>,
    /// The tokens of recent texts, by the text's hash. A history is sent again with every turn, and
    /// tokenizing it again would stall other streams.
    cached_texts: RefCell<LruCache<u128, Box<[u32]>>>,
}

/// The two tokens that a one-token word can be.
struct WordTokens {
    at_start: u32,
    after_space: u32,
}

impl SimModel {
    pub fn new(tokenizer: Tokenizer, template: Option<Renderer>) -> Result<Self> {
        let vocabulary = Vocabulary::new(&tokenizer)?;
        let mut word_tokens = HashMap::new();
        for index in 0..vocabulary.len() {
            let word = vocabulary.get(index);
            if let Ok(tokens) = tokenizer.encode(&format!("{word} {word}"))
                && let [at_start, after_space] = tokens[..]
            {
                word_tokens.insert(word.to_owned(), WordTokens { at_start, after_space });
            }
        }
        Ok(Self {
            cutter: Cutter::new(&tokenizer),
            words: WordCache::new(),
            tokenizer,
            template,
            vocabulary,
            word_tokens,
            cached_texts: RefCell::new(LruCache::new(MAX_CACHED_TEXTS)),
        })
    }

    /// Tokenizes a whole prompt. The result is not cached, because it is unlikely to come again.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        match self.encode_known_words(text) {
            Some(tokens) => Ok(tokens),
            None => self.tokenizer.encode(text),
        }
    }

    /// Tokenizes a part of a prompt onto the end of `tokens`, and caches the result.
    pub fn append_text(&self, tokens: &mut Vec<u32>, text: &str) -> Result<()> {
        if let Some(known) = self.encode_known_words(text) {
            tokens.extend(known);
            return Ok(());
        }
        let mut cached_texts = self.cached_texts.borrow_mut();
        let encoded = cached_texts.try_get_or_insert(xxh3_128(text.as_bytes()), || {
            let words = self.cutter.cut_into_words(text);
            self.words.encode(&words, &self.tokenizer).map(Vec::into_boxed_slice)
        })?;
        tokens.extend_from_slice(encoded);
        Ok(())
    }

    /// Tokenizes a text by looking its words up, or returns None if one is not in the vocabulary.
    ///
    /// Generated and traced prompts are nothing but one-token words. Looking those up is many
    /// times quicker than the tokenizer, which would take minutes over a large trace.
    fn encode_known_words(&self, text: &str) -> Option<Vec<u32>> {
        let mut follows_space = text.starts_with(' ');
        let words = text.strip_prefix(' ').unwrap_or(text);
        let mut tokens = Vec::new();
        for word in words.split(' ') {
            let known = self.word_tokens.get(word)?;
            tokens.push(if follows_space { known.after_space } else { known.at_start });
            follows_space = true;
        }
        Some(tokens)
    }

    /// Returns the tokens of a chat, up to where the assistant is to speak.
    pub fn render(&self, messages: &[SimMessage], tools: &Value) -> Result<Vec<u32>> {
        let Some(text) = self.render_template(messages, tools) else {
            return self.render_chat_ml(messages, tools);
        };
        let mut tokens = Vec::new();
        for piece in self.cutter.cut(&text) {
            self.append_text(&mut tokens, piece)?;
        }
        Ok(tokens)
    }

    /// Returns None if there is no template, a role is unknown, or the template fails.
    fn render_template(&self, messages: &[SimMessage], tools: &Value) -> Option<String> {
        let template = self.template.as_ref()?;
        let mut template_messages = Vec::new();
        for message in messages {
            let role: Role = serde_json::from_value(json!(message.role)).ok()?;
            let message = Message::new(role, message.text.as_str());
            template_messages.push(template.prepare(&message));
        }
        let mut variables = Map::new();
        if !tools.is_null() {
            variables.insert("tools".to_owned(), tools.clone());
        }
        template.render(&template_messages, &variables).ok()
    }

    fn render_chat_ml(&self, messages: &[SimMessage], tools: &Value) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        if !tools.is_null() {
            self.append_chat_ml_message(&mut tokens, "system", &tools.to_string())?;
        }
        for message in messages {
            self.append_chat_ml_message(&mut tokens, &message.role, &message.text)?;
        }
        self.append_chat_ml_header(&mut tokens, "assistant")?;
        Ok(tokens)
    }

    fn append_chat_ml_message(&self, tokens: &mut Vec<u32>, role: &str, text: &str) -> Result<()> {
        self.append_chat_ml_header(tokens, role)?;
        self.append_text(tokens, text)?;
        tokens.push(CHAT_ML_END);
        self.append_text(tokens, "\n")
    }

    fn append_chat_ml_header(&self, tokens: &mut Vec<u32>, role: &str) -> Result<()> {
        tokens.push(CHAT_ML_START);
        self.append_text(tokens, &format!("{role}\n"))
    }

    /// Returns the text of each of the answer's tokens. `choose_length` is given the length at
    /// which the answer would end by itself. A longer answer to a prompt starts with a shorter one.
    pub fn answer(&self, prompt: &[u32], choose_length: impl FnOnce(u32) -> u32) -> Vec<String> {
        let mut hash = Xxh3::new();
        for token in prompt {
            hash.update(&token.to_le_bytes());
        }
        let mut rng = seed::rng(hash.digest(), "answer", &[]);
        let length = choose_length(rng.random_range(NATURAL_LENGTH));

        let mut answer = Vec::with_capacity(length as usize);
        for position in 0..length {
            let separator = if position == 0 { "" } else { self.vocabulary.separator() };
            let word = self.vocabulary.random(&mut rng);
            answer.push(format!("{separator}{word}"));
        }
        answer
    }

    /// Changes every word from the middle on, as a model does once it has strayed.
    pub fn corrupt(&self, answer: &mut [String]) {
        let first_word = self.vocabulary.get(0);
        let second_word = self.vocabulary.get(1);
        let middle = answer.len() / 2;
        for token_text in &mut answer[middle..] {
            let word = token_text.trim_start();
            let other_word = if word == first_word { second_word } else { first_word };
            *token_text = token_text.replace(word, other_word);
        }
    }
}
