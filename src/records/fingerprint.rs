//! Telling whether two runs have the same settings, without keeping those that hold a key or a prompt.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

/// A hash for each setting that is set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<String, u64>);

impl Fingerprint {
    pub fn set(&mut self, name: &str, value: &Value) {
        match [json!(null), json!(false), json!([])].contains(value) {
            true => self.0.remove(name),
            false => self.0.insert(name.into(), xxh3_64(value.to_string().as_bytes())),
        };
    }

    /// The settings that differ, as a list for a message.
    pub fn differences(&self, other: &Self) -> Option<String> {
        let names = BTreeSet::from_iter(self.0.keys().chain(other.0.keys()));
        let differing = names.into_iter().filter(|&name| self.0.get(name) != other.0.get(name));
        Some(Vec::from_iter(differing.cloned()).join(", ")).filter(|list| !list.is_empty())
    }
}
