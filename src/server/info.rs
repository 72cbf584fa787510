//! What a server says of itself. Every page asked for here is optional.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::engines::{self, EngineSpec, EvictionUnit, stated_text};
use super::pages::PageClient;
use super::stated_cache::StatedCache;
use crate::base::error::Result;
use crate::base::text::grouped;
use crate::dialect::Codec;
use crate::transport::{HttpConfig, Secrets};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerInfo {
    /// The name of a known engine, such as `vllm`, `sglang` or `llama.cpp`.
    pub engine: Option<String>,
    pub version: Option<String>,
    pub models: Vec<ModelInfo>,
    /// Whether the server is convbench's simulator.
    pub simulated: bool,
    pub cache: StatedCache,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelInfo {
    pub id: String,
    pub context_length: Option<u64>,
    /// The folder or hub id that the server loaded the model from.
    pub root: Option<String>,
}

impl ServerInfo {
    /// Reads the server's list of models, which tells its engine, and that engine's version page.
    pub fn fetch(config: &HttpConfig, codec: &Codec) -> Result<Self> {
        let pages = PageClient::new(config, codec)?;
        let listing = pages.json(config.address.api("/v1/models"));
        let known_engine = listing["data"][0]["owned_by"]
            .as_str()
            .and_then(engines::with_owner)
            .filter(|engine| has_metrics_mark(engine, &pages));
        let spec = known_engine.unwrap_or(engines::UNKNOWN);
        let page = engines::read_version_page(&pages.json(pages.page_url(spec.version_path)));

        let mut models = Vec::new();
        if let Some(entries) = listing["data"].as_array() {
            for entry in entries {
                if let Some(model) = ModelInfo::from_listing(entry, page.context_length) {
                    models.push(model);
                }
            }
        }
        // SGLang lists its model's alias as the root, and names the real one on its version page.
        if let ([model, ..], Some(tokenizer)) = (&mut models[..], page.tokenizer) {
            model.root = Some(tokenizer);
        }
        let mut cache = page.cache;
        cache.block_size = cache.block_size.or(spec.default_block_size);
        Ok(Self {
            engine: known_engine.map(|engine| engine.name.to_owned()),
            version: page.version,
            models,
            simulated: spec.is_simulated,
            cache,
        })
    }

    /// What may be shown or saved, since a server can echo a key in any of its texts.
    pub fn masked(&self, secrets: &Secrets) -> Self {
        let mut masked = self.clone();
        let mut texts: Vec<&mut String> = Vec::new();
        texts.extend(&mut masked.version);
        texts.extend(&mut masked.cache.value_type);
        texts.extend(&mut masked.cache.eviction_policy);
        for model in &mut masked.models {
            texts.push(&mut model.id);
            texts.extend(&mut model.root);
        }
        for text in texts {
            secrets.scrub_answer(text);
        }
        masked
    }

    pub(super) fn engine_spec(&self) -> &'static EngineSpec {
        self.engine.as_deref().and_then(engines::with_name).unwrap_or(engines::UNKNOWN)
    }

    /// The fields that make the server say more about each request.
    pub fn detail_fields(&self) -> Map<String, Value> {
        self.engine_spec().detail_fields.map(|fields| fields()).unwrap_or_default()
    }

    /// Whether the engine passes over fields and signatures that a vendor's own server refuses.
    pub fn is_lenient(&self) -> bool {
        self.engine_spec().is_lenient
    }

    pub fn eviction_unit(&self) -> EvictionUnit {
        self.engine_spec().eviction
    }

    /// A sentence on how to make the server report each request's cached tokens.
    pub fn cached_tokens_advice(&self) -> &'static str {
        self.engine_spec().cached_tokens_advice
    }

    /// The context length of this model. If the server lists it under no such name, the shortest
    /// context of those that it does list is taken.
    pub fn context_of(&self, model: &str) -> Option<u64> {
        match self.models.iter().find(|listed| listed.id == model) {
            Some(listed) => listed.context_length,
            None => self.shortest_context(),
        }
    }

    fn shortest_context(&self) -> Option<u64> {
        self.models.iter().filter_map(|model| model.context_length).min()
    }

    /// Whether the engine takes a prompt that leaves too little room for the answer.
    pub fn shortens_answers(&self) -> bool {
        self.engine_spec().shortens_answers
    }

    /// Limits the length of a test prompt to half of the shortest context, which leaves room for
    /// the chat template and the answer.
    pub fn fit_to_context(&self, tokens: u64) -> u32 {
        const MAX_TOKENS: u64 = 1 << 20;
        let fitting = match self.shortest_context() {
            Some(context) => tokens.min(context / 2),
            None => tokens,
        };
        fitting.clamp(1, MAX_TOKENS) as u32
    }

    /// A line such as `vllm 0.11.0; model qwen (context 32,768 tokens)`, or None if the server said
    /// nothing.
    pub fn describe(&self) -> Option<String> {
        const MODELS_SHOWN: usize = 4;
        let mut parts = Vec::new();
        match (&self.engine, &self.version) {
            (Some(engine), Some(version)) => parts.push(format!("{engine} {version}")),
            (Some(engine), None) => parts.push(engine.clone()),
            (None, Some(version)) => parts.push(format!("version {version}")),
            (None, None) => {}
        }
        for model in self.models.iter().take(MODELS_SHOWN) {
            parts.push(model.describe());
        }
        if self.models.len() > MODELS_SHOWN {
            parts.push(format!("{} more", self.models.len() - MODELS_SHOWN));
        }
        if parts.is_empty() { None } else { Some(parts.join("; ")) }
    }
}

fn has_metrics_mark(engine: &EngineSpec, pages: &PageClient) -> bool {
    let Some(mark) = engine.metrics_mark else { return true };
    pages.get(pages.page_url(engine.metrics_path)).is_ok_and(|page| page.contains(mark))
}

impl ModelInfo {
    /// Reads an entry of `/v1/models`. The `default_context` is for an entry that states none.
    fn from_listing(entry: &Value, default_context: Option<u64>) -> Option<Self> {
        let stated_context = entry["max_model_len"].as_u64().or(entry["context_length"].as_u64());
        Some(Self {
            id: stated_text(&entry["id"])?,
            context_length: stated_context.or(default_context),
            root: stated_text(&entry["root"]),
        })
    }

    fn describe(&self) -> String {
        match self.context_length {
            Some(tokens) => format!("model {} (context {} tokens)", self.id, grouped(tokens)),
            None => format!("model {}", self.id),
        }
    }
}
