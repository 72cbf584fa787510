//! The lines on a user's pace, the work of each GPU, and the cost.

use super::format::{cost, figure, percent};
use super::line::LabelledLine;
use crate::analysis::Window;

pub fn lines(window: &Window) -> Vec<LabelledLine> {
    let value = &window.value;
    let mut lines = Vec::new();
    if let Some(p50) = value.interactivity.get("p50")
        && let Some(p90) = value.interactivity.get("p90")
    {
        let mut text =
            format!("interactivity p50 {} tokens/s, p90 {} tokens/s", figure(*p50), figure(*p90));
        if let Some(pace) = value.user_tokens_per_sec {
            text += &format!("; {} tokens/s with TTFT", figure(pace));
        }
        lines.push(LabelledLine::new("Per user", text));
    }
    if let Some(rate) = value.tokens_per_sec_per_gpu {
        let uncached = match value.uncached_share {
            Some(share) => format!("of which {} were not cached", percent(share)),
            None => "of which an unknown share was cached".to_owned(),
        };
        let text = format!("{} tokens/s of input and output, {uncached}", figure(rate));
        lines.push(LabelledLine::finding("Per GPU", text));
    }
    if let Some(of_all) = value.cost_per_million_tokens
        && let Some(of_output) = value.cost_per_million_output_tokens
    {
        let text = format!(
            "{} for a million tokens of input and output, or {} for a million of output alone",
            cost(of_all),
            cost(of_output)
        );
        lines.push(LabelledLine::finding("Cost", text));
    }
    lines
}
