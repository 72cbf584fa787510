//! The list of the built-in APIs.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::wire_format::ApiDefinition;
use super::{anthropic, chat, completions, dashscope, responses};

/// The API through which requests are sent to the server.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// OpenAI's chat completions, which nearly every server offers.
    #[default]
    Chat,
    /// OpenAI's text completions. The client renders the history into one prompt.
    Completions,
    /// Alibaba Cloud's native DashScope API.
    Dashscope,
    /// Anthropic's Messages API.
    Anthropic,
    /// OpenAI's Responses API.
    Responses,
}

impl Api {
    pub(super) fn definition(self) -> &'static ApiDefinition {
        match self {
            Api::Chat => &chat::DEFINITION,
            Api::Completions => &completions::DEFINITION,
            Api::Dashscope => &dashscope::DEFINITION,
            Api::Anthropic => &anthropic::DEFINITION,
            Api::Responses => &responses::DEFINITION,
        }
    }

    /// The environment variable that holds this API's key, if it has one of its own.
    pub(crate) fn key_variable(self) -> Option<&'static str> {
        self.definition().key_variable
    }

    /// Whether the host is that of the vendor whose API this is.
    pub(crate) fn is_vendors_host(self, host: &str) -> bool {
        let Some(domain) = self.definition().vendors_domain else { return false };
        let subdomain = host.trim_end_matches('.').strip_suffix(domain);
        subdomain.is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
    }

    /// Whether the client applies the chat template, and not the server.
    pub(crate) fn renders_prompt(self) -> bool {
        self.definition().renders_prompt
    }

    /// Whether this is one of OpenAI's completions APIs, which take an engine's extensions, such
    /// as `return_cached_tokens_details`.
    pub(crate) fn is_openai(self) -> bool {
        self.definition().is_openai
    }

    /// Whether this is some API's word for an answer that the model has ended by itself.
    pub(crate) fn is_natural_end(finish_reason: &str) -> bool {
        Api::VARIANTS.iter().any(|api| api.definition().natural_end == finish_reason)
    }

    /// If a URL's path ends in an API's endpoint, returns the path before the endpoint and that
    /// API. The caller removes any trailing slash first.
    ///
    /// The longest endpoint wins, because `/chat/completions` also ends in `/completions`.
    pub(crate) fn split_endpoint(path: &str) -> Option<(&str, Api)> {
        Api::VARIANTS
            .iter()
            .filter_map(|&api| Some((path.strip_suffix(api.definition().endpoint_suffix)?, api)))
            .min_by_key(|(base, _)| base.len())
    }

    /// Whether any of the APIs cannot do without a field of this name.
    pub(super) fn any_requires(field: &str) -> bool {
        Api::VARIANTS.iter().any(|api| api.definition().essential_fields.contains(&field))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_splits_at_the_longest_endpoint() {
        let cases = [
            ("/v1/chat/completions", Some(("/v1", Api::Chat))),
            ("/v1/completions", Some(("/v1", Api::Completions))),
            ("/messages", Some(("", Api::Anthropic))),
            ("/api/v1/services/aigc/text-generation/generation", Some(("/api/v1", Api::Dashscope))),
            ("/v1/mycompletions", None),
            ("/v1", None),
            ("", None),
        ];
        for (path, expected) in cases {
            assert_eq!(Api::split_endpoint(path), expected, "{path}");
        }
    }

    #[test]
    fn each_api_states_its_key_and_its_kind() {
        let facts = |api: Api| (api.key_variable(), api.renders_prompt(), api.is_openai());
        assert_eq!(facts(Api::Chat), (None, false, true));
        assert_eq!(facts(Api::Completions), (None, true, true));
        assert_eq!(facts(Api::Dashscope), (Some("DASHSCOPE_API_KEY"), false, false));
        assert_eq!(facts(Api::Anthropic), (Some("ANTHROPIC_API_KEY"), false, false));
    }
}
