//! The causes of a broken prefix, and the fixes for them.

use serde::Serialize;

use super::example::Example;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    ChangingText,
    ToolOrder,
    ToolsChanged,
    KeyOrder,
    HistoryDropped,
    HistoryEdited,
    Template,
    DroppedReasoning,
}

/// One change to the requests. A cause has a fix for each place that it can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fix {
    InstructionText,
    ToolText,
    ToolKeys,
    ToolOrder,
    ToolSet,
    DroppedMessages,
    EditedMessages,
    MessageKeys,
    QuestionText,
    Reasoning,
}

#[derive(Serialize)]
pub struct Finding {
    pub cause: Cause,
    pub place: String,
    pub example: Example,
    /// The other passages that change at this place.
    pub further_examples: Vec<Example>,
    /// The passages that the fix takes out of one text. An example shows only where two texts part.
    pub moved_text: Vec<String>,
    /// The number of requests that part from an earlier one for this cause.
    pub requests: usize,
    /// The tokens that this fix saves from being computed, once the fixes before it are made.
    pub lost_tokens: u64,
    pub hit_rate_after_fix: f64,
    /// What to change, in a sentence.
    pub fix: &'static str,
    /// Whether `--write-fixed` makes the fix. It cannot change the server's template.
    pub is_fixed_in_log: bool,
}

impl Fix {
    pub const OF_TOOLS: [Self; 4] =
        [Self::ToolText, Self::ToolKeys, Self::ToolOrder, Self::ToolSet];

    /// A fix gains little while something before it in the prompt still changes, so fixes go from the
    /// prompt's start to its end.
    pub fn in_order(are_tools_first: bool) -> Vec<Self> {
        let mut fixes = Self::OF_TOOLS.to_vec();
        fixes.insert(if are_tools_first { fixes.len() } else { 0 }, Self::InstructionText);
        fixes.extend([
            Self::DroppedMessages,
            Self::EditedMessages,
            Self::MessageKeys,
            Self::QuestionText,
            Self::Reasoning,
        ]);
        fixes
    }

    pub fn cause(self) -> Cause {
        match self {
            Self::InstructionText | Self::ToolText | Self::QuestionText => Cause::ChangingText,
            Self::ToolKeys | Self::MessageKeys => Cause::KeyOrder,
            Self::ToolOrder => Cause::ToolOrder,
            Self::ToolSet => Cause::ToolsChanged,
            Self::DroppedMessages => Cause::HistoryDropped,
            Self::EditedMessages => Cause::HistoryEdited,
            Self::Reasoning => Cause::DroppedReasoning,
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::InstructionText => {
                "Move the changing text from the system prompt to the newest message"
            }
            Self::ToolText => {
                "Move the changing text from the tool's description to the newest message"
            }
            Self::ToolKeys => "Write the keys of each tool in one order",
            Self::ToolOrder => "Keep the tools in one order",
            Self::ToolSet => "Send the same tools with every request",
            Self::DroppedMessages => "Keep old turns, or drop them seldom and many at once",
            Self::EditedMessages => {
                "Leave sent messages as they are, and add any update at the end"
            }
            Self::MessageKeys => "Send JSON in the history just as it was first sent",
            Self::QuestionText => "Put the first message's fixed text before its changing text",
            Self::Reasoning => "Send the model's reasoning back with its answer",
        }
    }
}
