//! From a failed probe to its cause and the fix.

use std::time::Duration;

use super::symptoms::{
    failed_with, failure_message, is_not_found, is_not_ready, is_unauthorized, status_code,
};
use crate::base::error::Error;
use crate::base::failure::Outcome;
use crate::dialect::{Codec, RequestOptions};
use crate::server::info::ServerInfo;
use crate::server::launch::ServerProcess;
use crate::transport::{ConnectErrorKind, Exchange, HttpConfig, Secrets};

const MODELS_SHOWN: usize = 10;

/// A test request that failed, and the settings that it was sent with.
pub struct FailedProbe<'a> {
    pub exchange: &'a Exchange,
    pub config: &'a HttpConfig,
    pub options: &'a RequestOptions,
    pub ready_timeout: Duration,
    pub launched: Option<&'a ServerProcess>,
}

struct Diagnosis {
    problem: String,
    hint: String,
}

impl Diagnosis {
    fn new(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { problem: problem.into(), hint: hint.into() }
    }
}

impl FailedProbe<'_> {
    pub fn to_error(&self) -> Error {
        if let Some(launched) = self.launched
            && let Err(exited) = launched.check_running()
            && is_not_ready(self.exchange)
        {
            return exited;
        }
        let message = failure_message(self.exchange).unwrap_or("");
        let message = Secrets::of(self.config).quote(message, 500);
        let cause = match status_code(self.exchange) {
            None | Some(200) => message,
            Some(status) => format!("HTTP {status}: {message}"),
        };
        let Diagnosis { problem, hint } = self.diagnose();
        Error::server(format!("{problem} ({}): {cause}", self.config.address.masked())).hint(hint)
    }

    fn diagnose(&self) -> Diagnosis {
        if let Some(diagnosis) = self.connection_problem() {
            return diagnosis;
        }
        if is_unauthorized(self.exchange) {
            return self.key_problem();
        }
        if is_not_ready(self.exchange) {
            return Diagnosis::new(
                format!("the server did not become ready within {:?}", self.ready_timeout),
                "start the server, check --url and its scheme, or wait longer with --ready-timeout",
            );
        }
        if let Some(diagnosis) = self.unlisted_model() {
            return diagnosis;
        }
        self.response_problem()
    }

    /// A problem on the way to the server, which no waiting would mend.
    fn connection_problem(&self) -> Option<Diagnosis> {
        let proxy_problem = Diagnosis::new(
            "cannot get through the proxy",
            "check --proxy or the proxy variables; --proxy '' uses none",
        );
        match self.exchange.connect_error {
            Some(ConnectErrorKind::UnknownHost) => {
                Some(Diagnosis::new("cannot find the server's host", "check --url"))
            }
            Some(ConnectErrorKind::Certificate) => Some(Diagnosis::new(
                "the server's certificate is not trusted",
                "name its issuer with --ca-file, or skip the check with --insecure",
            )),
            Some(ConnectErrorKind::Handshake) => Some(Diagnosis::new(
                "cannot speak TLS to the server",
                "if it is a plain server, write its --url with http://",
            )),
            Some(ConnectErrorKind::Proxy) => Some(proxy_problem),
            // The status is Proxy Authentication Required.
            _ if status_code(self.exchange) == Some(407) => Some(proxy_problem),
            _ => None,
        }
    }

    fn key_problem(&self) -> Diagnosis {
        if self.config.api_key.is_some() {
            Diagnosis::new(
                "the server refuses the API key",
                "check --api-key, or the variable that it came from",
            )
        } else {
            let variable = self.options.api.key_variable().unwrap_or("OPENAI_API_KEY");
            Diagnosis::new(
                "the server wants an API key",
                format!("pass --api-key, or set {variable}"),
            )
        }
    }

    /// After a client error, asks the server whether it serves the model at all.
    fn unlisted_model(&self) -> Option<Diagnosis> {
        if !self.exchange.status?.is_client_error() {
            return None;
        }
        let codec = Codec::new(self.options.clone()).ok()?;
        let server = ServerInfo::fetch(self.config, &codec).ok()?;
        let mut served: Vec<&str> = server.models.iter().map(|model| model.id.as_str()).collect();
        if served.is_empty() || served.contains(&self.options.model.as_str()) {
            return None;
        }
        served.truncate(MODELS_SHOWN);
        Some(Diagnosis::new(
            format!("the server does not list the model {:?}", self.options.model),
            format!("pass one of its models as --served-model-name: {}", served.join(", ")),
        ))
    }

    fn response_problem(&self) -> Diagnosis {
        if matches!(status_code(self.exchange), Some(300..=399)) {
            Diagnosis::new("the server redirects", "pass the new address as --url")
        } else if is_not_found(self.exchange) {
            Diagnosis::new(
                "the server has no such endpoint or model",
                "check --url, --api and --served-model-name",
            )
        } else if failed_with(self.exchange) == Some(Outcome::BadResponse) {
            Diagnosis::new(
                "the reply is not in the API's format",
                "check --url and --api; --debug shows the exchange",
            )
        } else {
            Diagnosis::new(
                "the test request failed",
                "--debug shows the exchange, and --no-test-connection skips the test",
            )
        }
    }
}
