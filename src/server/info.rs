//! What a server says of itself. Every page asked for here is optional.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::PageClient;
use crate::base::error::Result;
use crate::base::text::{excerpt, grouped};
use crate::dialect::Codec;
use crate::transport::HttpConfig;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerInfo {
    /// `vllm`, `sglang`, `llama.cpp` and so on.
    pub engine: Option<String>,
    pub version: Option<String>,
    pub models: Vec<ModelInfo>,
    pub simulated: bool,
    pub cache: StatedCache,
}

/// The GPU's prefix cache, as far as the server describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatedCache {
    /// The step in which hits come.
    pub block_size: Option<u32>,
    /// Shared with the requests that are running.
    pub capacity_tokens: Option<u64>,
    /// Such as `fp8`.
    pub value_type: Option<String>,
    /// llama.cpp's, each of which holds one conversation.
    pub slots: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelInfo {
    pub id: String,
    pub context_length: Option<u64>,
    /// The folder or hub id that the server loaded it from.
    pub root: Option<String>,
}

impl ServerInfo {
    pub fn fetch(access: &HttpConfig, codec: &Codec) -> Result<Self> {
        let pages = PageClient::new(access, codec)?;
        let models = pages.json(access.address.api("/v1/models"));
        Ok(Self::from_pages(&models, |path| pages.json(access.address.page(path))))
    }

    fn from_pages(listing: &Value, page: impl Fn(&str) -> Value) -> Self {
        let text = |value: &Value| value.as_str().map(|text| excerpt(text, 200));
        let count = |value: &Value| value.as_u64()?.try_into().ok().filter(|&count| count > 0);
        let entries = listing["data"].as_array().map_or(&[][..], Vec::as_slice);
        let (engine, version_page) = match listing["data"][0]["owned_by"].as_str() {
            Some("vllm") => (Some("vllm"), "/version"),
            Some("sglang") => (Some("sglang"), "/server_info"),
            Some("tensorrt_llm") => (Some("tensorrt_llm"), "/version"),
            Some("llamacpp") => (Some("llama.cpp"), "/props"),
            Some("library") => (Some("ollama"), "/api/version"),
            Some("convbench") => (Some("convbench sim"), "/version"),
            _ => (None, "/version"),
        };
        let about = page(version_page);
        // llama.cpp's listing gives the length that the model was trained for, and not a slot's.
        let slot_length = about["default_generation_settings"]["n_ctx"].as_u64();
        let model = |entry: &Value| {
            let stated =
                ["max_model_len", "context_length"].iter().find_map(|key| entry[key].as_u64());
            Some(ModelInfo {
                id: text(&entry["id"])?,
                context_length: stated.or(slot_length),
                root: text(&entry["root"]),
            })
        };
        Self {
            engine: engine.map(Into::into),
            version: text(&about["version"]).or(text(&about["build_info"])),
            models: entries.iter().filter_map(model).collect(),
            simulated: engine == Some("convbench sim"),
            cache: StatedCache {
                block_size: count(&about["page_size"])
                    .or((engine == Some("llama.cpp")).then_some(1)),
                capacity_tokens: about["max_total_num_tokens"].as_u64(),
                value_type: text(&about["kv_cache_dtype"]),
                slots: count(&about["total_slots"]),
            },
        }
    }

    /// A prompt of this many tokens, or fewer if that leaves too little of the context.
    pub fn fitting(&self, tokens: u64) -> u32 {
        let context = self.models.iter().filter_map(|model| model.context_length).min();
        tokens.min(context.map_or(u64::MAX, |context| context / 2)).clamp(1, 1 << 20) as u32
    }

    /// Whether it can say which tier a request's hits came from.
    pub fn splits_tiers(&self) -> bool {
        self.simulated || self.engine.as_deref() == Some("sglang")
    }

    /// Such as `vllm 0.11.0; model qwen (context 32,768 tokens)`. None if the server said nothing.
    pub fn describe(&self) -> Option<String> {
        const MODELS_SHOWN: usize = 4;
        let software = match (&self.engine, &self.version) {
            (Some(engine), Some(version)) => Some(format!("{engine} {version}")),
            (None, Some(version)) => Some(format!("version {version}")),
            (engine, None) => engine.clone(),
        };
        let model = |model: &ModelInfo| match model.context_length {
            Some(tokens) => format!("model {} (context {} tokens)", model.id, grouped(tokens)),
            None => format!("model {}", model.id),
        };
        let more = (self.models.len() > MODELS_SHOWN)
            .then(|| format!("{} more", self.models.len() - MODELS_SHOWN));
        let parts: Vec<String> = software
            .into_iter()
            .chain(self.models.iter().take(MODELS_SHOWN).map(model))
            .chain(more)
            .collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}
