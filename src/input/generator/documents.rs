//! Documents that groups of conversations share, some far more popular than others.

use rand::RngExt;
use rand_distr::Zipf;

use super::config::ConfigSection;
use super::distribution::Distribution;
use super::text::TextGenerator;
use crate::base::error::Result;
use crate::base::seed::{self, Rng};

const MAX_DOCUMENTS: u64 = 1_000_000;
/// The exponent of the documents' Zipf distribution, unless the config gives it.
const DEFAULT_SKEW: f64 = 1.0;

#[derive(Debug)]
pub struct SharedDocuments {
    /// The distribution of a document's tokens.
    size: Distribution,
    /// The distribution of the rank, from 1, of the document that a conversation picks.
    popularity: Zipf<f64>,
}

/// One document. Its size and text depend on the seed and its index alone, so they are the same in
/// every conversation that picks it.
#[derive(Clone, Copy)]
pub struct SharedDocument {
    index: usize,
    pub tokens: u32,
}

impl SharedDocuments {
    pub fn parse(section: &ConfigSection) -> Result<Self> {
        section.allow_only(&["count", "num_tokens", "skew"])?;
        let count = section.whole_number("count", 1, MAX_DOCUMENTS)?;
        let skew = if section.has("skew") {
            section.number("skew", "a number from 0 to 20", |skew| (0.0..=20.0).contains(&skew))?
        } else {
            DEFAULT_SKEW
        };
        let popularity = Zipf::new(count as f64, skew).expect("both were checked");
        Ok(Self { size: Distribution::parse(section, "num_tokens")?, popularity })
    }

    /// Picks a document for the conversation whose sizes `rng` draws.
    pub fn choose(&self, seed: u64, rng: &mut Rng) -> SharedDocument {
        let index = rng.sample(self.popularity) as usize - 1;
        let mut size_rng = seed::rng(seed, "document size", &[index as u64]);
        SharedDocument { index, tokens: self.size.sample(&mut size_rng, index) }
    }
}

impl SharedDocument {
    pub fn append_to(&self, text: &mut String, text_generator: &TextGenerator, seed: u64) {
        let mut rng = seed::rng(seed, "document text", &[self.index as u64]);
        text_generator.append_unique(text, self.index, self.tokens, &mut rng);
    }
}
