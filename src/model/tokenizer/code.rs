//! Text that looks like source code, and has an exact number of tokens.
//!
//! Agents send mostly code, which has about half as many bytes to a token as a list of words. The
//! bytes are what a gateway carries and a server tokenizes, so they are part of the load.

use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::hugging_face::Tokenizer;
use super::vocabulary::Vocabulary;
use crate::base::seed::{self, Rng};

/// A name takes the place of each `_`. Spaces keep any tokenizer from merging two pieces.
const STATEMENTS: [&str; 12] = [
    "let _ = _ ( _ , _ ) ;",
    "if ( _ > _ ) {",
    "} else {",
    "}",
    "for _ in _ . _ ( ) :",
    "def _ ( self , _ ) :",
    "return _ [ i ] + _ ;",
    "self . _ = _",
    "_ = [ x * _ for x in _ ]",
    "_ ( _ , & _ ) ;",
    "n += _ . _ ( ) ;",
    "# _ _ _ _",
];
const NAME: &str = "_";
/// The length of the text on which the counts are checked.
const SAMPLE_TOKENS: u32 = 2048;

/// The statements whose every piece is one token. If there are none, the text is plain words.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CodeWriter {
    statements: Vec<Statement>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Statement {
    pieces: Vec<String>,
    /// Some tokenizers merge a line break into the sign before it, and then it costs nothing.
    line_break_tokens: u32,
}

impl CodeWriter {
    pub fn new(tokenizer: &Tokenizer, words: &Vocabulary) -> Self {
        let measure = |text: &&str| Statement::measure(text, tokenizer, words);
        let writer = Self { statements: STATEMENTS.iter().filter_map(measure).collect() };
        let mut sample = String::new();
        writer.append(&mut sample, SAMPLE_TOKENS, words, &mut seed::rng(0, "code check", &[]));
        if tokenizer.count(&sample).is_ok_and(|count| count == SAMPLE_TOKENS) {
            writer
        } else {
            Self::default()
        }
    }

    /// Adds exactly this many tokens. They open with a random word, which is one token at the start
    /// of a text too, and they never end in a line break, which a chat template might trim.
    pub fn append(&self, text: &mut String, tokens: u32, words: &Vocabulary, rng: &mut Rng) {
        let mut tokens_left = tokens;
        while tokens_left > 0 {
            let statement = if tokens_left < tokens { self.statements.choose(rng) } else { None };
            let Some(statement) = statement else {
                words.append(text, words.random(rng));
                tokens_left -= 1;
                continue;
            };
            for piece in statement.pieces.iter().take(tokens_left as usize) {
                words.append(text, if piece == NAME { words.random(rng) } else { piece });
                tokens_left -= 1;
            }
            if tokens_left > statement.line_break_tokens {
                text.push('\n');
                tokens_left -= statement.line_break_tokens;
            }
        }
    }
}

impl Statement {
    /// Returns None if a piece is not one token.
    fn measure(statement: &str, tokenizer: &Tokenizer, words: &Vocabulary) -> Option<Self> {
        let pieces: Vec<String> = statement.split(' ').map(str::to_owned).collect();
        let word = words.get(0);
        let count_with = |ending: &str| {
            let mut text = word.to_owned();
            for piece in &pieces {
                words.append(&mut text, if piece == NAME { word } else { piece });
            }
            text += ending;
            words.append(&mut text, word);
            tokenizer.count(&text).ok()
        };
        let expected = pieces.len() as u32 + 2;
        if count_with("")? != expected {
            return None;
        }
        let line_break_tokens = count_with("\n")?.checked_sub(expected)?;
        Some(Self { pieces, line_break_tokens })
    }
}
