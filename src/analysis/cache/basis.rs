//! What each figure of the audit rests on.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The figure comes from what the server reported, or from the clock.
    Measured,
    /// The figure rests on a model of the cache.
    Modelled,
    /// The run does not show the figure.
    Unknown,
}

/// The basis of each figure, by the figure's name.
pub type Bases = BTreeMap<&'static str, Basis>;

impl Basis {
    /// This basis if the figure has a value, and otherwise `Unknown`.
    pub(super) fn if_known<T>(self, figure: Option<T>) -> Self {
        if figure.is_some() { self } else { Self::Unknown }
    }
}
