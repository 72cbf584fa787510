//! The workloads of `configs/`, built into the binary.

use std::path::Path;

use crate::base::error::{Error, Result};

const WORKLOADS: [(&str, &str); 7] = [
    ("chat", include_str!("../../configs/chat.json")),
    ("small-chat", include_str!("../../configs/small-chat.json")),
    ("long-document", include_str!("../../configs/long-document.json")),
    ("coding-agent", include_str!("../../configs/coding-agent.json")),
    ("shared-prefix", include_str!("../../configs/shared-prefix.json")),
    ("prefill-ladder", include_str!("../../configs/prefill-ladder.json")),
    ("demo", include_str!("../../configs/demo.json")),
];

pub fn config(name: &Path) -> Result<&'static str> {
    let found = WORKLOADS.into_iter().find(|(known, _)| name == Path::new(known));
    found.map(|(_, config)| config).ok_or_else(|| {
        Error::input(format!(
            "cannot read {}: no such file, folder or built-in workload",
            name.display()
        ))
        .hint(format!("the built-in workloads are {}", WORKLOADS.map(|(name, _)| name).join(", ")))
    })
}
