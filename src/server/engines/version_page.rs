//! What a server says on the page that gives its version.

use serde_json::Value;

use crate::base::text::excerpt;
use crate::server::stated_cache::StatedCache;

const MAX_TEXT_CHARS: usize = 200;

#[derive(Default)]
pub struct VersionPage {
    pub version: Option<String>,
    /// The context length for models whose entry in `/v1/models` states none.
    pub context_length: Option<u64>,
    pub cache: StatedCache,
    /// The folder or hub id that the server loaded its tokenizer from.
    pub tokenizer: Option<String>,
}

impl VersionPage {
    /// Takes from `other` whatever is not known yet.
    pub fn fill_gaps(&mut self, other: VersionPage) {
        self.version = self.version.take().or(other.version);
        self.context_length = self.context_length.or(other.context_length);
        self.cache.fill_gaps(other.cache);
        self.tokenizer = self.tokenizer.take().or(other.tokenizer);
    }
}

/// A string from a server's JSON, made fit to be shown on one line.
pub fn stated_text(value: &Value) -> Option<String> {
    Some(excerpt(value.as_str()?, MAX_TEXT_CHARS))
}

/// A positive count from a server's JSON.
pub fn stated_count(value: &Value) -> Option<u32> {
    let count = u32::try_from(value.as_u64()?).ok()?;
    if count == 0 { None } else { Some(count) }
}
