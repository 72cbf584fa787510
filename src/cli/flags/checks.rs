//! What a run is judged by.

use clap::Args;
use serde::Serialize;

use crate::analysis::{Goodput, Slo, TokenWeights};
use crate::cli::values;
use crate::records::Settings;

// Shared by every command that judges a run.
#[derive(Args, Serialize)]
#[command(next_help_heading = "Checks")]
pub struct CheckFlags {
    /// A target such as 'ttft_ms.p90<=5000' or 'success_rate>=99%'; repeatable; exit code 3 if one is missed
    #[arg(long, value_name = "TARGET", value_delimiter = ',', value_parser = values::checked::<Slo>)]
    pub slo: Vec<String>,

    /// Count the requests that meet all of these, such as 'ttft_ms<=500,tpot_ms<=50'
    #[arg(long, value_name = "BOUNDS", value_parser = values::checked::<Goodput>)]
    pub goodput: Option<String>,

    /// For a weighted sum of token rates, such as output=16.8,input=2.8,cached=0.56
    #[arg(long, value_name = "WEIGHTS", value_parser = values::checked::<TokenWeights>)]
    pub token_weights: Option<String>,
}

impl CheckFlags {
    pub fn apply_to(&self, settings: &mut Settings) {
        if !self.slo.is_empty() {
            settings.slo.clone_from(&self.slo);
        }
        settings.goodput = self.goodput.clone().or(settings.goodput.take());
        settings.token_weights = self.token_weights.clone().or(settings.token_weights.take());
    }
}
