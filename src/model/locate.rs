//! Deciding whether a model's name is a folder, a file or a hub id.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::hub::{FetchError, Hub};
use super::tokenizer::{TIKTOKEN_FILE, TOKENIZER_CONFIG_FILE};
use crate::base::error::{Error, Result};
use crate::base::files::{cannot_read, folder_of};

const TOKENIZER_FILE: &str = "tokenizer.json";
/// A tokenizer can have over 30 MB.
const TOKENIZER_TIMEOUT: Duration = Duration::from_secs(300);
/// The other files have a few kilobytes, so a hub that takes longer has stalled.
const SMALL_FILE_TIMEOUT: Duration = Duration::from_secs(10);

pub enum ModelFiles {
    Local { tokenizer: PathBuf },
    Hub { hub: Hub, id: String },
}

impl ModelFiles {
    /// Fails for a path that isn't there, so that a typo is not taken for a hosted model's name.
    pub fn locate(name: &str) -> Result<Self> {
        let path = as_path(name);
        let hint = "name the model's folder, its tokenizer.json or its Hugging Face id; \
                    to run without a tokenizer, give only --served-model-name";
        let is_gguf = path.extension().is_some_and(|ending| ending == "gguf");
        let tokenizer = if path.is_dir() {
            tokenizer_in(&path)
        } else if path.is_file() && is_gguf {
            tokenizer_in(folder_of(&path))
        } else if path.is_file() {
            path
        } else if looks_like_path(&path) {
            return Err(Error::model(format!("{name}: no such file or folder")).hint(hint));
        } else {
            return Ok(Self::Hub { hub: Hub::from_env(), id: name.to_owned() });
        };
        if !tokenizer.is_file() {
            return Err(Error::model(format!("{} does not exist", tokenizer.display())).hint(hint));
        }
        Ok(Self::Local { tokenizer })
    }

    pub fn tokenizer_path(&self) -> std::result::Result<PathBuf, FetchError> {
        match self {
            Self::Local { tokenizer } => Ok(tokenizer.clone()),
            Self::Hub { hub, id } => match hub.file(id, TOKENIZER_FILE, TOKENIZER_TIMEOUT) {
                Err(FetchError::Absent(why)) => match fetch_tiktoken(hub, id) {
                    Err(FetchError::Absent(_)) => Err(FetchError::Absent(why)),
                    fetched => fetched,
                },
                fetched => fetched,
            },
        }
    }

    /// Reads a text file from beside the tokenizer.
    pub fn read(&self, name: &str) -> std::result::Result<String, FetchError> {
        let path = match self {
            Self::Local { tokenizer } => folder_of(tokenizer).join(name),
            Self::Hub { hub, id } => hub.file(id, name, SMALL_FILE_TIMEOUT)?,
        };
        match std::fs::read_to_string(&path) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(FetchError::Absent(cannot_read(&path, &error).message))
            }
            Err(error) => Err(FetchError::Fault(cannot_read(&path, &error).message)),
        }
    }
}

/// Whether a model's name is that of a folder or a file on this machine.
pub fn is_local(name: &str) -> bool {
    as_path(name).exists()
}

fn as_path(name: &str) -> PathBuf {
    match (name.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(name),
    }
}

fn tokenizer_in(folder: &Path) -> PathBuf {
    let usual = folder.join(TOKENIZER_FILE);
    let tiktoken = folder.join(TIKTOKEN_FILE);
    if !usual.exists() && tiktoken.exists() { tiktoken } else { usual }
}

/// A tiktoken file is read together with the config beside it.
fn fetch_tiktoken(hub: &Hub, id: &str) -> std::result::Result<PathBuf, FetchError> {
    let path = hub.file(id, TIKTOKEN_FILE, TOKENIZER_TIMEOUT)?;
    hub.file(id, TOKENIZER_CONFIG_FILE, SMALL_FILE_TIMEOUT)?;
    Ok(path)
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
