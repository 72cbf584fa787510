//! A line of a summary with its label, for the terminal, the HTML page and Markdown alike.

use serde::Serialize;

#[derive(Clone, Serialize)]
pub struct LabelledLine {
    /// The label, which is empty if the line continues the one above.
    pub label: &'static str,
    pub text: String,
    pub tone: Tone,
    /// A run's overview repeats such a line of its headline.
    #[serde(skip)]
    pub is_finding: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Good,
    Doubtful,
    Bad,
}

impl LabelledLine {
    pub fn new(label: &'static str, text: String) -> Self {
        Self { label, text, tone: Tone::Plain, is_finding: false }
    }

    pub fn finding(label: &'static str, text: String) -> Self {
        Self { is_finding: true, ..Self::new(label, text) }
    }

    pub fn with_tone(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    pub fn continued(text: String) -> Self {
        Self::new("", text)
    }
}
