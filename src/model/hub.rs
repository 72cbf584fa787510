//! Files from the Hugging Face hub, through the cache that its Python client uses.
//!
//! The `hf-hub` crate ignores most of the hub's environment variables, so they are read here.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use reqwest::{Method, StatusCode};

use crate::base::error::root_cause;
use crate::base::{files, net};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_REDIRECTS: usize = 8;

#[derive(Debug, PartialEq)]
pub struct Hub {
    endpoint: String,
    cache: PathBuf,
    token: Option<String>,
    offline: bool,
}

/// Why a file is not at hand. Each holds the cause in words.
#[derive(Clone, Debug)]
pub enum FetchError {
    /// The model has no such file, or the user has asked for the cache alone.
    Absent(String),
    /// The file may well exist, but the hub or the disk failed.
    Fault(String),
}

struct Download {
    commit: Option<String>,
    /// It is None if the hub answered 404.
    content: Option<Vec<u8>>,
}

impl Hub {
    pub fn from_env() -> Self {
        Self::from_vars(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }

    fn from_vars(var: impl Fn(&str) -> Option<String>) -> Self {
        let user_home = PathBuf::from(var("HOME").unwrap_or_default());
        let path = |name| {
            let value = var(name)?;
            match value.strip_prefix("~/") {
                Some(rest) => Some(user_home.join(rest)),
                None => Some(PathBuf::from(value)),
            }
        };
        let is_on = |name| {
            let value = var(name).unwrap_or_default().to_lowercase();
            ["1", "on", "yes", "true"].contains(&value.as_str())
        };
        let caches = path("XDG_CACHE_HOME").unwrap_or(user_home.join(".cache"));
        let home = path("HF_HOME").unwrap_or(caches.join("huggingface"));
        let saved_token =
            || fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or(home.join("token"))).ok();
        let token = var("HF_TOKEN").or(var("HUGGING_FACE_HUB_TOKEN")).or_else(saved_token);
        let token = token.map(|token| token.trim().to_owned());
        let endpoint = var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            cache: path("HF_HUB_CACHE")
                .or(path("HUGGINGFACE_HUB_CACHE"))
                .unwrap_or(home.join("hub")),
            token: token.filter(|token| !token.is_empty()),
            offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
        }
    }

    /// The path of the cached file, which is downloaded first if need be.
    pub fn file(&self, id: &str, name: &str, timeout: Duration) -> Result<PathBuf, FetchError> {
        if !is_repository_id(id) {
            return Err(FetchError::Absent("it is neither a path nor a Hugging Face id".into()));
        }
        let repository = self.cache.join(format!("models--{}", id.replace('/', "--")));
        let snapshot = |commit: &str| repository.join("snapshots").join(commit).join(name);
        // The Python client marks a 404 with an empty file, so that it need not ask again.
        let absence_mark = |commit: &str| repository.join(".no_exist").join(commit).join(name);
        let not_found = FetchError::Absent(format!("the hub answers {}", StatusCode::NOT_FOUND));

        let main = repository.join("refs/main");
        let pinned = fs::read_to_string(&main).ok().map(|commit| commit.trim().to_owned());
        if let Some(commit) = &pinned {
            if snapshot(commit).is_file() {
                return Ok(snapshot(commit));
            }
            if absence_mark(commit).is_file() {
                return Err(not_found);
            }
        }
        if self.offline {
            let cache = self.cache.display();
            return Err(FetchError::Absent(format!("HF_HUB_OFFLINE is set and {cache} lacks it")));
        }

        // Moving `main` to a newer commit would hide the weights that are cached under the old one.
        let revision = pinned.as_deref().unwrap_or("main");
        let url = format!("{}/{id}/resolve/{revision}/{name}", self.endpoint);
        let download = self.download(&url, timeout).map_err(FetchError::Fault)?;
        let Some(content) = download.content else {
            // Only a 404 that names the commit is the repository's own, and so holds for good.
            if let Some(commit) = &download.commit {
                let _ = store(&absence_mark(commit), b"");
            }
            return Err(not_found);
        };
        let commit = pinned.clone().or(download.commit).unwrap_or("main".into());
        store(&snapshot(&commit), &content)?;
        if pinned.is_none() {
            store(&main, commit.as_bytes())?;
        }
        Ok(snapshot(&commit))
    }

    /// Follows redirects by hand, because only the first response names the commit.
    fn download(&self, url: &str, timeout: Duration) -> Result<Download, String> {
        let unreachable = |error: reqwest::Error| {
            format!("the hub cannot be reached: {}", root_cause(&error.without_url()))
        };
        let first: url::Url = url.parse().map_err(|error| format!("HF_ENDPOINT: {error}"))?;
        net::crypto_provider();
        let mut builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(timeout);
        if net::is_loopback(&first) {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(unreachable)?;
        let send = |method, url: &url::Url| {
            let request = client.request(method, url.clone());
            match &self.token {
                Some(token) if url.origin() == first.origin() => request.bearer_auth(token).send(),
                _ => request.send(),
            }
        };

        let mut url = first.clone();
        let mut commit = None;
        for _ in 0..MOST_REDIRECTS {
            let response = send(Method::GET, &url).map_err(unreachable)?;
            commit = commit.or(commit_of(&response));
            let location = response.headers().get("location");
            let next = location.and_then(|next| url.join(next.to_str().ok()?).ok());
            match (response.status(), next) {
                (status, Some(next)) if status.is_redirection() => url = next,
                // A captive portal's page would otherwise stay in the cache for good.
                (StatusCode::OK, _) if is_web_page(&response) => {
                    return Err("a web page came in place of the file".into());
                }
                (StatusCode::OK, _) => {
                    let content = response.bytes().map_err(unreachable)?.into();
                    // Some mirrors name the commit only when asked as the Python client asks.
                    if commit.is_none()
                        && let Ok(head) = send(Method::HEAD, &first)
                    {
                        commit = commit_of(&head);
                    }
                    return Ok(Download { commit, content: Some(content) });
                }
                // A 404 from the storage behind a redirect is a fault, as the hub knows the file.
                (StatusCode::NOT_FOUND, _) if url.origin() == first.origin() => {
                    return Ok(Download { commit, content: None });
                }
                (status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), _) => {
                    return Err(format!("the hub answers {status}; a gated model needs HF_TOKEN"));
                }
                (status, _) => return Err(format!("the hub answers {status}")),
            }
        }
        Err("the hub redirects without end".into())
    }
}

