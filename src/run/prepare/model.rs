//! Which model a run is of: its name in the API, and whose files go with it.

use crate::base::error::{Error, Result};
use crate::base::text::counted;
use crate::base::warning::{Warning, WarningCode};
use crate::model::{ChatTemplate, Model};
use crate::server::ServerInfo;
use crate::spec::RunSpec;
use crate::workload::CHARACTERS_PER_TOKEN;

pub struct NamedModel {
    /// This is the model's name in the API.
    pub name: String,
    pub model: Model,
}

impl NamedModel {
    /// Returns None if it takes the server to tell.
    pub fn from_spec(spec: &RunSpec) -> Result<Option<Self>> {
        let input = &spec.input;
        let Some(name) = spec.server.served_model_name.clone().or(input.model.clone()) else {
            return Ok(None);
        };
        let model = if let Some(source) = &input.tokenizer {
            load_named_tokenizer(source)?
        } else if let Some(source) = &input.model {
            Model::load(source).map_err(|error| error.at("--model"))?
        } else {
            return Ok(None);
        };
        Ok(Some(Self { name, model }))
    }

    pub fn from_server(spec: &RunSpec, server: &ServerInfo) -> Result<Self> {
        let name = match (&spec.server.served_model_name, &server.models[..]) {
            (Some(name), _) => name.clone(),
            (None, [only]) => only.id.clone(),
            (None, models) => {
                let listed = counted(models.len(), "model");
                return Err(Error::usage(format!(
                    "--model is needed, as the server lists {listed}"
                ))
                .hint(server.describe().unwrap_or("name the model with -m".into())));
            }
        };
        let listed = server.models.iter().find(|model| model.id == name);
        let root = listed.and_then(|model| model.root.as_ref());
        let model = if let Some(source) = &spec.input.tokenizer {
            load_named_tokenizer(source)?
        } else if server.simulated && root.is_none() {
            Model::builtin()
        } else {
            // The server's path may not exist on this machine, which is no mistake of the user's.
            let loaded = Model::load(root.unwrap_or(&name));
            loaded.unwrap_or_else(|error| Model::without_tokenizer(error.message))
        };
        Ok(Self { name, model })
    }

    /// This stands for the model that the server would name.
    pub fn unnamed(spec: &RunSpec) -> Result<Self> {
        let name = spec.server.served_model_name.clone().unwrap_or("(the server's)".into());
        let model = match &spec.input.tokenizer {
            Some(source) => load_named_tokenizer(source)?,
            None => Model::without_tokenizer("the server was not asked".into()),
        };
        Ok(Self { name, model })
    }

    /// Only text completions need a template for their requests.
    pub fn template_for_requests(&self, spec: &RunSpec) -> Result<Option<ChatTemplate>> {
        if !spec.server.chosen_api().renders_prompt() || !spec.request.chat_template {
            return Ok(None);
        }
        let problem = match &self.model.template {
            Ok(Some(template)) => return Ok(Some(template.clone())),
            Ok(None) => format!("none was found for {}", self.name),
            Err(why) => why.clone(),
        };
        Err(Error::model(format!("--api completions needs a chat template, and {problem}")).hint(
            "name a model that has one with --tokenizer, or send bare text with --no-chat-template",
        ))
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if let Err(why) = &self.model.tokenizer {
            let message = format!(
                "There is no tokenizer for {}: {why}. Token counts are the server's own. The lengths \
                 of answers and of generated text are estimates, answers at {CHARACTERS_PER_TOKEN} \
                 characters to a token. For exact ones, pass --tokenizer.",
                self.name
            );
            warnings.push(Warning::new(WarningCode::NoTokenizer, message));
        }
        if !self.model.faults.is_empty() {
            let message = format!(
                "Some of the model's files could not be fetched ({}). The cache audit may then go by \
                 the wrong chat template, and give no sizes in GB. Try again, or name a folder that \
                 has the files with --tokenizer.",
                self.model.faults.join("; ")
            );
            warnings.push(Warning::new(WarningCode::ModelFileUnavailable, message));
        }
        warnings
    }
}

/// A tokenizer that was asked for by name must be there.
fn load_named_tokenizer(source: &str) -> Result<Model> {
    let model = Model::load(source).map_err(|error| error.at("--tokenizer"))?;
    if let Err(why) = &model.tokenizer {
        return Err(Error::model(format!("--tokenizer: there is none for {source}: {why}")));
    }
    Ok(model)
}
