//! Which of the gaps in a family of texts cost enough to be worth moving.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use rayon::prelude::*;

use super::versions::{Version, Versions};
use crate::diagnosis::evidence::NOTABLE_SHARE;
use crate::diagnosis::example::Example;
use crate::diagnosis::families::Families;
use crate::diagnosis::messages::SEPARATOR;
use crate::diagnosis::pattern::Pattern;

/// Two values may be two applications, or two releases of one.
const FEWEST_VALUES: usize = 3;
/// Conversations gain from sharing no less than a few blocks of tokens.
const FEWEST_SHARED_BYTES: u64 = 256;
/// A log has few prompts that are mostly filled in, and each stray text is tried on all of them.
const MOST_LOOSE_FAMILIES: usize = 16;

pub struct Sorted {
    /// Each family has, for each gap, the length of its fixed text after that.
    bytes_after_gaps: Vec<Vec<u64>>,
    pub family_of_text: Vec<usize>,
    /// A text that is alone in its family has none.
    pub gaps_of_text: Vec<Vec<Range<usize>>>,
}

pub struct MovedGap<'a> {
    pub scope: u64,
    pub line: usize,
    pub example: Example,
    /// The stream and the index of each request that lost by it.
    pub requests: Vec<(&'a str, usize)>,
    pub lost_bytes: u64,
}

/// What has been seen of one gap of one family.
#[derive(Default)]
struct GapTally<'a, 'v> {
    values: HashSet<&'v str>,
    first: Option<&'v Version<'a>>,
    /// These versions changed it within a conversation, and each comes after the one before it.
    changes: Vec<[&'v Version<'a>; 2]>,
    lost_within_bytes: u64,
    /// These versions began a conversation with a value that none before them had.
    openings: Vec<&'v Version<'a>>,
    lost_between_bytes: u64,
    /// What conversations with the same value share of it, and would no longer.
    shared_bytes: u64,
    request_bytes: u64,
}

pub fn sort_into_families(versions: &Versions, likeness: f64, joins_strays: bool) -> Sorted {
    let mut families = Families::new(likeness);
    let mut family_of_text: Vec<usize> =
        versions.texts.iter().map(|own| families.add(own.scope, &own.text)).collect();
    if joins_strays {
        join_strays(versions, &mut families, &mut family_of_text);
    }
    let patterns: Vec<Pattern> =
        families.all.iter().map(|family| family.pattern.widened_to_sentences()).collect();
    let gaps_of = |(number, &family): (usize, &usize)| match families.all[family].num_texts {
        1 => Vec::new(),
        _ => patterns[family].gaps(&versions.texts[number].text).unwrap_or_default(),
    };
    let gaps_of_text = family_of_text.par_iter().enumerate().map(gaps_of).collect();
    let bytes_after_gaps = patterns.iter().map(Pattern::bytes_after_gaps).collect();
    Sorted { bytes_after_gaps, family_of_text, gaps_of_text }
}

/// A prompt may be mostly filled in, as with retrieved documents. Its versions then have too little in
/// common to be found alike, but one conversation runs through them and none is ever sent again. When
/// agents hand a conversation over, their prompts do come again.
fn join_strays(versions: &Versions, families: &mut Families, family_of_text: &mut [usize]) {
    let mut times_seen = vec![0; versions.texts.len()];
    for version in versions.series.iter().flatten() {
        times_seen[version.text] += 1;
    }
    let is_stray: Vec<bool> = (0..times_seen.len())
        .map(|text| times_seen[text] == 1 && families.all[family_of_text[text]].num_texts == 1)
        .collect();
    let goes_on = |a: &Version, b: &Version| {
        is_stray[a.text] && is_stray[b.text] && b.lost_history_bytes.is_some()
    };

    let mut loose: Vec<usize> = Vec::new();
    for run in versions.series.iter().flat_map(|series| series.chunk_by(goes_on)) {
        if !is_stray[run[0].text] {
            continue;
        }
        let texts = || run.iter().map(|version| &*versions.texts[version.text].text);
        let holds_all = |&family: &usize| {
            let pattern = &families.all[family].pattern;
            pattern.anchor_bytes() > 0 && texts().all(|text| pattern.gaps(text).is_some())
        };
        let family = match loose.iter().copied().find(holds_all) {
            Some(family) => family,
            None if run.len() >= FEWEST_VALUES => {
                let first = &versions.texts[run[0].text];
                let pattern =
                    texts().fold(Pattern::of(&first.text), |own, text| own.shared_with(text));
                loose.truncate(MOST_LOOSE_FAMILIES - 1);
                loose.insert(0, families.add_known(first.scope, pattern));
                loose[0]
            }
            None => continue,
        };
        for version in run {
            family_of_text[version.text] = family;
            families.all[family].num_texts += 1;
        }
    }
}

