//! From a failed probe to its cause and the fix.

use super::{Probe, is_not_ready, status};
use crate::base::error::Error;
use crate::base::failure::Outcome;
use crate::base::text::excerpt;
use crate::dialect::Codec;
use crate::server::ServerInfo;
use crate::transport::Secrets;
use crate::transport::{ConnectErrorKind, Exchange};

const MODELS_SHOWN: usize = 10;

impl Probe<'_> {
    pub(super) fn diagnose(&self, exchange: &Exchange) -> Error {
        if let Some(Err(exited)) = self.launched.map(|launched| launched.check_running())
            && is_not_ready(exchange)
        {
            return exited;
        }
        let said = exchange.failure.as_ref().map_or("", |failure| &failure.message);
        let said = excerpt(&Secrets::of(self.access).scrub(said), 500);
        let cause = match status(exchange) {
            0 | 200 => said,
            status => format!("HTTP {status}: {said}"),
        };
        let (problem, hint) = self.explain(exchange);
        Error::server(format!("{problem} ({}): {cause}", self.access.address.masked())).hint(hint)
    }

    fn explain(&self, exchange: &Exchange) -> (String, String) {
        let outcome = exchange.failure.as_ref().map(|failure| failure.outcome);
        let (problem, hint) = match (exchange.connect_error, status(exchange)) {
            (Some(ConnectErrorKind::UnknownHost), _) => {
                ("cannot find the server's host", "check --url")
            }
            (Some(ConnectErrorKind::Certificate), _) => (
                "the server's certificate is not trusted",
                "name its issuer with --ca-file, or skip the check with --insecure",
            ),
            (Some(ConnectErrorKind::Handshake), _) => (
                "cannot speak TLS to the server",
                "if it is a plain server, write its --url with http://",
            ),
            (Some(ConnectErrorKind::Proxy), _) | (_, 407) => (
                "cannot get through the proxy",
                "check --proxy or the proxy variables; --proxy '' uses none",
            ),
            (_, 401 | 403) if self.access.api_key.is_some() => (
                "the server refuses the API key",
                "check --api-key, or the variable that it came from",
            ),
            (_, 401 | 403) => {
                ("the server wants an API key", "pass --api-key, or set OPENAI_API_KEY")
            }
            _ if is_not_ready(exchange) => {
                let hint = "start the server, check --url and its scheme, or wait longer with \
                            --ready-timeout";
                return (
                    format!("the server did not become ready within {:?}", self.ready_timeout),
                    hint.into(),
                );
            }
            _ if let Some(explained) = self.unknown_model(exchange) => return explained,
            (_, 300..=399) => ("the server redirects", "pass the new address as --url"),
            (_, 404 | 405) => (
                "the server has no such endpoint or model",
                "check --url, --api and --served-model-name",
            ),
            _ if outcome == Some(Outcome::BadResponse) => (
                "the reply is not in the API's format",
                "check --url and --api; --debug shows the exchange",
            ),
            _ => (
                "the test request failed",
                "--debug shows the exchange, and --no-test-connection skips the test",
            ),
        };
        (problem.into(), hint.into())
    }

    fn unknown_model(&self, exchange: &Exchange) -> Option<(String, String)> {
        exchange.status.filter(|status| status.is_client_error())?;
        let info = ServerInfo::fetch(self.access, &Codec::new(self.options.clone()).ok()?).ok()?;
        let served: Vec<&str> = info.models.iter().map(|model| model.id.as_str()).collect();
        if served.is_empty() || served.contains(&self.options.model.as_str()) {
            return None;
        }
        let listed = served[..served.len().min(MODELS_SHOWN)].join(", ");
        Some((
            format!("the server does not list the model {:?}", self.options.model),
            format!("pass one of its models as --served-model-name: {listed}"),
        ))
    }
}
