//! Trying what the workload holds beyond plain text, so that the run's first request does not fail.

use std::time::Duration;

use super::symptoms::{failure_message, is_refusal};
use super::{ANSWER_TOKENS, LONGER_ANSWER_TOKENS, Probe, TestPrompt, resized};
use crate::base::conversation::Role;
use crate::base::error::Result;
use crate::base::warning::{Warning, WarningCode};
use crate::dialect::Lengths;
use crate::transport::Exchange;
use crate::workload::Sample;

impl Probe<'_> {
    /// Adapts the requests until each sample is answered. It fails if the server refuses most of
    /// the workload, and returns warnings for the rest.
    pub fn try_samples(
        &mut self,
        samples: &[Sample],
        run_lengths: Lengths,
        timeout: Duration,
    ) -> Result<Vec<Warning>> {
        let mut warnings = Vec::new();
        let mut refused_share = 0.0;
        let mut with_tools = None;
        for sample in samples {
            let Sample { fields, description, share, .. } = sample;
            let test = test_of(sample, run_lengths, timeout);
            let last = self.adapt_to(test)?;
            if last.failure.is_none() {
                if fields.contains_key("tools") {
                    with_tools.get_or_insert(test);
                }
                continue;
            }
            let error = self.diagnose(&last).at(format!("with {description}, as the input has"));
            refused_share += share;
            if refused_share > 0.5 {
                return Err(error);
            }
            let message = format!(
                "About {:.1}% of the conversations will fail, {}. Leave them out of the input, or \
                 use a server that takes them.",
                100.0 * share,
                error.message
            );
            warnings.push(Warning::new(WarningCode::InputRefused, message));
        }
        if let Some(test) = with_tools {
            warnings.extend(self.check_tools_are_rendered(test)?);
        }
        Ok(warnings)
    }

    /// Whether the server turns the sample down as it is.
    pub fn refuses(
        &self,
        sample: &Sample,
        run_lengths: Lengths,
        timeout: Duration,
    ) -> Result<bool> {
        Ok(is_refusal(&self.send_when_ready(test_of(sample, run_lengths, timeout))?))
    }

    /// Returns the last exchange. Unless that succeeded, the adaptations are as they were.
    fn adapt_to(&mut self, test: TestPrompt) -> Result<Exchange> {
        let num_proven = self.options.adaptations.len();
        let mut last = self.send_when_ready(test)?;
        while is_refusal(&last) {
            let error = failure_message(&last).unwrap_or("");
            let possible = self.possible_adaptations(test)?;
            let Some(named) = possible.into_iter().find(|change| change.is_named_in(error)) else {
                break;
            };
            self.options.adaptations.push(named);
            last = self.send_when_ready(test)?;
        }
        // An error need not say what it objects to. The adaptations exclude each other, since each
        // is for another vendor, so they are tried one at a time.
        if is_refusal(&last) {
            for adaptation in self.possible_adaptations(test)? {
                self.options.adaptations.push(adaptation);
                let exchange = self.send_when_ready(test)?;
                if exchange.failure.is_none() {
                    last = exchange;
                    break;
                }
                self.options.adaptations.pop();
            }
        }

        if last.failure.is_some() {
            self.options.adaptations.truncate(num_proven);
        } else {
            self.drop_needless_adaptations(test, num_proven)?;
        }
        Ok(last)
    }

    /// A chat template without a place for tools drops them, and the server says nothing.
    fn check_tools_are_rendered(&self, test: TestPrompt) -> Result<Option<Warning>> {
        // A server may refuse a tool call in a request without tools.
        let opening = test.messages.split(|message| message.role == Role::Assistant).next();
        let test = TestPrompt { messages: opening.unwrap_or_default(), ..test };
        let with_tools = self.send_when_ready(test)?.reply.usage.input;
        let without = self.send_when_ready(TestPrompt { fields: &Default::default(), ..test })?;
        if with_tools.is_none() || with_tools != without.reply.usage.input {
            return Ok(None);
        }
        let message = "The server counts as many input tokens with the input's tools as without, so \
                       its chat template leaves them out, and the prompts are shorter than the \
                       real ones. Start it with a template that has tools.";
        Ok(Some(Warning::new(WarningCode::ToolsIgnored, message)))
    }
}

fn test_of(sample: &Sample, run_lengths: Lengths, timeout: Duration) -> TestPrompt<'_> {
    let min = resized(run_lengths, ANSWER_TOKENS).min;
    TestPrompt {
        fields: &sample.fields,
        messages: &sample.messages,
        lengths: Lengths { min, ..resized(run_lengths, LONGER_ANSWER_TOKENS) },
        timeout,
        previous_response_id: None,
    }
}
