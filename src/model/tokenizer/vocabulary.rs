//! Words that cost exactly one token, from which text of any exact length can be made.

use std::collections::HashSet;

use rand::seq::IndexedRandom;

use super::hugging_face::Tokenizer;
use crate::base::error::{Error, Result};
use crate::base::seed::{self, Rng};

/// This many words are enough for varied text. Low ids are the common words, and checking more of
/// them delays the start.
const MAX_WORDS: usize = 2048;
/// The length of the random text on which a vocabulary is checked.
const SAMPLE_WORDS: u32 = 2048;

/// One way to pick words from a tokenizer's tokens.
struct WordRule {
    separator: &'static str,
    /// The shortest word that is taken, in bytes.
    min_word_len: usize,
    is_allowed: fn(char) -> bool,
    /// A rule that finds fewer words than this is not used.
    min_words: usize,
}

/// The rules in the order that they are tried.
const WORD_RULES: [WordRule; 3] = [
    WordRule {
        separator: " ",
        min_word_len: 3,
        is_allowed: |letter| letter.is_ascii_lowercase(),
        min_words: 64,
    },
    WordRule { separator: " ", min_word_len: 1, is_allowed: char::is_alphanumeric, min_words: 2 },
    // Tokenizers that spend a token on every space get words with nothing between them.
    WordRule { separator: "", min_word_len: 1, is_allowed: char::is_alphanumeric, min_words: 2 },
];

/// Words that are each one token at the start of a text, and one token after the separator.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Vocabulary {
    words: Vec<String>,
    separator: String,
}

impl Vocabulary {
    pub fn new(tokenizer: &Tokenizer) -> Result<Self> {
        for rule in &WORD_RULES {
            let vocabulary = Self::by_rule(tokenizer, rule);
            if vocabulary.len() >= rule.min_words && vocabulary.counts_add_up(tokenizer) {
                return Ok(vocabulary);
            }
        }
        Err(Error::model("this tokenizer has no one-token words to generate text from")
            .hint("use another tokenizer, or a file of conversations"))
    }

    /// The tokenizer's vocabulary, or else common English words, which are one token in most
    /// tokenizers.
    pub fn new_or_builtin(tokenizer: Option<&Tokenizer>) -> Result<Self> {
        match tokenizer {
            Some(tokenizer) => Self::new(tokenizer),
            None => Self::new(&Tokenizer::builtin()),
        }
    }

    fn by_rule(tokenizer: &Tokenizer, rule: &WordRule) -> Self {
        let mut seen = HashSet::new();
        let mut words = Vec::new();
        for id in 0..tokenizer.inner.get_vocab_size(true) as u32 {
            let Ok(text) = tokenizer.inner.decode(&[id], true) else { continue };
            let word = text.trim();
            if word.len() < rule.min_word_len || !word.chars().all(rule.is_allowed) {
                continue;
            }
            let is_new = seen.insert(word.to_owned());
            if is_new && is_one_token(tokenizer, word, rule.separator) {
                words.push(word.to_owned());
                if words.len() == MAX_WORDS {
                    break;
                }
            }
        }
        Self { words, separator: rule.separator.into() }
    }

    /// Whether neighbouring words stay separate tokens, which holds for any tokenizer that splits
    /// at spaces.
    fn counts_add_up(&self, tokenizer: &Tokenizer) -> bool {
        let mut rng = seed::rng(0, "word check", &[]);
        let mut text = String::new();
        for _ in 0..SAMPLE_WORDS {
            self.append(&mut text, self.random(&mut rng));
        }
        has_count(tokenizer, &text, SAMPLE_WORDS)
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// The word at this index, which wraps around at the end.
    pub fn get(&self, index: usize) -> &str {
        &self.words[index % self.words.len()]
    }

    pub fn random(&self, rng: &mut Rng) -> &str {
        self.words.choose(rng).expect("there are at least two words")
    }

    pub fn separator(&self) -> &str {
        &self.separator
    }

    /// Adds a word to a text, after the separator unless the text is empty.
    pub fn append(&self, text: &mut String, word: &str) {
        if !text.is_empty() {
            text.push_str(&self.separator);
        }
        text.push_str(word);
    }
}

/// Whether a word is one token both at the start of a text and after the separator.
fn is_one_token(tokenizer: &Tokenizer, word: &str, separator: &str) -> bool {
    has_count(tokenizer, word, 1) && has_count(tokenizer, &format!("{word}{separator}{word}"), 2)
}

fn has_count(tokenizer: &Tokenizer, text: &str, expected: u32) -> bool {
    tokenizer.count(text).is_ok_and(|count| count == expected)
}
