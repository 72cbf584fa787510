//! Making text of an exact number of tokens.
//!
//! Tokenizers split at spaces before they merge, so a text's tokens are the sum of its words'. Each
//! distinct word is therefore tokenized once, however much text is made.

use std::collections::{HashMap, HashSet};

use rand::RngExt;

use crate::base::error::{Error, Result};
use crate::base::seed::{self, Rng};
use crate::model::{TokenCounts, Tokenizer, Vocabulary};

/// Longer words are cut. In a script without spaces a whole paragraph is one word, which would
/// rarely fit a message.
const MAX_WORD_BYTES: usize = 48;
/// The words in the mark that makes a text unique. With thousands of words to choose from, two
/// would already suffice.
const MARK_TOKENS: u32 = 4;
/// The tokens of the sample text that checks whether sizes come out exact.
const SAMPLE_TOKENS: u32 = 4096;

pub struct TextGenerator<'a> {
    vocabulary: Vocabulary,
    /// The words of the user's text files, in order. It is empty if there are no files.
    source: Vec<SourceWord<'a>>,
    /// A random start for the marks, so that they change with the seed.
    mark_offset: usize,
}

struct SourceWord<'a> {
    text: &'a str,
    /// The word's tokens when it follows another word.
    tokens: u32,
}

impl<'a> TextGenerator<'a> {
    pub fn new(tokenizer: &Tokenizer, source_text: &'a str, seed: u64) -> Result<Self> {
        let vocabulary = Vocabulary::new(tokenizer)?;
        let words = split_words(source_text);
        let tokens_of_word = count_tokens(&words, tokenizer, &vocabulary);
        let mut source = Vec::new();
        for text in words {
            let tokens = tokens_of_word[text];
            if tokens > 0 {
                source.push(SourceWord { text, tokens });
            }
        }

        let mark_offset = seed::rng(seed, "marks", &[]).random_range(0..vocabulary.len());
        let generator = Self { vocabulary, source, mark_offset };
        generator.check_sizes_are_exact(tokenizer)?;
        Ok(generator)
    }

    fn check_sizes_are_exact(&self, tokenizer: &Tokenizer) -> Result<()> {
        let sample = self.text(SAMPLE_TOKENS, &mut seed::rng(0, "text check", &[]));
        if tokenizer.count(&sample)? == SAMPLE_TOKENS {
            return Ok(());
        }
        let message = "this tokenizer merges across words, so `text_files` cannot give exact sizes";
        Err(Error::input(message).hint("remove `text_files` to draw words from the tokenizer"))
    }

    /// Makes a text of exactly `tokens` tokens.
    pub fn text(&self, tokens: u32, rng: &mut Rng) -> String {
        let mut text = String::new();
        self.append(&mut text, tokens, rng);
        text
    }

    /// Adds exactly `tokens` tokens, of which the first few are a mark that encodes `number`. So
    /// the texts of two numbers soon differ, however little source text there is.
    pub fn append_unique(&self, text: &mut String, number: usize, tokens: u32, rng: &mut Rng) {
        // Each word of the mark stands for a digit of `number`, with the vocabulary's size as the
        // base. The previous word is mixed in, so that high digits of 0 don't all give one word.
        let base = self.vocabulary.len();
        let mark_tokens = tokens.min(MARK_TOKENS);
        let mut remaining = number;
        let mut word_index = self.mark_offset;
        for _ in 0..mark_tokens {
            let digit = remaining % base;
            remaining /= base;
            word_index = (31 * word_index) % base + digit;
            self.vocabulary.append(text, self.vocabulary.get(word_index));
        }
        self.append(text, tokens - mark_tokens, rng);
    }

    /// Adds exactly `tokens` tokens: a passage from a random place in the source, which wraps at
    /// its end. One-token words open a text, and fill what no whole word of the source fits.
    fn append(&self, text: &mut String, tokens: u32, rng: &mut Rng) {
        let mut position = rng.random_range(0..self.source.len().max(1));
        let mut tokens_left = tokens;
        while tokens_left > 0 {
            if let Some(word) = self.source.get(position)
                && word.tokens <= tokens_left
                && !text.is_empty()
            {
                self.vocabulary.append(text, word.text);
                tokens_left -= word.tokens;
                position = (position + 1) % self.source.len();
            } else {
                self.vocabulary.append(text, self.vocabulary.random(rng));
                tokens_left -= 1;
            }
        }
    }
}

/// Splits at white space, and cuts long words into several.
fn split_words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for mut rest in text.split_whitespace() {
        while !rest.is_empty() {
            let end = rest.floor_char_boundary(MAX_WORD_BYTES);
            words.push(&rest[..end]);
            rest = &rest[end..];
        }
    }
    words
}

/// Counts the tokens of each distinct word. A word that cannot be tokenized gets 0.
fn count_tokens<'a>(
    words: &[&'a str],
    tokenizer: &Tokenizer,
    vocabulary: &Vocabulary,
) -> HashMap<&'a str, u32> {
    let distinct: HashSet<&str> = words.iter().copied().collect();
    let distinct: Vec<&str> = distinct.into_iter().collect();

    // A word's tokens differ at the start of a text, so each is counted between two one-token
    // words.
    let padding = vocabulary.get(0);
    let padded_words: Vec<String> =
        distinct.iter().map(|word| [padding, word, padding].join(vocabulary.separator())).collect();
    let counts =
        TokenCounts::count_all(&padded_words, |text| tokenizer.count(text).ok(), |_, _| true);

    let mut tokens_of_word = HashMap::with_capacity(distinct.len());
    for (word, padded) in distinct.into_iter().zip(&padded_words) {
        let padded_tokens = counts.get(padded).unwrap_or(0);
        tokens_of_word.insert(word, padded_tokens.saturating_sub(2));
    }
    tokens_of_word
}
