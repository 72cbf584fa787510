//! The workloads of `configs/`, built into the binary.

use std::path::Path;

use crate::base::error::{Error, Result};

/// Each workload's name and its generator config.
const WORKLOADS: [(&str, &str); 7] = [
    ("chat", include_str!("../../configs/chat.json")),
    ("small-chat", include_str!("../../configs/small-chat.json")),
    ("long-document", include_str!("../../configs/long-document.json")),
    ("coding-agent", include_str!("../../configs/coding-agent.json")),
    ("shared-prefix", include_str!("../../configs/shared-prefix.json")),
    ("prefill-ladder", include_str!("../../configs/prefill-ladder.json")),
    ("demo", include_str!("../../configs/demo.json")),
];

/// Returns a built-in workload's generator config. The caller has found no file of that name.
pub fn config(name: &Path) -> Result<&'static str> {
    for (known_name, config) in WORKLOADS {
        if name == Path::new(known_name) {
            return Ok(config);
        }
    }
    let known_names = WORKLOADS.map(|(name, _)| name).join(", ");
    let message =
        format!("cannot read {}: no such file, folder or built-in workload", name.display());
    Err(Error::input(message).hint(format!("the built-in workloads are {known_names}")))
}
