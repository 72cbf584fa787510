//! The settings in which two runs differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::summary::Summary;
use crate::records::is_set;

#[derive(Serialize)]
pub struct SettingDifference {
    pub setting: String,
    /// The setting's value in A, or null if it is not set there.
    pub a: Value,
    /// The setting's value in B, or null if it is not set there.
    pub b: Value,
}

/// The differences between two runs' settings, sorted by name.
pub fn differences(a: &Summary, b: &Summary) -> Vec<SettingDifference> {
    let a_settings = comparable_settings(a);
    let b_settings = comparable_settings(b);
    let names: BTreeSet<&String> = a_settings.keys().chain(b_settings.keys()).collect();
    let mut differences = Vec::new();
    for name in names {
        let a = a_settings.get(name).cloned().unwrap_or_default();
        let b = b_settings.get(name).cloned().unwrap_or_default();
        if a != b {
            differences.push(SettingDifference { setting: name.clone(), a, b });
        }
    }
    differences
}

/// What is set in a run, apart from its name, together with its server, tool and generator.
fn comparable_settings(summary: &Summary) -> BTreeMap<String, Value> {
    let mut settings: BTreeMap<String, Value> =
        serde_json::from_value(json!(summary.settings)).unwrap_or_default();
    settings.retain(|name, value| name != "name" && is_set(value));
    settings.insert("server".into(), json!(summary.server.describe()));
    settings.insert("tool_version".into(), json!(summary.tool_version));
    settings.insert("generator".into(), json!(summary.input.generator));
    settings
}
