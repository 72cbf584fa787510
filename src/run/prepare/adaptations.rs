//! Telling the user how the probe has changed the requests, so that the server accepts them.

use crate::base::warning::{Warning, WarningCode};
use crate::dialect::Adaptation;

pub fn warnings(adaptations: &[Adaptation]) -> Vec<Warning> {
    let has_no_limit = adaptations.contains(&Adaptation::Omit("max_completion_tokens".into()));
    let mut warnings = Vec::new();
    for adaptation in adaptations {
        // A field that is left out has not taken the place of another.
        if has_no_limit && *adaptation == Adaptation::UseMaxCompletionTokens {
            continue;
        }
        warnings.push(Warning::new(WarningCode::FieldRefused, explain(adaptation)));
    }
    warnings
}

fn explain(adaptation: &Adaptation) -> String {
    let change = match adaptation {
        Adaptation::Omit(field) => return explain_omission(field),
        Adaptation::UseMaxCompletionTokens => {
            "refuses max_tokens, so max_completion_tokens is sent in its place"
        }
        Adaptation::ChooseNoTool => {
            "refuses to choose tools, so requests go with tool_choice \"none\", and the figures \
             leave out the parsing of calls. vLLM chooses with --enable-auto-tool-choice and \
             --tool-call-parser"
        }
        Adaptation::ReasonBeforeCalls => {
            "refuses a tool call without its reasoning, so a placeholder goes with each that has none"
        }
        Adaptation::DropReasoning => "refuses reasoning in a history, so messages go without it",
        Adaptation::SignCalls => {
            "refuses a tool call without a signature, so a placeholder goes with each that has none"
        }
        Adaptation::ShortenCallIds => {
            "refuses the ids of the input's tool calls, so they become nine letters or digits"
        }
        Adaptation::UseMultimodalPath => {
            "refuses the model on its path for text, so requests go to the multimodal one"
        }
    };
    format!("The server {change}.")
}

fn explain_omission(field: &str) -> String {
    let consequence = match field {
        "min_tokens" | "ignore_eos" => "Answers may be shorter than planned.",
        "max_completion_tokens" => {
            "It refuses max_tokens too, so answers have no limit on their length."
        }
        "temperature" | "seed" => "Answers may differ from run to run.",
        "stream_options" => "The server may then send no token counts.",
        _ => "The server's own default applies.",
    };
    format!("The server refuses {field}, so requests go without it. {consequence}")
}
