//! A run of tokens, known either one by one or only by a name.
//!
//! A trace's block, an image and hidden reasoning have no text to tokenize. Each goes through the
//! chat template as a stand-in, spelled with characters that Unicode keeps for such private use.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::base::seed;
use crate::model::TokenCache;

const OPEN: char = '\u{FDD0}';
const CLOSE: char = '\u{FDD1}';

/// In every stand-in, so that a dataset's text can't pass for one.
static SEAL: LazyLock<String> = LazyLock::new(|| format!("{:08x}", seed::unique_number() as u32));

#[derive(Clone, Debug)]
pub struct Span {
    source: Source,
    range: Range<u32>,
}

#[derive(Clone, Debug)]
enum Source {
    Tokens(Arc<[u32]>),
    /// Equal names stand for equal tokens.
    Named(u64),
}

/// What tells one token from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Token(u32),
    Named(u64, u32),
}

pub fn stand_in(name: u64, tokens: Range<u32>) -> String {
    format!("{OPEN}{}{name:x}:{}:{}{CLOSE}", *SEAL, tokens.start, tokens.end)
}

fn read_stand_in(piece: &str) -> Option<Span> {
    let mut fields =
        piece.strip_prefix(OPEN)?.strip_prefix(&*SEAL)?.strip_suffix(CLOSE)?.split(':');
    let name = u64::from_str_radix(fields.next()?, 16).ok()?;
    let range = fields.next()?.parse().ok()?..fields.next()?.parse().ok()?;
    Some(Span { source: Source::Named(name), range })
}

/// Each span with the bytes of the text that it takes. None if the tokenizer fails.
pub fn spans(text: &str, pieces: &TokenCache) -> Option<Vec<(usize, Span)>> {
    let mut spans = Vec::new();
    for part in text.split_inclusive(CLOSE) {
        let opening = part.ends_with(CLOSE).then(|| part.rfind(OPEN)).flatten();
        let named = opening.and_then(|at| Some((part.len() - at, read_stand_in(&part[at..])?)));
        let plain = &part[..part.len() - named.as_ref().map_or(0, |(bytes, _)| *bytes)];
        for piece in pieces.cutter.cut(plain) {
            let tokens = pieces.tokens(piece)?;
            spans.push((
                piece.len(),
                Span { range: 0..tokens.len() as u32, source: Source::Tokens(tokens) },
            ));
        }
        spans.extend(named);
    }
    Some(spans)
}

impl Span {
    pub fn empty() -> Self {
        Self { source: Source::Named(0), range: 0..0 }
    }

    pub fn len(&self) -> u32 {
        self.range.len() as u32
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.range.clone().map(|at| match &self.source {
            Source::Tokens(tokens) => Symbol::Token(tokens[at as usize]),
            Source::Named(name) => Symbol::Named(*name, at),
        })
    }

    /// How many tokens the two start with in common.
    pub fn shared_with(&self, other: &Span) -> u32 {
        let is_same_source = match (&self.source, &other.source) {
            (Source::Tokens(own), Source::Tokens(other)) => Arc::ptr_eq(own, other),
            (Source::Named(own), Source::Named(other)) => own == other,
            _ => false,
        };
        if is_same_source && self.range.start == other.range.start {
            return self.len().min(other.len());
        }
        self.symbols().zip(other.symbols()).take_while(|(own, other)| own == other).count() as u32
    }

    /// Removes the first tokens, and returns them.
    pub fn take_front(&mut self, count: u32) -> Span {
        let front = self.range.start..self.range.start + count;
        self.range.start = front.end;
        Span { source: self.source.clone(), range: front }
    }
}
