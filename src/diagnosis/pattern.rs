//! What several texts have in common: *anchors* that each holds in order, with *gaps* that vary.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};
use memchr::memmem;

use super::messages::SEPARATOR;

/// Unrelated texts have shorter runs of words in common by chance.
const SHORTEST_ANCHOR_BYTES: usize = 32;
/// A gap is widened to whole sentences, so that it keeps its meaning when it is moved. Where no
/// sentence ends within this many bytes, it gets a few words.
const SENTENCE_REACH_BYTES: usize = 120;
const WORDS_OF_LABEL: usize = 4;
/// Scripts from here on, such as Chinese, put no spaces between words.
const FIRST_UNSPACED: char = '\u{2E80}';

#[derive(Clone)]
pub struct Pattern {
    anchors: Vec<String>,
    /// Whether text has been seen to vary before the first anchor, and after the last.
    is_open_at_start: bool,
    is_open_at_end: bool,
}

/// Cuts a text into words and single other characters.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_of_word = |character: char| character.is_alphanumeric() && character < FIRST_UNSPACED;
    let mut rest = text;
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let end = rest.find(|character| !is_of_word(character)).unwrap_or(rest.len());
        let (word, after) = rest.split_at(end.max(first.len_utf8()));
        rest = after;
        Some(word)
    })
}

impl Pattern {
    pub fn of(text: &str) -> Self {
        Self { anchors: vec![text.to_owned()], is_open_at_start: false, is_open_at_end: false }
    }

    pub fn anchor_bytes(&self) -> usize {
        self.anchors.iter().map(String::len).sum()
    }

    /// Gives each gap the length of the anchors that follow it.
    pub fn bytes_after_gaps(&self) -> Vec<u64> {
        let mut lengths = vec![self.anchor_bytes() as u64];
        for anchor in &self.anchors {
            lengths.push(lengths[lengths.len() - 1] - anchor.len() as u64);
        }
        lengths
    }

    /// The ranges before, between and after the anchors. It is None if the text lacks one of those.
    pub fn gaps(&self, text: &str) -> Option<Vec<Range<usize>>> {
        let mut gaps = Vec::with_capacity(self.anchors.len() + 1);
        let mut start = 0;
        for anchor in &self.anchors {
            let rest = &text[start..];
            // Most texts hold an anchor right here, which is quicker to see than to search for.
            let offset = if rest.starts_with(anchor) {
                0
            } else {
                memmem::find(rest.as_bytes(), anchor.as_bytes())?
            };
            gaps.push(start..start + offset);
            start += offset + anchor.len();
        }
        gaps.push(start..text.len());
        Some(gaps)
    }

    /// The pattern of what this text has too. Every text that had this pattern has the new one.
    pub fn shared_with(&self, text: &str) -> Self {
        // An empty word stands for a gap, since no text holds one.
        let mut own: Vec<&str> = Vec::new();
        for anchor in &self.anchors {
            own.extend(words(anchor).chain([""]));
        }
        own.pop();
        let mut input = InternedInput::default();
        input.update_before(own.iter().copied());
        input.update_after(words(text));
        let mut diff = Diff::compute(Algorithm::Histogram, &input);
        // This leaves a full stop with the sentence before an added one, where both would fit.
        diff.postprocess_no_heuristic(&input);

        let mut runs: Vec<String> = Vec::new();
        let mut start = 0;
        for hunk in diff.hunks() {
            runs.push(own[start..hunk.before.start as usize].concat());
            start = hunk.before.end as usize;
        }
        runs.push(own[start..].concat());

        // A run at the very start or end of both texts is not there by chance, however short.
        let last = runs.len() - 1;
        let is_open_at_start = self.is_open_at_start || runs[0].is_empty();
        let is_open_at_end = self.is_open_at_end || runs[last].is_empty();
        let mut anchors = Vec::new();
        for (index, run) in runs.into_iter().enumerate() {
            let is_at_edge =
                (index == 0 && !is_open_at_start) || (index == last && !is_open_at_end);
            if is_at_edge || run.len() >= SHORTEST_ANCHOR_BYTES {
                anchors.push(run);
            }
        }
        Self { anchors, is_open_at_start, is_open_at_end }
    }

