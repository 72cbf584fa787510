//! Sorting texts into families, each of which is one prompt with some passages filled in.
//!
//! A text is compared only with the family that is likeliest by MinHash (Broder, 1997), so the time
//! grows in step with the number of texts.

use std::collections::{HashMap, VecDeque};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::pattern::{Pattern, words};

/// A sketch is the smallest hashes among those of a text's runs of a few words.
const SKETCH_SIZE: usize = 16;
const WORDS_PER_SHINGLE: usize = 4;
/// A log has few prompts in use at a time, and trying their patterns is quicker than a sketch.
const NUM_RECENT: usize = 4;

pub struct Family {
    /// Texts of different scopes are never of one family.
    scope: u64,
    pub pattern: Pattern,
    pub num_texts: usize,
}

pub struct Families {
    pub all: Vec<Family>,
    /// The share of a text that must be its family's anchors.
    likeness: f64,
    by_shingle: HashMap<u64, usize>,
    recent: VecDeque<usize>,
}

impl Families {
    pub fn new(likeness: f64) -> Self {
        Self { all: Vec::new(), likeness, by_shingle: HashMap::new(), recent: VecDeque::new() }
    }

    /// Returns the number of the text's family, which may be a new one.
    pub fn add(&mut self, scope: u64, text: &str) -> usize {
        let is_of_family = |&number: &usize| {
            let Family { scope: own_scope, pattern, .. } = &self.all[number];
            *own_scope == scope && self.fits(pattern, text)
        };
        let recent = self.recent.iter().copied().find(is_of_family);
        let number = recent.unwrap_or_else(|| self.find_or_create(scope, text));
        self.all[number].num_texts += 1;
        self.recent.retain(|&other| other != number);
        self.recent.push_front(number);
        self.recent.truncate(NUM_RECENT);
        number
    }

    /// Adds a family whose texts are known to belong together, however little they share.
    pub fn add_known(&mut self, scope: u64, pattern: Pattern) -> usize {
        self.all.push(Family { scope, pattern, num_texts: 0 });
        self.all.len() - 1
    }

    fn fits(&self, pattern: &Pattern, text: &str) -> bool {
        let bytes = pattern.anchor_bytes();
        bytes <= text.len()
            && bytes as f64 >= self.likeness * text.len() as f64
            && pattern.gaps(text).is_some()
    }

    fn find_or_create(&mut self, scope: u64, text: &str) -> usize {
        let sketch = sketch(scope, text);
        if let Some(number) = self.likeliest(&sketch) {
            let own = &self.all[number].pattern;
            if self.fits(own, text) {
                return number;
            }
            let shared = own.shared_with(text);
            let longer = own.anchor_bytes().max(text.len());
            if shared.anchor_bytes() as f64 >= self.likeness * longer as f64 {
                self.all[number].pattern = shared;
                return number;
            }
        }
        let number = self.add_known(scope, Pattern::of(text));
        self.by_shingle.extend(sketch.into_iter().map(|shingle| (shingle, number)));
        number
    }

    /// The family that has the most of the sketch, unless that is too few for it to be alike enough.
    fn likeliest(&self, sketch: &[u64]) -> Option<usize> {
        let mut votes: Vec<usize> =
            sketch.iter().filter_map(|shingle| self.by_shingle.get(shingle)).copied().collect();
        votes.sort_unstable();
        let most = votes.chunk_by(usize::eq).max_by_key(|same| same.len())?;
        // Half of the likeness leaves room for the sketch's own chance.
        let is_enough = most.len() as f64 >= self.likeness / 2.0 * sketch.len() as f64;
        if is_enough { Some(most[0]) } else { None }
    }
}

fn sketch(scope: u64, text: &str) -> Vec<u64> {
    let is_word = |word: &&str| word.starts_with(char::is_alphanumeric);
    let hashes = Vec::from_iter(words(text).filter(is_word).map(|word| xxh3_64(word.as_bytes())));
    let of_shingle = |shingle: &[u64]| {
        shingle.iter().fold(scope, |seed, word| xxh3_64_with_seed(&word.to_le_bytes(), seed))
    };
    let mut sketch: Vec<u64> = hashes.windows(WORDS_PER_SHINGLE).map(of_shingle).collect();
    sketch.sort_unstable();
    sketch.dedup();
    sketch.truncate(SKETCH_SIZE);
    sketch
}
