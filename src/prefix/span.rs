//! A run of tokens, known either one by one or only by a name.
//!
//! A trace's block, an image and hidden reasoning have no text to tokenize. Each goes through the
//! chat template as a stand-in, spelled with characters that Unicode keeps for such private use.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::base::seed;
use crate::model::TokenCache;

const STAND_IN_START: char = '\u{FDD0}';
const STAND_IN_END: char = '\u{FDD1}';

/// A random number that is in every stand-in, so that a dataset's text can't pass for one.
static NONCE: LazyLock<String> = LazyLock::new(|| format!("{:08x}", seed::unique_number() as u32));

#[derive(Clone, Debug)]
pub struct Span {
    source: SpanSource,
    /// Which of the source's tokens the span holds.
    range: Range<u32>,
}

#[derive(Clone, Debug)]
enum SpanSource {
    Tokens(Arc<[u32]>),
    /// Tokens that are known only by a name. Equal names stand for equal tokens.
    Named(u64),
}

/// What tells one token from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A token, by its id.
    Token(u32),
    /// The token at `offset` among those that `name` stands for.
    Named { name: u64, offset: u32 },
}

/// Spans that one `TokenCache` has made of the same text have the same id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SpanId {
    source: u64,
    len: u32,
}

/// Spells the text that stands for a range of the named tokens.
pub fn stand_in(name: u64, tokens: Range<u32>) -> String {
    format!("{STAND_IN_START}{}{name:x}:{}:{}{STAND_IN_END}", *NONCE, tokens.start, tokens.end)
}

/// Finds a stand-in at the very end of the text, and returns where it starts and what it means.
fn trailing_stand_in(text: &str) -> Option<(usize, Span)> {
    let text = text.strip_suffix(STAND_IN_END)?;
    let (before, inside) = text.rsplit_once(STAND_IN_START)?;
    let mut fields = inside.strip_prefix(NONCE.as_str())?.split(':');
    let name = u64::from_str_radix(fields.next()?, 16).ok()?;
    let start = fields.next()?.parse().ok()?;
    let end = fields.next()?.parse().ok()?;
    Some((before.len(), Span { source: SpanSource::Named(name), range: start..end }))
}

/// The tokens that the text's stand-ins stand for, and the bytes of the text outside them.
pub fn count_stand_ins(text: &str) -> (u64, usize) {
    let mut tokens = 0;
    let mut other_bytes = 0;
    for piece in text.split_inclusive(STAND_IN_END) {
        match trailing_stand_in(piece) {
            Some((start, span)) => {
                tokens += u64::from(span.len());
                other_bytes += start;
            }
            None => other_bytes += piece.len(),
        }
    }
    (tokens, other_bytes)
}

pub fn without_stand_ins(text: &str) -> String {
    let ordinary = |piece| trailing_stand_in(piece).map_or(piece, |(start, _)| &piece[..start]);
    text.split_inclusive(STAND_IN_END).map(ordinary).collect()
}

/// Cuts the text into spans, and gives each after the number of bytes of text that it takes.
/// Returns `None` if the tokenizer fails.
pub fn spans(text: &str, token_cache: &TokenCache) -> Option<Vec<(usize, Span)>> {
    let mut spans = Vec::new();
    for part in text.split_inclusive(STAND_IN_END) {
        let stand_in = trailing_stand_in(part);
        let ordinary_text = match &stand_in {
            Some((start, _)) => &part[..*start],
            None => part,
        };
        for piece in token_cache.cutter.cut(ordinary_text) {
            let tokens = token_cache.tokens(piece)?;
            let range = 0..tokens.len() as u32;
            spans.push((piece.len(), Span { source: SpanSource::Tokens(tokens), range }));
        }
        if let Some((start, span)) = stand_in {
            spans.push((part.len() - start, span));
        }
    }
    Some(spans)
}

impl Span {
    pub fn empty() -> Self {
        Self { source: SpanSource::Named(0), range: 0..0 }
    }

    pub fn of_tokens(tokens: &[u32]) -> Self {
        Self { source: SpanSource::Tokens(tokens.into()), range: 0..tokens.len() as u32 }
    }

    /// Tokens that are known only by a name.
    pub fn named(name: u64, count: u32) -> Self {
        Self { source: SpanSource::Named(name), range: 0..count }
    }

    pub fn id(&self) -> SpanId {
        let source = match &self.source {
            // The cache keeps one copy of each piece's tokens for as long as it lives.
            SpanSource::Tokens(tokens) => tokens.as_ptr().addr() as u64,
            SpanSource::Named(name) => *name,
        };
        SpanId { source, len: self.len() }
    }

    pub fn len(&self) -> u32 {
        self.range.len() as u32
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.range.clone().map(|offset| match &self.source {
            SpanSource::Tokens(tokens) => Symbol::Token(tokens[offset as usize]),
            SpanSource::Named(name) => Symbol::Named { name: *name, offset },
        })
    }

    /// How many tokens the two spans start with in common.
    pub fn shared_with(&self, other: &Span) -> u32 {
        let is_same_source = match (&self.source, &other.source) {
            (SpanSource::Tokens(own), SpanSource::Tokens(other)) => Arc::ptr_eq(own, other),
            (SpanSource::Named(own), SpanSource::Named(other)) => own == other,
            _ => false,
        };
        // Spans that start at the same place in one source need not be compared token by token.
        if is_same_source && self.range.start == other.range.start {
            return self.len().min(other.len());
        }
        self.symbols().zip(other.symbols()).take_while(|(own, other)| own == other).count() as u32
    }

    /// Removes the first `count` tokens, and returns them.
    pub fn take_front(&mut self, count: u32) -> Span {
        let front = self.range.start..self.range.start + count;
        self.range.start = front.end;
        Span { source: self.source.clone(), range: front }
    }
}
