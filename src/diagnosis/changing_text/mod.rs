//! Finding the passages that change within a text which should stay the same, such as the time in a
//! system prompt. They are found by comparing the text's versions, whatever they look like.

mod gaps;
mod versions;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub use versions::{Sighting, Versions, text_key};

use super::causes::Fix;
use super::evidence::Evidence;
use super::example::Example;
use super::messages::SEPARATOR;
use gaps::{MovedGap, sort_into_families, worth_moving};

/// Near twins are compared first. Two applications whose prompts share a long passage then each lose
/// only their own time, and not all that sets them apart.
const LIKENESSES: [f64; 2] = [0.9, 0.5];
const MOST_EXAMPLES: usize = 4;
const MOST_PASSAGE_CHARS: usize = 200;

/// Text that has been taken from its place, and is to follow the newest message.
#[derive(Clone)]
pub struct Note {
    /// A note is added again only if the latest one on its topic says something else.
    pub topic: u64,
    pub text: Arc<str>,
    /// Otherwise it is withdrawn once the request no longer says it.
    pub is_lasting: bool,
}

/// A text without its changing passages.
#[derive(Clone)]
pub struct Steadied {
    pub text: Arc<str>,
    pub notes: Vec<Note>,
}

#[derive(Default)]
pub struct ChangingText {
    /// Only the texts that have such a passage are here, by their `text_key`.
    steadied: HashMap<u64, Steadied>,
}

impl ChangingText {
    /// `name_of` gives the place of a scope's text in words.
    pub fn find(
        mut versions: Versions,
        fix: Fix,
        name_of: impl Fn(u64) -> String,
    ) -> (Self, Option<Evidence>) {
        let keys = versions.keys();
        // Each of the original texts has the number of the text that it has become, and its notes.
        let mut results: Vec<(usize, Vec<Note>)> =
            (0..keys.len()).map(|own| (own, Vec::new())).collect();
        let mut all_moved: Vec<MovedGap> = Vec::new();
        for (round, likeness) in LIKENESSES.into_iter().enumerate() {
            let sorted = sort_into_families(&versions, likeness, round + 1 == LIKENESSES.len());
            let moved = worth_moving(&versions, &sorted);
            let mut notes_of_text = vec![Vec::new(); versions.texts.len()];
            let new_numbers = versions.replace_texts(|number, text| {
                let family = sorted.family_of_text[number];
                let gaps = sorted.gaps_of_text[number].iter().enumerate();
                let mut kept = String::new();
                let mut start = 0;
                for (gap, range) in gaps.filter(|(gap, _)| moved.contains_key(&(family, *gap))) {
                    let passage = &text[range.clone()];
                    kept += &text[start..range.start];
                    kept.extend(passage.matches(SEPARATOR));
                    start = range.end;
                    let topic = text_key(fix as u64, &format!("{round} {family} {gap}"));
                    let text = passage.replace(SEPARATOR, "\n").trim().into();
                    // A tool that a request leaves out may still be sent, by another fix.
                    let is_lasting = fix == Fix::ToolText;
                    notes_of_text[number].push(Note { topic, text, is_lasting });
                }
                if notes_of_text[number].is_empty() { None } else { Some(kept + &text[start..]) }
            });
            for (number, notes) in &mut results {
                notes.extend_from_slice(&notes_of_text[*number]);
                *number = new_numbers[*number];
            }
            all_moved.extend(moved.into_values());
        }

        // The text that loses the most passages shows all that an application has to move.
        let most_notes = results.iter().map(|(_, notes)| notes).max_by_key(|notes| notes.len());
        let passages = most_notes.into_iter().flatten().take(MOST_EXAMPLES);
        let moved_text = passages.map(|note| shortened(&note.text)).collect();

        let mut shared: HashMap<usize, Arc<str>> = HashMap::new();
        let mut steadied = HashMap::new();
        for (key, (number, notes)) in keys.into_iter().zip(results) {
            if !notes.is_empty() {
                let text = shared
                    .entry(number)
                    .or_insert_with(|| versions.texts[number].text.as_ref().into());
                steadied.insert(key, Steadied { text: text.clone(), notes });
            }
        }
        (Self { steadied }, evidence(all_moved, moved_text, fix, name_of))
    }

    pub fn steadied(&self, scope: u64, text: &str) -> Option<&Steadied> {
        if self.steadied.is_empty() { None } else { self.steadied.get(&text_key(scope, text)) }
    }
}

fn shortened(passage: &str) -> String {
    match passage.char_indices().nth(MOST_PASSAGE_CHARS) {
        Some((end, _)) => format!("{}…", &passage[..end]),
        None => passage.to_owned(),
    }
}

fn evidence(
    mut moved: Vec<MovedGap>,
    moved_text: Vec<String>,
    fix: Fix,
    name_of: impl Fn(u64) -> String,
) -> Option<Evidence> {
    moved.sort_by_key(|gap| std::cmp::Reverse(gap.lost_bytes));
    let worst = moved.first()?;
    // Many families may have the same gap, as when each customer has a prompt of their own.
    let mut lines = HashSet::new();
    let distinct = moved.iter().filter(|gap| lines.insert((gap.scope, gap.line)));
    let examples: Vec<Example> =
        distinct.take(MOST_EXAMPLES).map(|gap| gap.example.clone()).collect();
    let requests: HashSet<_> = moved.iter().flat_map(|gap| &gap.requests).collect();
    Some(Evidence {
        cause: fix.cause(),
        place: format!("{}, line {}", name_of(worst.scope), worst.line),
        examples,
        moved_text,
        requests: requests.len(),
        lost_bytes: moved.iter().map(|gap| gap.lost_bytes).sum(),
    })
}
