//! Finding the streams that branch off another, as a retry or an edited question does in a log without
//! session ids. The fixes must give such a stream the history that they gave the other.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::log::Stream;
use crate::base::conversation::Message;

#[derive(Clone, Copy)]
pub struct Fork {
    /// The position of the other stream, and the index of the request there that this one tries again.
    pub stream: usize,
    pub index: usize,
    /// The number of groups that the two requests start with.
    pub shared: usize,
}

/// Gives each stream its fork, if it has one. The other stream is always an earlier one.
pub fn find_forks(streams: &[Stream]) -> Vec<Option<Fork>> {
    let mut forks_by_hash: HashMap<u64, Fork> = HashMap::new();
    let mut forks = Vec::with_capacity(streams.len());
    for (position, stream) in streams.iter().enumerate() {
        let mut hashes = Vec::new();
        for (index, request) in stream.requests.iter().enumerate() {
            hashes.truncate(request.step.kept);
            for part in &request.step.rest {
                push_hash(&mut hashes, &part.group);
            }
            // These are of the whole request, and of all but its newest group.
            let mut latest = hashes.iter().enumerate().rev().take(2);
            if index == 0 {
                forks.push(latest.find_map(|(_, hash)| forks_by_hash.get(hash)).copied());
            } else if request.step.continues() {
                // Two users may open alike, so only a request that holds an answer can be forked from.
                for (last, &hash) in latest {
                    let fork = Fork { stream: position, index, shared: last + 1 };
                    forks_by_hash.entry(hash).or_insert(fork);
                }
            }
            if let Some(answer) = &request.answer {
                push_hash(&mut hashes, answer);
            }
        }
    }
    forks
}

/// Each group has the hash of all the groups up to it.
fn push_hash(hashes: &mut Vec<u64>, group: &[Message]) {
    let json = serde_json::to_vec(group).expect("its keys are strings");
    hashes.push(xxh3_64_with_seed(&json, hashes.last().copied().unwrap_or(0)));
}
