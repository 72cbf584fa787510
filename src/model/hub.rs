//! Files from the Hugging Face hub, through the cache that its Python client uses.
//!
//! The `hf-hub` crate ignores most of the hub's environment variables, so they are read here.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{Method, StatusCode};

use crate::base::error::root_cause;
use crate::base::{files, net};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);
const MOST_REDIRECTS: usize = 8;

#[derive(Debug, PartialEq)]
pub struct Hub {
    endpoint: String,
    cache: PathBuf,
    token: Option<String>,
    offline: bool,
}

impl Hub {
    pub fn from_env() -> Self {
        Self::from_vars(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }

    fn from_vars(var: impl Fn(&str) -> Option<String>) -> Self {
        let user_home = PathBuf::from(var("HOME").unwrap_or_default());
        let path = |name| {
            let value = var(name)?;
            Some(
                value.strip_prefix("~/").map_or(PathBuf::from(&value), |rest| user_home.join(rest)),
            )
        };
        let is_on = |name| {
            var(name)
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
        };
        let caches = path("XDG_CACHE_HOME").unwrap_or(user_home.join(".cache"));
        let home = path("HF_HOME").unwrap_or(caches.join("huggingface"));
        let saved_token =
            || fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or(home.join("token"))).ok();
        let token = var("HF_TOKEN").or_else(saved_token).map(|token| token.trim().to_owned());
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

    /// The cached file, downloaded first if need be; or why there is none.
    pub fn file(&self, id: &str, name: &str) -> Result<PathBuf, String> {
        if !is_repository_id(id) {
            return Err("it is neither a path nor a Hugging Face id".into());
        }
        let repository = self.cache.join(format!("models--{}", id.replace('/', "--")));
        let snapshot = |commit: &str| repository.join("snapshots").join(commit).join(name);
        let main = repository.join("refs/main");
        let pinned = fs::read_to_string(&main).ok().map(|commit| commit.trim().to_owned());
        if let Some(path) = pinned.as_deref().map(snapshot).filter(|path| path.is_file()) {
            return Ok(path);
        }
        if self.offline {
            return Err(format!("HF_HUB_OFFLINE is set and {} lacks it", self.cache.display()));
        }

        // Moving `main` to a newer commit would hide the weights that are cached under the old one.
        let revision = pinned.as_deref().unwrap_or("main");
        let (served, content) =
            self.download(&format!("{}/{id}/resolve/{revision}/{name}", self.endpoint))?;
        let commit = pinned.clone().or(served).unwrap_or("main".into());
        let store = |path: &PathBuf, content: &[u8]| {
            fs::create_dir_all(files::folder_of(path))
                .map_err(|error| files::cannot_write(path, &error))
                .and_then(|()| files::replace(path, |writer| writer.write_all(content)))
                .map_err(|error| {
                    format!("{}; set HF_HOME to a folder that you may write to", error.message)
                })
        };
        store(&snapshot(&commit), &content)?;
        if pinned.is_none() {
            store(&main, commit.as_bytes())?;
        }
        Ok(snapshot(&commit))
    }

    /// Follows redirects by hand, because only the first response names the commit.
    fn download(&self, url: &str) -> Result<(Option<String>, Vec<u8>), String> {
        let unreachable = |error: reqwest::Error| {
            format!("the hub cannot be reached: {}", root_cause(&error.without_url()))
        };
        let first: url::Url = url.parse().map_err(|error| format!("HF_ENDPOINT: {error}"))?;
        net::crypto_provider();
        let builder = Client::builder();
        let builder = if net::is_loopback(&first) { builder.no_proxy() } else { builder };
        let client = builder
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(DOWNLOAD_TIMEOUT)
            .build()
            .map_err(unreachable)?;

        let send = |method, url: &url::Url| {
            let token = self.token.iter().filter(|_| url.origin() == first.origin());
            token.fold(client.request(method, url.clone()), RequestBuilder::bearer_auth).send()
        };
        let (mut url, mut commit) = (first.clone(), None);
        for _ in 0..MOST_REDIRECTS {
            let response = send(Method::GET, &url).map_err(unreachable)?;
            commit = commit.or(commit_of(&response));
            let location = response
                .headers()
                .get("location")
                .and_then(|next| url.join(next.to_str().ok()?).ok());
            match (response.status(), location) {
                (status, Some(next)) if status.is_redirection() => url = next,
                (StatusCode::OK, _) => {
                    let content = response.bytes().map_err(unreachable)?.into();
                    // Some mirrors name the commit only when asked as the Python client asks.
                    return Ok((
                        commit.or_else(|| commit_of(&send(Method::HEAD, &first).ok()?)),
                        content,
                    ));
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

/// It becomes a folder's name, so it must be nothing but a hash.
fn commit_of(response: &Response) -> Option<String> {
    let commit = response.headers().get("x-repo-commit")?.to_str().ok()?;
    (!commit.is_empty() && commit.chars().all(|c| c.is_ascii_alphanumeric()))
        .then(|| commit.to_owned())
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
    }

    #[test]
    fn only_hub_ids_are_looked_up() {
        assert!(["gpt2", "Qwen/Qwen3-0.6B"].into_iter().all(is_repository_id));
        assert!(!["llama3:8b", "a/b/c", "a/..", "", "a b"].into_iter().any(is_repository_id));
    }
}
