//! Finding out whether the server remembers a response that a later request names.

use std::time::Duration;

use serde_json::Map;

use super::symptoms::failure_message;
use super::{LONGER_ANSWER_TOKENS, Probe, TestPrompt, resized};
use crate::base::conversation::{Message, Role};
use crate::base::error::{Error, Result};
use crate::dialect::Lengths;
use crate::transport::Secrets;
use crate::workload::test_text;

const HOW_TO_STORE: &str = "start vLLM with VLLM_ENABLE_RESPONSES_API_STORE=1, or SGLang with \
                            --enable-response-store; or leave --chain-responses out";

impl Probe<'_> {
    /// Sends one question twice, the second time chained to the first. A server that has kept the
    /// first counts more input for the second.
    pub fn check_chain(&self, run_lengths: Lengths, timeout: Duration) -> Result<()> {
        let test = TestPrompt {
            fields: &Map::new(),
            messages: &[Message::new(Role::User, test_text())],
            lengths: resized(run_lengths, LONGER_ANSWER_TOKENS),
            timeout,
            previous_response_id: None,
        };
        let broken =
            |why: &str| Error::server(format!("--chain-responses: {why}")).hint(HOW_TO_STORE);
        let first = self.send_when_ready(test)?;
        if first.failure.is_some() {
            return Err(self.diagnose(&first));
        }
        let Some(id) = first.reply.response_id.as_deref() else {
            return Err(broken("the server gives its responses no id"));
        };
        let second = self.send_when_ready(TestPrompt { previous_response_id: Some(id), ..test })?;
        if let Some(message) = failure_message(&second) {
            let message = Secrets::of(self.config).quote(message, 200);
            return Err(broken(&format!("the server refuses a chained request: {message}")));
        }
        match (first.reply.usage.input, second.reply.usage.input) {
            (Some(alone), Some(chained)) if chained <= alone => Err(broken(&format!(
                "the server forgets the chain without saying so. It counted {alone} input tokens \
                 for a question, and {chained} with the exchange before it"
            ))),
            _ => Ok(()),
        }
    }
}
