//! Telling whether two runs have the same settings, without keeping the settings themselves, which
//! may hold a key or a prompt.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::settings::is_set;

/// A hash of the value of each setting that is set, by the setting's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<String, u64>);

impl Fingerprint {
    /// Records a setting's value, unless that means that it is not set.
    pub fn set(&mut self, name: &str, value: &Value) {
        if is_set(value) {
            self.0.insert(name.into(), hash(value));
        } else {
            self.0.remove(name);
        }
    }

    /// Takes over the other's hash of a setting, if that is the hash of one of these values.
    pub fn adopt(&mut self, other: &Self, name: &str, values: impl IntoIterator<Item = Value>) {
        if let Some(&known) = other.0.get(name)
            && values.into_iter().any(|value| hash(&value) == known)
        {
            self.0.insert(name.into(), known);
        }
    }

    /// Leaves a setting out, if the other does.
    pub fn adopt_absence(&mut self, other: &Self, name: &str) {
        if !other.0.contains_key(name) {
            self.0.remove(name);
        }
    }

    /// Lists the settings that differ, for a message. Returns `None` if none does.
    pub fn differences(&self, other: &Self) -> Option<String> {
        let names: BTreeSet<&String> = self.0.keys().chain(other.0.keys()).collect();
        let mut differing = Vec::new();
        for name in names {
            if self.0.get(name) != other.0.get(name) {
                differing.push(name.as_str());
            }
        }
        if differing.is_empty() { None } else { Some(differing.join(", ")) }
    }
}

fn hash(value: &Value) -> u64 {
    xxh3_64(value.to_string().as_bytes())
}
