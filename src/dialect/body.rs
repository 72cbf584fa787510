//! A request body as a list of shared slices, so that a long history is never copied.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};
use serde::Serialize;

#[derive(Clone, Debug, Default)]
pub struct Body {
    slices: VecDeque<Bytes>,
    remaining: usize,
}

impl FromIterator<Bytes> for Body {
    fn from_iter<I: IntoIterator<Item = Bytes>>(slices: I) -> Self {
        let slices: VecDeque<Bytes> =
            slices.into_iter().filter(|slice| !slice.is_empty()).collect();
        Self { remaining: slices.iter().map(Bytes::len).sum(), slices }
    }
}

impl Body {
    /// The same slices, with another in front.
    pub fn after(&self, first: Bytes) -> Self {
        [first].into_iter().chain(self.slices.iter().cloned()).collect()
    }

    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(&self.clone().copy_to_bytes(self.remaining)).into_owned()
    }
}

impl Buf for Body {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        self.slices.front().map_or(&[], |slice| slice)
    }

    fn chunks_vectored<'a>(&'a self, out: &mut [IoSlice<'a>]) -> usize {
        for (place, slice) in out.iter_mut().zip(&self.slices) {
            *place = IoSlice::new(slice);
        }
        out.len().min(self.slices.len())
    }

    fn advance(&mut self, mut count: usize) {
        self.remaining -= count;
        while let Some(whole) = self.slices.pop_front_if(|slice| slice.len() <= count) {
            count -= whole.len();
        }
        if let Some(partial) = self.slices.front_mut() {
            partial.advance(count);
        }
    }
}

/// `,a,b`: with the commas in front, runs of items join without any copying.
pub fn list_items(items: impl IntoIterator<Item = impl Serialize>) -> Bytes {
    let mut json = Vec::new();
    for item in items {
        json.push(b',');
        serde_json::to_writer(&mut json, &item).expect("messages have string keys");
    }
    json.into_boxed_slice().into()
}

/// A JSON list of the runs that `list_items` made.
pub fn list(runs: &[Bytes]) -> Vec<Bytes> {
    let mut runs = runs.iter().filter(|run| !run.is_empty());
    let first = runs.next().map(|run| run.slice(1..));
    let items = first.into_iter().chain(runs.cloned());
    [Bytes::from_static(b"[")].into_iter().chain(items).chain([Bytes::from_static(b"]")]).collect()
}
