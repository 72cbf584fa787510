//! Deciding whether a model's name is a folder, a file or a hub id.

use std::path::{Component, Path, PathBuf};

use super::Tokenizer;
use super::hub::Hub;
use crate::base::error::{Error, Result};
use crate::base::files::folder_of;

const TOKENIZER_FILE: &str = "tokenizer.json";

pub enum ModelFiles {
    Local { tokenizer: PathBuf },
    Hub { hub: Hub, id: String },
}

impl ModelFiles {
    /// Fails for a path that isn't there, so that a typo is not taken for a hosted model's name.
    pub fn locate(name: &str) -> Result<Self> {
        let path = match (name.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(name),
        };
        let hint = "name the model's folder, its tokenizer.json or its Hugging Face id; \
                    to run without a tokenizer, give only --served-model-name";
        let weights = path.extension().is_some_and(|ending| ending == "gguf");
        let tokenizer = match path {
            _ if path.is_dir() => path.join(TOKENIZER_FILE),
            _ if path.is_file() && weights => folder_of(&path).join(TOKENIZER_FILE),
            _ if path.is_file() => path,
            _ if looks_like_path(&path) => {
                return Err(Error::model(format!("{name}: no such file or folder")).hint(hint));
            }
            _ => return Ok(Self::Hub { hub: Hub::from_env(), id: name.to_owned() }),
        };
        if !tokenizer.is_file() {
            return Err(Error::model(format!("{} does not exist", tokenizer.display())).hint(hint));
        }
        Ok(Self::Local { tokenizer })
    }

    /// A text file from beside the tokenizer, if there is one.
    pub fn read(&self, name: &str) -> Option<String> {
        let path = match self {
            Self::Local { tokenizer } => folder_of(tokenizer).join(name),
            Self::Hub { hub, id } => hub.file(id, name).ok()?,
        };
        Some(std::fs::read_to_string(path).ok()?.trim_start_matches('\u{feff}').to_owned())
    }

    /// The inner error says why the hub has no tokenizer to give.
    pub fn tokenizer(&self) -> Result<std::result::Result<Tokenizer, String>> {
        let path = match self {
            Self::Local { tokenizer } => Ok(tokenizer.clone()),
            Self::Hub { hub, id } => hub.file(id, TOKENIZER_FILE),
        };
        match path {
            Ok(path) => Tokenizer::from_file(&path).map(Ok),
            Err(reason) => Ok(Err(reason)),
        }
    }
}

fn looks_like_path(path: &Path) -> bool {
    let starts_like_one = match path.components().next() {
        Some(Component::Normal(first)) => Path::new(first).is_dir(),
        _ => true,
    };
    let ends_like_one = path.extension().is_some_and(|ending| ending == "json")
        || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    starts_like_one || ends_like_one
}