impl Sorted {
    /// What the text with this number holds in one of its gaps.
    fn value_of_gap<'v>(&self, versions: &'v Versions, text: usize, gap: usize) -> Option<&'v str> {
        let range = self.gaps_of_text[text].get(gap)?;
        Some(&versions.texts[text].text[range.clone()])
    }
}

/// The key is the number of the family and that of the gap.
fn tally_gaps<'a, 'v>(
    versions: &'v Versions<'a>,
    sorted: &Sorted,
) -> BTreeMap<(usize, usize), GapTally<'a, 'v>> {
    let mut tallies = BTreeMap::<(usize, usize), GapTally>::new();
    for series in &versions.series {
        for (index, version) in series.iter().enumerate() {
            let family = sorted.family_of_text[version.text];
            let previous =
                series[..index].last().filter(|own| sorted.family_of_text[own.text] == family);
            for gap in 0..sorted.gaps_of_text[version.text].len() {
                let own_value = sorted.value_of_gap(versions, version.text, gap).unwrap_or("");
                let bytes_after = sorted.bytes_after_gaps[family][gap] + version.shared_bytes_after;
                let tally = tallies.entry((family, gap)).or_default();
                tally.request_bytes += version.request_bytes;
                let is_new_value = tally.values.insert(own_value);
                if let (Some(previous), Some(history_bytes)) =
                    (previous, version.lost_history_bytes)
                {
                    if sorted.value_of_gap(versions, previous.text, gap) != Some(own_value) {
                        tally.changes.push([previous, version]);
                        tally.lost_within_bytes += bytes_after + history_bytes;
                    }
                } else if tally.first.is_none() {
                    tally.first = Some(version);
                } else if !is_new_value {
                    tally.shared_bytes += own_value.len() as u64;
                } else if bytes_after >= FEWEST_SHARED_BYTES && version.first_request.index == 0 {
                    tally.openings.push(version);
                    tally.lost_between_bytes += bytes_after;
                }
            }
        }
    }
    tallies
}

/// The key is the number of the family and that of the gap.
pub fn worth_moving<'a>(
    versions: &Versions<'a>,
    sorted: &Sorted,
) -> BTreeMap<(usize, usize), MovedGap<'a>> {
    let mut moved = BTreeMap::new();
    for ((family, gap), mut tally) in tally_gaps(versions, sorted) {
        // What is added to the end of a whole prompt is where it belongs, as a compaction's summary is.
        let is_appended =
            gap + 1 == sorted.bytes_after_gaps[family].len() && tally.values.contains("");
        if tally.values.len() < FEWEST_VALUES || is_appended {
            tally.openings.clear();
            tally.lost_between_bytes = 0;
        }
        let lost_bytes = tally.lost_within_bytes + tally.lost_between_bytes;
        let gain_bytes = lost_bytes.saturating_sub(tally.shared_bytes);
        let of_openings = tally.first.zip(tally.openings.first()).map(|(one, &other)| [one, other]);
        if gain_bytes as f64 > NOTABLE_SHARE * tally.request_bytes as f64
            && let Some([earlier, later]) = tally.changes.first().copied().or(of_openings)
        {
            let text = &versions.texts[later.text];
            let before_gap = &text.text[..sorted.gaps_of_text[later.text][gap].start];
            let shown = |version: &Version| {
                let value = sorted.value_of_gap(versions, version.text, gap);
                value.unwrap_or("").replace(SEPARATOR, "\n")
            };
            let losers = tally.changes.iter().map(|[_, later]| later).chain(&tally.openings);
            let moved_gap = MovedGap {
                scope: text.scope,
                line: 1 + before_gap.matches(['\n', SEPARATOR]).count(),
                example: Example::new(
                    shown(earlier).trim(),
                    shown(later).trim(),
                    later.first_request,
                ),
                requests: losers
                    .map(|own| (own.first_request.stream, own.first_request.index))
                    .collect(),
                lost_bytes,
            };
            moved.insert((family, gap), moved_gap);
        }
    }
    moved
}
