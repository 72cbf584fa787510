//! What a server says of itself. Every page asked for here is optional.

use std::io::Read;
use std::time::Duration;

use reqwest::blocking::Client;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Access, Secrets, tls};
use crate::base::error::{Error, Result, root_cause};
use crate::base::text::{excerpt, grouped};
use crate::dialect::Speaker;

const PAGE_TIMEOUT: Duration = Duration::from_secs(3);
const MOST_PAGE_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerInfo {
    /// `vllm`, `sglang`, `llama.cpp` and so on.
    pub engine: Option<String>,
    pub version: Option<String>,
    pub models: Vec<ModelInfo>,
    pub simulated: bool,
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
    pub fn fetch(access: &Access, speaker: &Speaker) -> Result<Self> {
        let mut builder = Client::builder().no_proxy();
        if let Some(proxy) = &access.proxy
            && let Ok(relay) = reqwest::Proxy::all(proxy.url.clone())
        {
            builder = builder.proxy(
                proxy.authorization().into_iter().fold(relay, reqwest::Proxy::custom_http_auth),
            );
        }
        let client = builder
            .tls_backend_preconfigured(tls::config(access)?)
            .default_headers(access.header_map(speaker)?)
            .redirect(reqwest::redirect::Policy::none())
            .timeout(PAGE_TIMEOUT)
            .build()
            .map_err(|error| {
                Error::broken(format!("cannot set up HTTP: {}", root_cause(&error)))
            })?;
        let secrets = Secrets::of(access);
        let get = |url| {
            let mut text = String::new();
            let response = client.get(url).send().ok()?.error_for_status().ok()?;
            response.take(MOST_PAGE_BYTES).read_to_string(&mut text).ok()?;
            secrets.scrub_answer(&mut text);
            serde_json::from_str(&text).ok()
        };
        let models = get(access.address.api("/v1/models")).unwrap_or_default();
        Ok(Self::from_pages(&models, |path| get(access.address.page(path)).unwrap_or_default()))
    }

    fn from_pages(listing: &Value, page: impl Fn(&str) -> Value) -> Self {
        let text = |value: &Value| value.as_str().map(|text| excerpt(text, 200));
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
        }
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
