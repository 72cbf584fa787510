//! A request body as a list of shared slices, so that a long history is never copied.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};
use serde::Serialize;

#[derive(Clone, Debug, Default)]
pub struct Body {
    /// The slices that have not been sent yet. None of them is empty.
    slices: VecDeque<Bytes>,
    /// The total length of the slices.
    remaining: usize,
}

impl FromIterator<Bytes> for Body {
    fn from_iter<I: IntoIterator<Item = Bytes>>(slices: I) -> Self {
        let slices: VecDeque<Bytes> =
            slices.into_iter().filter(|slice| !slice.is_empty()).collect();
        let remaining = slices.iter().map(Bytes::len).sum();
        Self { slices, remaining }
    }
}

impl Body {
    /// A body that has `first` in front of this body's slices.
    pub fn after(&self, first: Bytes) -> Self {
        [first].into_iter().chain(self.slices.iter().cloned()).collect()
    }

    pub fn to_text(&self) -> String {
        let bytes = self.clone().copy_to_bytes(self.remaining);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Buf for Body {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        match self.slices.front() {
            Some(slice) => slice,
            None => &[],
        }
    }

    fn chunks_vectored<'a>(&'a self, out: &mut [IoSlice<'a>]) -> usize {
        for (slot, slice) in out.iter_mut().zip(&self.slices) {
            *slot = IoSlice::new(slice);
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

/// Serialises the items `a` and `b` as `,a,b`. With the commas in front, such pieces can be joined
/// without any copying.
pub fn list_items(items: impl IntoIterator<Item = impl Serialize>) -> Bytes {
    let mut json = Vec::new();
    for item in items {
        json.push(b',');
        serde_json::to_writer(&mut json, &item).expect("messages have string keys");
    }
    json.into_boxed_slice().into()
}

/// Joins the pieces that `list_items` made into the slices of one JSON list.
pub fn list(pieces: &[Bytes]) -> Vec<Bytes> {
    let mut slices = Vec::with_capacity(pieces.len() + 2);
    slices.push(Bytes::from_static(b"["));
    let mut pieces = pieces.iter().filter(|piece| !piece.is_empty());
    if let Some(first) = pieces.next() {
        // The list's first item has no comma before it.
        slices.push(first.slice(1..));
    }
    slices.extend(pieces.cloned());
    slices.push(Bytes::from_static(b"]"));
    slices
}
