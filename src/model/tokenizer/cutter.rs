//! Finds places where a text can be cut without changing its tokens.
//!
//! A text is cut before added tokens, and at some of the spaces between words. The spaces are
//! picked by content-defined chunking: a cut depends only on the text near it, so a passage is cut
//! alike wherever it stands.

use aho_corasick::{AhoCorasick, MatchKind};
use xxhash_rust::xxh3::xxh3_64;

use super::hugging_face::Tokenizer;

/// The mean length of a piece. One in this many spaces between words is a cut.
const WORDS_PER_PIECE: u64 = 64;
/// How many bytes before a space are hashed to decide whether it is a cut.
const CONTEXT_BYTES: usize = 12;
/// The text on which a tokenizer is tried, to learn whether it can be cut at spaces.
const SAMPLE: &str = "It was one of the best, and by the way: 12 of them went to the sea in a boat";

pub struct Cutter {
    /// Finds the tokenizer's added tokens, such as `<|im_start|>`, in a text.
    added_tokens: AhoCorasick,
    /// For each added token, whether a piece may start with it.
    may_start_piece: Vec<bool>,
    cuts_at_spaces: bool,
}

impl Cutter {
    pub fn new(tokenizer: &Tokenizer) -> Self {
        let mut tokens: Vec<_> = tokenizer.inner.get_added_tokens_decoder().into_values().collect();
        tokens.retain(|token| !token.normalized && !token.single_word && !token.content.is_empty());

        // An added token stays with the text after it, because some tokenizers encode text
        // differently at the start of their input.
        let mut may_start_piece = Vec::new();
        for token in &tokens {
            let piece = format!("{} b", token.content);
            may_start_piece.push(!token.lstrip && splits_cleanly(tokenizer, "a \n", &piece));
        }
        let cuts_at_spaces = SAMPLE
            .match_indices(' ')
            .all(|(space, _)| splits_cleanly(tokenizer, &SAMPLE[..space], &SAMPLE[space..]));
        let added_tokens = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(tokens.iter().map(|token| &token.content))
            .expect("a tokenizer's added tokens are far below the automaton's limits");
        Self { added_tokens, may_start_piece, cuts_at_spaces }
    }

    /// How many bytes after a cut can affect whether it is made.
    pub fn look_ahead(&self) -> usize {
        self.added_tokens.max_pattern_len().max(2)
    }

    /// Cuts a text into pieces whose tokens, joined, are the tokens of the whole. No piece is
    /// empty.
    pub fn cut<'t>(&self, text: &'t str) -> Vec<&'t str> {
        self.cut_where(text, is_picked)
    }

    /// Cuts as `cut` does, but at every space between two letters.
    pub fn cut_into_words<'t>(&self, text: &'t str) -> Vec<&'t str> {
        self.cut_where(text, is_between_letters)
    }

    /// `is_cut` is given a text without added tokens, and the position of a space in it.
    fn cut_where<'t>(&self, text: &'t str, is_cut: impl Fn(&[u8], usize) -> bool) -> Vec<&'t str> {
        // Most calls are for the words of one piece, and would otherwise grow this four times.
        let mut ends = Vec::with_capacity(WORDS_PER_PIECE as usize);
        let mut plain_start = 0;
        for token in self.added_tokens.find_iter(text) {
            self.add_space_cuts(&text[..token.start()], plain_start, &is_cut, &mut ends);
            if self.may_start_piece[token.pattern()] {
                ends.push(token.start());
            }
            plain_start = token.end();
        }
        self.add_space_cuts(text, plain_start, &is_cut, &mut ends);
        ends.push(text.len());

        let mut pieces = Vec::with_capacity(ends.len());
        let mut start = 0;
        for end in ends {
            if end > start {
                pieces.push(&text[start..end]);
            }
            start = end;
        }
        pieces
    }

    /// Adds the cuts in `text[start..]`, which holds no added token.
    fn add_space_cuts(
        &self,
        text: &str,
        start: usize,
        is_cut: impl Fn(&[u8], usize) -> bool,
        ends: &mut Vec<usize>,
    ) {
        if !self.cuts_at_spaces {
            return;
        }
        let plain = &text.as_bytes()[start..];
        for space in memchr::memchr_iter(b' ', plain) {
            if is_cut(plain, space) {
                ends.push(start + space);
            }
        }
    }
}

fn is_picked(text: &[u8], space: usize) -> bool {
    space >= CONTEXT_BYTES
        && xxh3_64(&text[space - CONTEXT_BYTES..space]).is_multiple_of(WORDS_PER_PIECE)
        && is_between_letters(text, space)
}

fn is_between_letters(text: &[u8], space: usize) -> bool {
    text[..space].last().is_some_and(u8::is_ascii_alphabetic)
        && text.get(space + 1).is_some_and(u8::is_ascii_alphabetic)
}

/// Whether two texts have the same tokens when they are encoded apart as when they are joined.
fn splits_cleanly(tokenizer: &Tokenizer, left: &str, right: &str) -> bool {
    let Ok(joined_tokens) = tokenizer.encode(&[left, right].concat()) else { return false };
    let Ok(left_tokens) = tokenizer.encode(left) else { return false };
    let Ok(right_tokens) = tokenizer.encode(right) else { return false };
    joined_tokens == [left_tokens, right_tokens].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::base::seed::property_config;
    use crate::model::tokenizer::{TokenCache, builtin};

    /// The built-in vocabulary, with markers of each kind that a tokenizer's file can ask for.
    fn tokenizer(normalizer: Value) -> Tokenizer {
        let mut file: Value = serde_json::from_str(&builtin::json()).unwrap();
        let markers = [("<s>", false, false), ("<l>", true, false), ("<r a>", false, true)];
        file["normalizer"] = normalizer;
        file["added_tokens"] = (markers.into_iter().zip(5000..))
            .map(|((content, lstrip, rstrip), id)| {
                json!({"id": id, "content": content, "lstrip": lstrip, "rstrip": rstrip, "single_word": false, "normalized": false, "special": true})
            })
            .collect();
        Tokenizer::from_json(file.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn pieces_have_the_tokens_of_the_whole() {
        let normalizers = [
            json!(null),
            json!({"type": "Prepend", "prepend": " "}),
            json!({"type": "Strip", "strip_left": true, "strip_right": true}),
        ];
        let tokenizers = normalizers.map(tokenizer);
        let caches = tokenizers.each_ref().map(TokenCache::new);
        let texts =
            "( ?[a-z]{1,5}|[a-z]{3} [a-z]{3} [a-z]{3}|<s>|<l>|<r a>|<s|[ \n.é1]{1,2}){0,150}";
        proptest!(ProptestConfig { cases: 48, ..property_config() }, |(text in texts)| {
            for (cache, tokenizer) in caches.iter().zip(&tokenizers) {
                let cut = cache.cutter.cut(&text);
                let joined: Vec<u32> = cut.iter().flat_map(|piece| cache.tokens(piece).unwrap().to_vec()).collect();
                prop_assert_eq!(joined, tokenizer.encode(&text).unwrap());
            }
        });
        assert_eq!(caches[0].cutter.cut("a <l>b<s>c <r a> d"), ["a <l>b", "<s>c ", "<r a> d"]);
        assert_eq!(caches.map(|cache| cache.cutter.cuts_at_spaces), [true, false, false]);
    }
}
