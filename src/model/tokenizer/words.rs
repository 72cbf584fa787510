//! Words that cost exactly one token, from which text of any exact length can be made.

use rand::seq::IndexedRandom;

use super::Tokenizer;
use crate::base::error::{Error, Result};
use crate::base::seed::{self, Rng};

/// Enough for varied text. Low ids are the common words, and checking more delays the start.
const MOST_WORDS: usize = 2048;

/// Each word is one token at the start of a text, and one token after a separator.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Vocabulary {
    words: Vec<String>,
    separator: String,
}

impl Vocabulary {
    pub fn of(tokenizer: &Tokenizer) -> Result<Self> {
        // Tokenizers that spend a token on every space get words with nothing between them.
        let choices = [(" ", 3, 64), (" ", 1, 2), ("", 1, 2)];
        let usable = choices.into_iter().find_map(|(separator, shortest, fewest)| {
            let words = Self::collect(tokenizer, separator, shortest);
            (words.len() >= fewest && words.add_up(tokenizer)).then_some(words)
        });
        usable.ok_or_else(|| {
            Error::model("this tokenizer has no one-token words to generate text from")
                .hint("use another tokenizer, or a file of conversations")
        })
    }

    /// Without a tokenizer, common English words, which are one token in most.
    pub fn of_any(tokenizer: Option<&Tokenizer>) -> Result<Self> {
        tokenizer.map_or_else(|| Self::of(&Tokenizer::builtin()), Self::of)
    }

    fn collect(tokenizer: &Tokenizer, separator: &str, shortest: usize) -> Self {
        let costs = |text: &str, tokens| tokenizer.count(text).is_ok_and(|count| count == tokens);
        let is_plain = |word: &str| match shortest {
            1 => word.chars().all(char::is_alphanumeric),
            _ => word.chars().all(|letter| letter.is_ascii_lowercase()),
        };
        let mut seen = std::collections::HashSet::new();
        let words = (0..tokenizer.0.get_vocab_size(true) as u32)
            .filter_map(|id| Some(tokenizer.0.decode(&[id], true).ok()?.trim().to_owned()))
            .filter(|word| word.len() >= shortest && is_plain(word) && seen.insert(word.clone()))
            .filter(|word| costs(word, 1) && costs(&format!("{word}{separator}{word}"), 2))
            .take(MOST_WORDS)
            .collect();
        Self { words, separator: separator.into() }
    }

    /// Whether neighbours stay apart, which holds for any tokenizer that splits at spaces.
    fn add_up(&self, tokenizer: &Tokenizer) -> bool {
        const SAMPLE: u32 = 2048;
        let mut rng = seed::rng(0, "word check", &[]);
        let mut text = String::new();
        (0..SAMPLE).for_each(|_| self.append(&mut text, self.random(&mut rng)));
        tokenizer.count(&text).is_ok_and(|count| count == SAMPLE)
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    pub fn get(&self, index: usize) -> &str {
        &self.words[index % self.words.len()]
    }

    pub fn random(&self, rng: &mut Rng) -> &str {
        self.words.choose(rng).expect("there are at least two words")
    }

    pub fn separator(&self) -> &str {
        &self.separator
    }

    pub fn append(&self, text: &mut String, word: &str) {
        if !text.is_empty() {
            text.push_str(&self.separator);
        }
        text.push_str(word);
    }
}