fn store(path: &Path, content: &[u8]) -> Result<(), FetchError> {
    let stored = match fs::create_dir_all(files::folder_of(path)) {
        Ok(()) => files::replace(path, |writer| writer.write_all(content)),
        Err(error) => Err(files::cannot_write(path, &error)),
    };
    stored.map_err(|error| {
        let cause = error.message;
        FetchError::Fault(format!("{cause}; set HF_HOME to a folder that you may write to"))
    })
}

fn is_web_page(response: &Response) -> bool {
    let kind = response.headers().get("content-type");
    kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
}

/// The commit becomes a folder's name, so it must be nothing but a hash.
fn commit_of(response: &Response) -> Option<String> {
    let commit = response.headers().get("x-repo-commit")?.to_str().ok()?;
    if commit.is_empty() || !commit.chars().all(|c| c.is_ascii_alphanumeric()) {
        return None;
    }
    Some(commit.to_owned())
}

fn is_repository_id(id: &str) -> bool {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    id.split('/').count() <= 2 && id.split('/').all(is_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hub(vars: &[(&str, &str)]) -> Hub {
        Hub::from_vars(|name| {
            vars.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn the_more_specific_variable_names_the_cache() {
        let vars =
            [("HOME", "/h"), ("XDG_CACHE_HOME", "/x"), ("HF_HOME", "~/hf"), ("HF_HUB_CACHE", "/c")];
        let caches = [1, 2, 3, 4].map(|count| hub(&vars[..count]).cache);
        let expected = ["/h/.cache/huggingface/hub", "/x/huggingface/hub", "/h/hf/hub", "/c"];
        assert_eq!(caches, expected.map(PathBuf::from));
    }

    #[test]
    fn the_token_variable_beats_the_token_file() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("token"), "from-file\n").unwrap();
        let vars = [("HF_HOME", home.path().to_str().unwrap()), ("HF_TOKEN", "from-variable")];
        assert_eq!(hub(&vars[..1]).token.unwrap(), "from-file");
        assert_eq!(hub(&vars).token.unwrap(), "from-variable");
        let older_name = ("HUGGING_FACE_HUB_TOKEN", "from-older-name");
        assert_eq!(hub(&[vars[0], older_name]).token.unwrap(), "from-older-name");
        assert_eq!(hub(&[vars[1], older_name]).token.unwrap(), "from-variable");
    }

    #[test]
    fn only_hub_ids_are_looked_up() {
        assert!(["gpt2", "Qwen/Qwen3-0.6B"].into_iter().all(is_repository_id));
        assert!(!["llama3:8b", "a/b/c", "a/..", "", "a b"].into_iter().any(is_repository_id));
    }
}
