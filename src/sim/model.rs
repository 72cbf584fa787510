//! The simulated model: a chat template, a tokenizer, and answers that follow from the prompt.

use std::cell::RefCell;
use std::collections::HashMap;
use std::num::NonZeroUsize;

use lru::LruCache;
use rand::RngExt;
use serde_json::{Value, json};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::base::conversation::{Message, Role};
use crate::base::error::Result;
use crate::base::seed;
use crate::model::Renderer;
use crate::model::{Cutter, Tokenizer, Vocabulary};

/// The template's markers, outside any vocabulary.
const START: u32 = u32::MAX;
const END: u32 = u32::MAX - 1;
const REMEMBERED_TEXTS: NonZeroUsize = NonZeroUsize::new(1 << 16).unwrap();
/// The tokens in an answer that no limit cuts.
const NATURAL_LENGTH: std::ops::Range<u32> = 16..64;

pub struct Model {
    tokenizer: Tokenizer,
    template: Option<Renderer>,
    cutter: Cutter,
    words: Vocabulary,
    /// Each word's token at the start of a text, and after a space.
    word_tokens: HashMap<String, [u32; 2]>,
    /// A history is sent again with every turn. Tokenizing it again would stall other streams.
    encoded: RefCell<LruCache<u128, Box<[u32]>>>,
}

impl Model {
    pub fn new(tokenizer: Tokenizer, template: Option<Renderer>) -> Result<Self> {
        let encoded = RefCell::new(LruCache::new(REMEMBERED_TEXTS));
        let words = Vocabulary::of(&tokenizer)?;
        let with_tokens = |word: &str| {
            Some((
                word.to_owned(),
                tokenizer.encode(&format!("{word} {word}")).ok()?.try_into().ok()?,
            ))
        };
        let word_tokens =
            (0..words.len()).filter_map(|index| with_tokens(words.get(index))).collect();
        Ok(Self {
            words,
            word_tokens,
            cutter: Cutter::new(&tokenizer),
            tokenizer,
            template,
            encoded,
        })
    }

    /// For a whole prompt, which is unlikely to come again.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.encode_known_words(text).map_or_else(|| self.tokenizer.encode(text), Ok)
    }

    /// Generated and traced prompts are nothing but one-token words. Looking those up is many
    /// times quicker than the tokenizer, which would take minutes over a large trace.
    fn encode_known_words(&self, text: &str) -> Option<Vec<u32>> {
        let (text, is_spaced) = text.strip_prefix(' ').map_or((text, false), |rest| (rest, true));
        let token =
            |(index, word)| Some(self.word_tokens.get(word)?[usize::from(is_spaced || index > 0)]);
        text.split(' ').enumerate().map(token).collect()
    }

    pub fn append_text(&self, tokens: &mut Vec<u32>, text: &str) -> Result<()> {
        if let Some(known) = self.encode_known_words(text) {
            tokens.extend(known);
            return Ok(());
        }
        let mut encoded = self.encoded.borrow_mut();
        let encode = || self.tokenizer.encode(text).map(Into::into);
        tokens.extend_from_slice(encoded.try_get_or_insert(xxh3_128(text.as_bytes()), encode)?);
        Ok(())
    }

    /// Up to where the assistant is to speak.
    pub fn render(&self, messages: &[(String, String)], tools: &Value) -> Result<Vec<u32>> {
        let Some(text) = self.by_template(messages, tools) else {
            return self.as_chat_ml(messages, tools);
        };
        let mut tokens = Vec::new();
        self.cutter
            .cut(&text)
            .into_iter()
            .try_for_each(|piece| self.append_text(&mut tokens, piece))?;
        Ok(tokens)
    }

    fn by_template(&self, messages: &[(String, String)], tools: &Value) -> Option<String> {
        let template = self.template.as_ref()?;
        let message = |(role, text): &(String, String)| {
            let role: Role = serde_json::from_value(json!(role)).ok()?;
            Some((&Message::new(role, text.as_str())).into())
        };
        let messages: Vec<_> = messages.iter().map(message).collect::<Option<_>>()?;
        let variables = (!tools.is_null()).then(|| ("tools".to_owned(), tools.clone()));
        template.render(&messages, &variables.into_iter().collect()).ok()
    }

    fn as_chat_ml(&self, messages: &[(String, String)], tools: &Value) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        let tools = (!tools.is_null()).then(|| ("system".to_owned(), tools.to_string()));
        let open = |tokens: &mut Vec<u32>, role: &str| {
            tokens.push(START);
            self.append_text(tokens, &format!("{role}\n"))
        };
        for (role, content) in tools.iter().chain(messages) {
            open(&mut tokens, role)?;
            self.append_text(&mut tokens, content)?;
            tokens.push(END);
            self.append_text(&mut tokens, "\n")?;
        }
        open(&mut tokens, "assistant")?;
        Ok(tokens)
    }

    /// Changes every word from the middle on, as a model does once it has strayed.
    pub fn corrupt(&self, answer: &mut [String]) {
        let middle = answer.len() / 2;
        for piece in &mut answer[middle..] {
            let word = piece.trim_start();
            *piece = piece.replace(word, self.words.get(usize::from(word == self.words.get(0))));
        }
    }

    /// A piece for each token. A longer answer to the same prompt starts with the shorter one.
    pub fn answer(&self, prompt: &[u32], length: impl FnOnce(u32) -> u32) -> Vec<String> {
        let mut hash = Xxh3::new();
        prompt.iter().for_each(|token| hash.update(&token.to_le_bytes()));
        let mut rng = seed::rng(hash.digest(), "answer", &[]);
        let length = length(rng.random_range(NATURAL_LENGTH));
        let separator = |position| if position == 0 { "" } else { self.words.separator() };
        (0..length)
            .map(|position| format!("{}{}", separator(position), self.words.random(&mut rng)))
            .collect()
    }
}
