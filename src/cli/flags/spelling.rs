//! How values are written as arguments, and the names of the choices that flags offer.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValue;
use serde::Serialize;
use strum::VariantArray;

use crate::analysis::Preset;
use crate::analysis::cache::forecast::OffloadKind;
use crate::base::error::{Error, Result};
use crate::base::shard::Shard;
use crate::base::text::name_of;
use crate::dialect::Api;
use crate::input::FormatName;
use crate::plan::{Route, Sampling};
use crate::records::ExportFormat;
use crate::report::VisualizerKind;
use crate::spec::{JsonSource, Spelled, TextSource};
use crate::workload::{AnswerLength, FitContext, History, IsolationScope};

pub trait Spell {
    /// The text that the flag's parser reads as this value.
    fn spell(&self) -> String;
}

macro_rules! spell_by_display {
    ($($kind:ty),*) => {
        $(impl Spell for $kind {
            fn spell(&self) -> String {
                self.to_string()
            }
        })*
    };
}

spell_by_display!(u32, u64, usize, i64, f64, String, Shard, TextSource, JsonSource);

impl Spell for Duration {
    fn spell(&self) -> String {
        (self.as_nanos() as f64 / 1e9).to_string()
    }
}

impl Spell for PathBuf {
    fn spell(&self) -> String {
        self.display().to_string()
    }
}

impl Spell for AnswerLength {
    fn spell(&self) -> String {
        self.number().to_string()
    }
}

impl<T> Spell for Spelled<T> {
    fn spell(&self) -> String {
        self.text.clone()
    }
}

/// A header is a name and a value.
impl Spell for (String, String) {
    fn spell(&self) -> String {
        format!("{}: {}", self.0, self.1)
    }
}

/// The only list that is one argument is that of the warm-up percentages.
impl Spell for Vec<f64> {
    fn spell(&self) -> String {
        let percentages: Vec<String> = self.iter().map(|percent| format!("{percent}%")).collect();
        percentages.join(",")
    }
}

impl<T: NamedChoice> Spell for T {
    fn spell(&self) -> String {
        name_of(self)
    }
}

/// An enum whose variants a flag takes by the names that they have in files.
pub trait NamedChoice: VariantArray + Serialize + Copy {
    fn aliases(self) -> &'static [&'static str] {
        &[]
    }

    fn help(self) -> Option<&'static str> {
        None
    }

    fn possible_value(&self) -> PossibleValue {
        let value = PossibleValue::new(name_of(self)).aliases(self.aliases().iter().copied());
        match self.help() {
            Some(help) => value.help(help),
            None => value,
        }
    }
}

pub fn choice<T: NamedChoice>(text: &str) -> Result<T> {
    for variant in T::VARIANTS {
        if variant.possible_value().matches(text, true) {
            return Ok(*variant);
        }
    }
    let names: Vec<String> = T::VARIANTS.iter().map(name_of).collect();
    Err(Error::usage(format!("expected one of {}", names.join(", "))))
}

impl NamedChoice for Api {}
impl NamedChoice for ExportFormat {}
impl NamedChoice for History {}
impl NamedChoice for Sampling {}
impl NamedChoice for VisualizerKind {}

impl NamedChoice for FormatName {
    fn aliases(self) -> &'static [&'static str] {
        match self {
            Self::Conversations => &["messages", "openai"],
            Self::Wildchat => &["lmsys"],
            Self::Questions => &["mt-bench"],
            Self::Prompts => &["openqa", "longalpaca"],
            Self::Lines => &["text", "line_by_line"],
            _ => &[],
        }
    }
}

impl NamedChoice for Route {
    fn help(self) -> Option<&'static str> {
        Some(match self {
            Self::Sticky => "Each conversation stays on one replica",
            Self::RoundRobin => "Requests go to the replicas in turn",
            Self::Random => "Each request goes to any replica",
            Self::LeastLoaded => "Each request goes where the fewest are in flight",
        })
    }
}

impl NamedChoice for OffloadKind {
    fn help(self) -> Option<&'static str> {
        Some(match self {
            Self::Lmcache => "It keeps prompts in chunks, and evicts a fifth when it is 80% full",
            Self::Lru => "It uses all of its room, and evicts what was used longest ago",
        })
    }
}

impl NamedChoice for Preset {
    fn help(self) -> Option<&'static str> {
        Some(match self {
            Self::AgentX1 => "Compatible with AgentX, on WEKA traces",
            Self::MlperfAgentic1 => "Compatible with MLPerf's agentic benchmark, on agent logs",
        })
    }
}

impl NamedChoice for FitContext {
    fn help(self) -> Option<&'static str> {
        Some(match self {
            Self::Cut => "End it before its first request that is too long",
            Self::Skip => "Leave it out",
            Self::Window => "Drop its oldest turns",
        })
    }
}

impl NamedChoice for IsolationScope {
    fn help(self) -> Option<&'static str> {
        Some(match self {
            Self::None => "Prompts are sent as they are",
            Self::Run => "Nothing is shared with earlier runs",
            Self::Conversation => "A conversation reuses only its own history",
            Self::Request => "Nothing is reused",
        })
    }
}
