//! The model's name, and the tokenizer and chat template that go with it.

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::text::counted;
use crate::base::warning::{Warning, WarningCode};
use crate::cli::flags::RunFlags;
use crate::dialect::{Api, RequestOptions};
use crate::model::{ChatTemplate, Renderer};
use crate::model::{ModelFiles, Tokenizer, bytes_per_token};
use crate::prefix::Layout;
use crate::server::ServerInfo;
use crate::workload::CHARACTERS_PER_TOKEN;

pub struct Model {
    /// In the API.
    pub name: String,
    /// Or why there is none.
    pub tokenizer: std::result::Result<Tokenizer, String>,
    files: Option<ModelFiles>,
}

impl Model {
    /// None if it takes the server to tell.
    pub fn from_flags(flags: &RunFlags) -> Result<Option<Self>> {
        let name = flags.server.served_model_name.as_ref().or(flags.input.model.as_ref());
        match (name, &flags.input.tokenizer, &flags.input.model) {
            (Some(name), Some(source), _) => Self::with_named_tokenizer(name, source).map(Some),
            (Some(name), None, Some(source)) => {
                Self::load(name, source).map(Some).map_err(|error| error.at("--model"))
            }
            _ => Ok(None),
        }
    }

    pub fn from_server(flags: &RunFlags, server: &ServerInfo) -> Result<Self> {
        let name = match (&flags.server.served_model_name, &server.models[..]) {
            (Some(name), _) => name,
            (None, [only]) => &only.id,
            (None, models) => {
                return Err(Error::model(format!(
                    "--model is needed, as the server lists {}",
                    counted(models.len(), "model")
                ))
                .hint(server.describe().unwrap_or("name the model with -m".into())));
            }
        };
        if let Some(source) = &flags.input.tokenizer {
            return Self::with_named_tokenizer(name, source);
        }
        let root = server
            .models
            .iter()
            .find(|model| model.id == *name)
            .and_then(|model| model.root.as_ref());
        if server.simulated && root.is_none() {
            return Ok(Self {
                name: name.clone(),
                tokenizer: Ok(Tokenizer::builtin()),
                files: None,
            });
        }
        // The server's path may not exist on this machine, and that is no mistake of the user's.
        let without =
            |error: Error| Self { name: name.clone(), tokenizer: Err(error.message), files: None };
        Ok(Self::load(name, root.unwrap_or(name)).unwrap_or_else(without))
    }

    /// Stands for the model that the server would name.
    pub fn unnamed(flags: &RunFlags) -> Result<Self> {
        let name = flags.server.served_model_name.as_deref().unwrap_or("(the server's)");
        match &flags.input.tokenizer {
            Some(source) => Self::with_named_tokenizer(name, source),
            None => Ok(Self {
                name: name.into(),
                tokenizer: Err("the server was not asked".into()),
                files: None,
            }),
        }
    }

    fn with_named_tokenizer(name: &str, source: &str) -> Result<Self> {
        let model = Self::load(name, source).map_err(|error| error.at("--tokenizer"))?;
        match &model.tokenizer {
            Ok(_) => Ok(model),
            Err(why) => {
                Err(Error::model(format!("--tokenizer: there is none for {source}: {why}")))
            }
        }
    }

    fn load(name: &str, source: &str) -> Result<Self> {
        let files = ModelFiles::locate(source)?;
        Ok(Self { name: name.into(), tokenizer: files.tokenizer()?, files: Some(files) })
    }

    /// For commands that have no server to fall back on, so that a missing tokenizer is an error.
    pub fn named(model: Option<&str>) -> Result<Option<Self>> {
        let load = |name| {
            let model = Self::load(name, name)?;
            model
                .tokenizer
                .as_ref()
                .map_err(|why| Error::model(format!("no tokenizer for {name}: {why}")))?;
            Ok(model)
        };
        model.map(load).transpose().map_err(|error: Error| error.at("--model"))
    }

    fn json(&self, name: &str) -> Result<Value> {
        let text = self.files.as_ref().and_then(|files| files.read(name));
        text.map_or(Ok(Value::Null), |text| serde_json::from_str(&text))
            .map_err(|error| Error::model(format!("the model's {name} is not valid JSON: {error}")))
    }

    fn find_template(&self) -> Result<Option<ChatTemplate>> {
        let Some((files, tokenizer)) = self.files.as_ref().zip(self.tokenizer.as_ref().ok()) else {
            return Ok(None);
        };
        let config = self.json("tokenizer_config.json")?;
        Ok(ChatTemplate::find(&config, files.read("chat_template.jinja"), |token| {
            tokenizer.opens_with(token)
        }))
    }

    /// For the requests. Only text completions need one.
    pub fn chat_template(&self, flags: &RunFlags) -> Result<Option<ChatTemplate>> {
        if flags.server.api() != Api::Completions || flags.request.no_chat_template {
            return Ok(None);
        }
        let missing = || {
            Error::model(format!(
                "--api completions needs a chat template, and none was found for {}",
                self.name
            ))
            .hint(
                "name a model that has one with --tokenizer, or send bare text with \
                 --no-chat-template",
            )
        };
        self.find_template()?.map(Some).ok_or_else(missing)
    }

    /// Or why there is none.
    pub fn renderer(&self) -> std::result::Result<Renderer, String> {
        let template =
            self.find_template().map_err(|error| error.message)?.ok_or("none was found")?;
        template.compile().map_err(|why| format!("the model's cannot be used ({why})"))
    }

    /// How the server is taken to lay out requests, and why that is a guess if it is one.
    pub fn layout(&self, options: &RequestOptions) -> (Layout, Option<String>) {
        let adds_start = options.api == Api::Completions;
        if adds_start && options.chat_template.is_none() {
            return (Layout::BareText, None);
        }
        match self.renderer() {
            Ok(renderer) => (
                Layout::Template {
                    renderer: Box::new(renderer),
                    variables: options.template_variables(),
                    adds_start,
                },
                None,
            ),
            Err(why) => (Layout::ChatMl, Some(why).filter(|_| self.files.is_some())),
        }
    }

    pub fn bytes_per_token(&self, cache_type: Option<&str>) -> Option<u64> {
        bytes_per_token(&self.json("config.json").ok()?, cache_type)
    }

    pub fn warning(&self) -> Option<Warning> {
        let message = format!(
            "There is no tokenizer for {}: {}. Token counts are the server's own. The lengths of \
             answers and of generated text are estimates, answers at {CHARACTERS_PER_TOKEN} \
             characters to a token. For exact ones, pass --tokenizer.",
            self.name,
            self.tokenizer.as_ref().err()?
        );
        Some(Warning::new(WarningCode::NoTokenizer, message))
    }
}
