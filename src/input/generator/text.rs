//! Writing text of an exact number of tokens.
//!
//! Tokenizers split at spaces before they merge, so a text costs the sum of its words. Each
//! distinct word is therefore tokenized once, however much text is made.

use std::collections::{HashMap, HashSet};

use rand::RngExt;

use crate::base::error::{Error, Result};
use crate::base::seed::{self, Rng};
use crate::model::{Counts, Tokenizer, Vocabulary};

/// Scripts without spaces make one word of a paragraph, which would rarely fit a message.
const LONGEST_WORD_BYTES: usize = 48;
/// Words in a conversation's mark. With thousands of words to choose from, two already suffice.
const MARK_TOKENS: u32 = 4;

pub struct Writer<'a> {
    words: Vocabulary,
    /// The words of the user's text files in order, each with its cost. May be empty.
    source: Vec<(&'a str, u32)>,
    mark_offset: usize,
}

impl<'a> Writer<'a> {
    pub fn new(tokenizer: &Tokenizer, source_text: &'a str, seed: u64) -> Result<Self> {
        let words = Vocabulary::of(tokenizer)?;
        let pieces: Vec<&str> = source_text.split_whitespace().flat_map(short_pieces).collect();
        let distinct: Vec<&str> =
            pieces.iter().copied().collect::<HashSet<_>>().into_iter().collect();

        // Between two one-token words, since a word's cost differs at the start of a text.
        let (edge, separator) = (words.get(0), words.separator());
        let framed: Vec<String> =
            distinct.iter().map(|word| [edge, word, edge].join(separator)).collect();
        let counts = Counts::of(&framed, |text| tokenizer.count(text).ok(), |_, _| true);
        let cost = |framed: &String| counts.get(framed).unwrap_or(0).saturating_sub(2);
        let costs: HashMap<&str, u32> = distinct.into_iter().zip(framed.iter().map(cost)).collect();
        let source: Vec<_> = pieces
            .into_iter()
            .map(|word| (word, costs[word]))
            .filter(|(_, cost)| *cost > 0)
            .collect();

        let mark_offset = seed::rng(seed, "marks", &[]).random_range(0..words.len());
        let writer = Self { words, source, mark_offset };
        writer.check(tokenizer)?;
        Ok(writer)
    }

    fn check(&self, tokenizer: &Tokenizer) -> Result<()> {
        const SAMPLE: u32 = 4096;
        let text = self.text(SAMPLE, &mut seed::rng(0, "text check", &[]));
        if tokenizer.count(&text)? == SAMPLE {
            return Ok(());
        }
        Err(Error::input(
            "this tokenizer merges across words, so `text_files` cannot give exact sizes",
        )
        .hint("remove `text_files` to draw words from the tokenizer"))
    }

    pub fn text(&self, tokens: u32, rng: &mut Rng) -> String {
        let mut text = String::new();
        self.extend(&mut text, tokens, rng);
        text
    }

    /// Like `extend`, but first spells `number` in words, so that no two numbers go on alike
    /// however little source text there is.
    pub fn extend_marked(&self, text: &mut String, number: usize, tokens: u32, rng: &mut Rng) {
        let (mut rest, mut word) = (number, self.mark_offset);
        let marked = tokens.min(MARK_TOKENS);
        for _ in 0..marked {
            word = 31 * word % self.words.len() + rest % self.words.len();
            self.words.append(text, self.words.get(word));
            rest /= self.words.len();
        }
        self.extend(text, tokens - marked, rng);
    }

    /// Adds exactly `tokens` tokens: a passage of the source that wraps at its end, with
    /// one-token words to open a text and to fill what no whole word fits.
    pub fn extend(&self, text: &mut String, mut tokens: u32, rng: &mut Rng) {
        let mut at = rng.random_range(0..self.source.len().max(1));
        while tokens > 0 {
            let (word, cost) = match self.source.get(at) {
                Some(&(word, cost)) if cost <= tokens && !text.is_empty() => {
                    at = (at + 1) % self.source.len();
                    (word, cost)
                }
                _ => (self.words.random(rng), 1),
            };
            self.words.append(text, word);
            tokens -= cost;
        }
    }
}

fn short_pieces(mut word: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, word) = word.split_at(word.floor_char_boundary(LONGEST_WORD_BYTES));
        (!piece.is_empty()).then_some(piece)
    })
}
