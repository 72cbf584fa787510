//! The texts that one place in the prompt has held, request by request.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::diagnosis::example::RequestId;
use crate::diagnosis::log::{Request, Stream};

/// A request's text at the place. The scope tells apart several, such as those of its tools.
pub struct Sighting<'a> {
    pub scope: u64,
    pub text: Cow<'a, str>,
    /// The length of what follows it and could be shared with other conversations.
    pub shared_bytes_after: u64,
}

pub struct Versions<'a> {
    /// Each distinct text is here once.
    pub texts: Vec<Text<'a>>,
    /// There is one for each scope of each stream.
    pub series: Vec<Vec<Version<'a>>>,
}

pub struct Text<'a> {
    pub scope: u64,
    pub text: Cow<'a, str>,
}

/// A run of requests that have the same text.
pub struct Version<'a> {
    pub text: usize,
    pub first_request: RequestId<'a>,
    /// If that request should have extended one with the version before, this is the length of the
    /// history that it thereby lost.
    pub lost_history_bytes: Option<u64>,
    pub shared_bytes_after: u64,
    /// The length of all its requests together.
    pub request_bytes: u64,
}

pub fn text_key(scope: u64, text: &str) -> u64 {
    xxh3_64_with_seed(text.as_bytes(), scope)
}

#[derive(Default)]
struct TextTable<'a> {
    texts: Vec<Text<'a>>,
    numbers: HashMap<u64, usize>,
}

impl<'a> TextTable<'a> {
    fn number(&mut self, scope: u64, text: Cow<'a, str>) -> usize {
        *self.numbers.entry(text_key(scope, &text)).or_insert_with(|| {
            self.texts.push(Text { scope, text });
            self.texts.len() - 1
        })
    }
}

impl<'a> Versions<'a> {
    /// `sightings` takes a request and its index in its stream.
    pub fn of(
        streams: &'a [Stream<'a>],
        sightings: impl Fn(&'a Request, usize) -> Vec<Sighting<'a>>,
    ) -> Self {
        let mut table = TextTable::default();
        let mut series = Vec::new();
        for stream in streams {
            let mut by_scope = BTreeMap::<u64, Vec<Version>>::new();
            for (index, request) in stream.requests.iter().enumerate() {
                for Sighting { scope, text, shared_bytes_after } in sightings(request, index) {
                    let text = table.number(scope, text);
                    let versions = by_scope.entry(scope).or_default();
                    if let Some(latest) = versions.last_mut()
                        && latest.text == text
                    {
                        latest.request_bytes += request.bytes.total();
                        continue;
                    }
                    let extended =
                        if versions.is_empty() { None } else { stream.extended_by(index) };
                    versions.push(Version {
                        text,
                        first_request: stream.request_id(index),
                        lost_history_bytes: extended.map(|earlier| earlier.bytes.dialogue),
                        shared_bytes_after,
                        request_bytes: request.bytes.total(),
                    });
                }
            }
            series.extend(by_scope.into_values());
        }
        Self { texts: table.texts, series }
    }

    pub fn keys(&self) -> Vec<u64> {
        self.texts.iter().map(|own| text_key(own.scope, &own.text)).collect()
    }

    /// Replaces the texts for which `replace` gives another, and returns each text's new number.
    pub fn replace_texts(
        &mut self,
        mut replace: impl FnMut(usize, &str) -> Option<String>,
    ) -> Vec<usize> {
        let mut table = TextTable::default();
        let mut new_numbers = Vec::with_capacity(self.texts.len());
        for (number, Text { scope, text }) in self.texts.drain(..).enumerate() {
            let text = replace(number, &text).map_or(text, Cow::Owned);
            new_numbers.push(table.number(scope, text));
        }
        self.texts = table.texts;
        for version in self.series.iter_mut().flatten() {
            version.text = new_numbers[version.text];
        }
        new_numbers
    }
}
