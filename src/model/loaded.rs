//! A model with all of its files read, so that nothing has to be fetched once a load has begun.

use std::path::PathBuf;

use serde_json::Value;

use super::hub::FetchError;
use super::kv_size::bytes_per_token;
use super::locate::ModelFiles;
use super::template::{ChatTemplate, Renderer};
use super::template_files::{find_template, read_optional};
use super::tokenizer::Tokenizer;
use crate::base::error::{Error, Result};

const CONFIG_FILE: &str = "config.json";

pub struct Model {
    /// The tokenizer, or why there is none.
    pub tokenizer: std::result::Result<Tokenizer, String>,
    /// The built-in tokenizer has no file.
    pub tokenizer_path: Option<PathBuf>,
    /// The chat template if the model has one, or why that cannot be told.
    pub template: std::result::Result<Option<ChatTemplate>, String>,
    /// A line for each file that may exist but could not be had, with the cause.
    pub faults: Vec<String>,
    config: Value,
}

impl Model {
    /// Reads a model's folder, or fetches its files from the hub. A hub without the tokenizer is
    /// no error, since the name may be that of a hosted model.
    pub fn load(source: &str) -> Result<Self> {
        let files = ModelFiles::locate(source)?;
        let tokenizer_path = match files.tokenizer_path() {
            Ok(path) => path,
            Err(FetchError::Absent(why) | FetchError::Fault(why)) => {
                return Ok(Self::without_tokenizer(why));
            }
        };
        let tokenizer = Tokenizer::from_file(&tokenizer_path)?;

        let mut faults = Vec::new();
        let mut template = find_template(&files, &tokenizer, &mut faults);
        if matches!(template, Ok(None)) && !faults.is_empty() {
            template = Err(format!("it could not be fetched ({})", faults.join("; ")));
        }
        let config = read_optional(&files, CONFIG_FILE, &mut faults).unwrap_or_default();
        Ok(Self {
            tokenizer: Ok(tokenizer),
            tokenizer_path: Some(tokenizer_path),
            template,
            faults,
            config: serde_json::from_str(&config).unwrap_or_default(),
        })
    }

    /// This is for commands with no server to fall back on, where a missing tokenizer is an error.
    pub fn load_if_named(source: Option<&str>) -> Result<Option<Self>> {
        let Some(source) = source else { return Ok(None) };
        let model = Self::load(source).map_err(|error| error.at("--model"))?;
        if let Err(why) = &model.tokenizer {
            return Err(Error::model(format!("--model: no tokenizer for {source}: {why}")));
        }
        Ok(Some(model))
    }

    pub fn without_tokenizer(why: String) -> Self {
        Self::without_files(Err(why))
    }

    /// The model that the simulator serves when it is given none.
    pub fn builtin() -> Self {
        Self::without_files(Ok(Tokenizer::builtin()))
    }

    fn without_files(tokenizer: std::result::Result<Tokenizer, String>) -> Self {
        Self {
            tokenizer,
            tokenizer_path: None,
            template: Ok(None),
            faults: Vec::new(),
            config: Value::Null,
        }
    }

    pub fn tokenizer(&self) -> Option<&Tokenizer> {
        self.tokenizer.as_ref().ok()
    }

    /// The chat template with its compiled form, or why the model has none that can be used.
    pub fn usable_template(&self) -> std::result::Result<(ChatTemplate, Renderer), String> {
        let template = self.template.clone()?.ok_or("none was found")?;
        let renderer =
            template.compile().map_err(|why| format!("the model's cannot be used ({why})"))?;
        Ok((template, renderer))
    }

    /// The room that a token takes in a KV cache whose values have this type, such as `fp8`.
    pub fn bytes_per_token(&self, cache_type: Option<&str>) -> Option<u64> {
        bytes_per_token(&self.config, cache_type)
    }
}
