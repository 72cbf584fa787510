//! Tokenizing a text in pieces, each distinct one once. A history is sent again with every turn,
//! and conversations share their openings, so most pieces have been seen before.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use aho_corasick::{AhoCorasick, MatchKind};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Tokenizer;

/// The mean length of a piece. Where it ends depends on the text nearby alone, so that a passage
/// is cut alike wherever it stands.
const WORDS_PER_PIECE: u64 = 64;
const CONTEXT_BYTES: usize = 12;
const SAMPLE: &str = "It was one of the best, and by the way: 12 of them went to the sea in a boat";

/// Finds places where a text can be cut without changing its tokens.
pub struct Cutter {
    added: AhoCorasick,
    /// For each added token, whether a piece may start with it.
    opens_piece: Vec<bool>,
    cuts_at_spaces: bool,
}

impl Cutter {
    pub fn new(tokenizer: &Tokenizer) -> Self {
        let splits_cleanly = |left: &str, right: &str| {
            let [whole, left, right] =
                [&[left, right].concat(), left, right].map(|text| tokenizer.encode(text).ok());
            whole.is_some() && whole == left.zip(right).map(|(left, right)| [left, right].concat())
        };
        let mut added: Vec<_> = tokenizer.0.get_added_tokens_decoder().into_values().collect();
        added.retain(|token| !token.normalized && !token.single_word && !token.content.is_empty());
        // The token stays with the text after it, which some tokenizers spell otherwise at a start.
        let opens_piece = added
            .iter()
            .map(|token| !token.lstrip && splits_cleanly("a \n", &format!("{} b", token.content)));
        let mut spaces = SAMPLE.match_indices(' ');
        Self {
            opens_piece: opens_piece.collect(),
            cuts_at_spaces: spaces.all(|(at, _)| splits_cleanly(&SAMPLE[..at], &SAMPLE[at..])),
            added: AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(added.iter().map(|token| &token.content))
                .expect("a tokenizer's added tokens are far below the automaton's limits"),
        }
    }

    /// How many bytes after a cut have a say in it.
    pub fn look_ahead(&self) -> usize {
        self.added.max_pattern_len().max(2)
    }

    pub fn cut<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let (mut ends, mut plain_from) = (Vec::new(), 0);
        for found in self.added.find_iter(text) {
            self.add_space_cuts(&text.as_bytes()[..found.start()], plain_from, &mut ends);
            ends.extend(self.opens_piece[found.pattern()].then_some(found.start()));
            plain_from = found.end();
        }
        self.add_space_cuts(text.as_bytes(), plain_from, &mut ends);
        ends.push(text.len());
        let mut start = 0;
        let pieces = ends.into_iter().map(|end| &text[std::mem::replace(&mut start, end)..end]);
        pieces.filter(|piece| !piece.is_empty()).collect()
    }

    fn add_space_cuts(&self, text: &[u8], from: usize, ends: &mut Vec<usize>) {
        let is_cut = |&at: &usize| {
            at >= from + CONTEXT_BYTES
                && xxh3_64(&text[at - CONTEXT_BYTES..at]).is_multiple_of(WORDS_PER_PIECE)
                && text[at - 1].is_ascii_alphabetic()
                && text.get(at + 1).is_some_and(u8::is_ascii_alphabetic)
        };
        if self.cuts_at_spaces {
            ends.extend(
                memchr::memchr_iter(b' ', &text[from..]).map(|at| from + at).filter(is_cut),
            );
        }
    }
}

pub struct TokenCache<'a> {
    tokenizer: &'a Tokenizer,
    pub cutter: Cutter,
    known: Mutex<HashMap<u128, Arc<[u32]>>>,
}

impl<'a> TokenCache<'a> {
    pub fn new(tokenizer: &'a Tokenizer) -> Self {
        Self { tokenizer, cutter: Cutter::new(tokenizer), known: Mutex::default() }
    }

    /// None if the tokenizer cannot encode it.
    pub fn tokens(&self, piece: &str) -> Option<Arc<[u32]>> {
        let key = xxh3_128(piece.as_bytes());
        let known = || self.known.lock().expect("no holder panics");
        if let Some(tokens) = known().get(&key) {
            return Some(tokens.clone());
        }
        let tokens = self.tokenizer.encode(piece).ok()?.into();
        Some(known().entry(key).or_insert(tokens).clone())
    }

    pub fn count(&self, text: &str) -> Option<u32> {
        self.cutter.cut(text).into_iter().map(|piece| Some(self.tokens(piece)?.len() as u32)).sum()
    }

    /// All that the tokenizer has had to produce.
    #[cfg(test)]
    pub fn tokens_encoded(&self) -> usize {
        self.known.lock().unwrap().values().map(|tokens| tokens.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::base::seed::property_config;

    /// The built-in vocabulary, with markers of each kind that a tokenizer's file can ask for.
    fn tokenizer(normalizer: Value) -> Tokenizer {
        let mut file: Value = serde_json::from_str(&super::super::builtin::json()).unwrap();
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
        let all = tokenizers.each_ref().map(TokenCache::new);
        let texts =
            "( ?[a-z]{1,5}|[a-z]{3} [a-z]{3} [a-z]{3}|<s>|<l>|<r a>|<s|[ \n.é1]{1,2}){0,150}";
        proptest!(ProptestConfig { cases: 48, ..property_config() }, |(text in texts)| {
            for pieces in &all {
                let cut = pieces.cutter.cut(&text);
                let joined: Vec<u32> = cut.iter().flat_map(|piece| pieces.tokens(piece).unwrap().to_vec()).collect();
                prop_assert_eq!(joined, pieces.tokenizer.encode(&text).unwrap());
            }
        });
        assert_eq!(all[0].cutter.cut("a <l>b<s>c <r a> d"), ["a <l>b", "<s>c ", "<r a> d"]);
        assert_eq!(all.map(|pieces| pieces.cutter.cuts_at_spaces), [true, false, false]);
    }
}