    /// Gives the gaps the rest of the sentences that they are in.
    pub fn widened_to_sentences(&self) -> Self {
        let mut anchors = Vec::new();
        for (index, anchor) in self.anchors.iter().enumerate() {
            let follows_gap = index > 0 || self.is_open_at_start;
            let precedes_gap = index + 1 < self.anchors.len() || self.is_open_at_end;
            let start = if follows_gap { end_of_first_sentence(anchor) } else { 0 };
            let end = if precedes_gap { start_of_last_sentence(anchor) } else { anchor.len() };
            if start < end && !anchor[start..end].trim().is_empty() {
                anchors.push(anchor[start..end].to_owned());
            }
        }
        Self { anchors, ..*self }
    }
}

/// The offsets at which a line or a sentence starts, other than the first.
fn sentence_starts(text: &str) -> impl DoubleEndedIterator<Item = usize> {
    text.char_indices().filter_map(|(offset, character)| {
        let is_after_sentence = character == ' ' && text[..offset].ends_with(['.', '!', '?']);
        let is_end = is_after_sentence || matches!(character, '\n' | '。' | SEPARATOR);
        if is_end { Some(offset + character.len_utf8()) } else { None }
    })
}

fn end_of_first_sentence(anchor: &str) -> usize {
    match sentence_starts(anchor).next().unwrap_or(anchor.len()) {
        offset if offset <= SENTENCE_REACH_BYTES => offset,
        _ => anchor.find(' ').map_or(0, |space| space + 1),
    }
}

fn start_of_last_sentence(anchor: &str) -> usize {
    if anchor.strip_suffix(['.', '!', '?']).is_some_and(|rest| rest.ends_with(char::is_alphabetic))
    {
        return anchor.len();
    }
    // A line that ends in a colon names the value after it.
    let is_label = anchor.trim_end().ends_with(':');
    let before_gap = if is_label { anchor.trim_end() } else { anchor };
    match sentence_starts(before_gap).next_back().unwrap_or(0) {
        offset if anchor.len() - offset <= SENTENCE_REACH_BYTES => offset,
        _ => anchor
            .rmatch_indices(' ')
            .nth(WORDS_OF_LABEL)
            .map_or(anchor.len(), |(space, _)| space + 1),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;

    fn passages<'a>(earlier: &str, later: &'a str) -> Vec<&'a str> {
        let pattern = Pattern::of(earlier).shared_with(later).widened_to_sentences();
        let gaps = pattern.gaps(later).unwrap().into_iter();
        gaps.map(|gap| &later[gap]).filter(|passage| !passage.is_empty()).collect()
    }

    #[test]
    fn a_gap_is_the_whole_sentence_or_line_that_changes() {
        let prompt = |name: &str, time: &str| {
            format!(
                "You help {name} today. Answer in few words, and be kind to all.\nNow: {time}\nBye"
            )
        };
        let later = prompt("Bo", "12:31:07");
        assert_eq!(
            passages(&prompt("Al", "12:30:59"), &later),
            ["You help Bo today. ", "Now: 12:31:07\n"]
        );
        assert_eq!(
            passages("你是助手。现在是八点。请简短回答。", "你是助手。现在是九点。请简短回答。"),
            ["现在是九点。"]
        );
    }

    #[test]
    fn every_text_that_a_pattern_was_made_from_has_it() {
        let piece = "(the quick brown fox jumps over a lazy dog|[a-c]{1,3}|[ .\n]|é|今){0,30}";
        proptest!(property_config(), |(texts in prop::collection::vec(piece, 2..5))| {
            let first = Pattern::of(&texts[0]);
            let pattern = texts.iter().fold(first, |own, text| own.shared_with(text));
            for text in &texts {
                prop_assert!(pattern.gaps(text).is_some());
                prop_assert!(pattern.widened_to_sentences().gaps(text).is_some());
            }
        });
    }
}
