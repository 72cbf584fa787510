//! What the person who decides needs of a run, a sweep or a comparison. The terminal's last screen,
//! the top of the HTML page and the Markdown all show this one overview.

mod comparison;
mod run;
mod sweep;
mod tested;

use serde::Serialize;

use super::line::{LabelledLine, Tone};
use crate::base::warning::Warning;

#[derive(Serialize)]
pub struct Overview {
    pub(super) title: String,
    pub(super) is_simulated: bool,
    /// The model, the server, the workload, the load and the targets.
    pub(super) tested: Vec<LabelledLine>,
    /// The label is one word, and the text is the answer in a sentence or two.
    pub(super) verdict: LabelledLine,
    pub(super) tiles: Vec<Tile>,
    pub(super) findings: Vec<LabelledLine>,
    pub(super) warnings: Vec<Warning>,
}

impl Overview {
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

/// A main figure, which a page shows in large type.
#[derive(Serialize)]
pub struct Tile {
    pub label: String,
    pub figure: String,
    pub remark: String,
}

/// A finding on how a target came out.
fn met_or_missed(passed: bool, text: String) -> LabelledLine {
    if passed {
        LabelledLine::new("Met", text).with_tone(Tone::Good)
    } else {
        LabelledLine::new("Missed", text).with_tone(Tone::Bad)
    }
}

/// The word that a verdict opens with.
#[derive(Clone, Copy, PartialEq)]
enum VerdictWord {
    /// There was no check, and there is no reason for doubt.
    Ok,
    Pass,
    /// A search has found the limit.
    Found,
    /// A search has passed its highest point.
    AtLeast,
    Better,
    Worse,
    Mixed,
    Unclear,
    Doubtful,
    Fail,
    Stopped,
    BrokeOff,
}

impl VerdictWord {
    fn before(self, sentences: String) -> LabelledLine {
        let (word, tone) = match self {
            Self::Ok => ("OK", Tone::Good),
            Self::Pass => ("PASS", Tone::Good),
            Self::Found => ("FOUND", Tone::Good),
            Self::AtLeast => ("AT LEAST", Tone::Doubtful),
            Self::Better => ("BETTER", Tone::Good),
            Self::Worse => ("WORSE", Tone::Bad),
            Self::Mixed => ("MIXED", Tone::Doubtful),
            Self::Unclear => ("UNCLEAR", Tone::Plain),
            Self::Doubtful => ("DOUBTFUL", Tone::Doubtful),
            Self::Fail => ("FAIL", Tone::Bad),
            Self::Stopped => ("STOPPED", Tone::Doubtful),
            Self::BrokeOff => ("BROKE OFF", Tone::Bad),
        };
        LabelledLine::new(word, sentences).with_tone(tone)
    }
}
