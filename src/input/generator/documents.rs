//! Documents that groups of conversations share, some far more popular than others.

use rand::RngExt;
use rand_distr::Zipf;

use super::distribution::Distribution;
use super::section::Section;
use crate::base::error::Result;
use crate::base::seed::{self, Rng};

const MOST_DOCUMENTS: u64 = 1_000_000;

#[derive(Debug)]
pub struct Documents {
    size: Distribution,
    popularity: Zipf<f64>,
}

#[derive(Clone, Copy)]
pub struct Document {
    pub number: usize,
    pub tokens: u32,
}

impl Documents {
    pub fn parse(section: Section) -> Result<Self> {
        let section = section.allowing(&["count", "num_tokens", "skew"])?;
        let count = section.whole_number("count", 1, MOST_DOCUMENTS)?;
        let skew = match section.has("skew") {
            true => section
                .number("skew", "a number from 0 to 20", |skew| (0.0..=20.0).contains(&skew))?,
            false => 1.0,
        };
        let popularity = Zipf::new(count as f64, skew).expect("both were checked");
        Ok(Self { size: Distribution::parse(&section, "num_tokens")?, popularity })
    }

    pub fn choose(&self, seed: u64, rng: &mut Rng) -> Document {
        let number = rng.sample(self.popularity) as usize - 1;
        Document {
            number,
            tokens: self
                .size
                .sample(&mut seed::rng(seed, "document size", &[number as u64]), number),
        }
    }
}
