//! What a run is judged by.

use super::flag::Flag;
use crate::cli::values;

/// Every command that judges a run takes these.
pub fn flags() -> Vec<Flag> {
    vec![
        Flag::list("slo", "TARGET", str::parse, |o| &mut o.spec.checks.slos).comma_separated().help(
            "A target such as 'ttft_ms.p90<=5000' or 'success_rate>=99%'; repeatable; exit code 3 if \
             one is missed",
        ),
        Flag::optional("goodput", "BOUNDS", str::parse, |o| &mut o.spec.checks.goodput)
            .help("Count the requests that meet all of these, such as 'ttft_ms<=500,tpot_ms<=50'"),
        Flag::optional("token-weights", "WEIGHTS", str::parse, |o| &mut o.spec.checks.token_weights)
            .help("For a weighted sum of token rates, such as output=16.8,input=2.8,cached=0.56"),
        Flag::optional("gpus", "N", values::count, |o| &mut o.spec.checks.gpus)
            .help("The GPUs that serve the model, for the tokens a second of each"),
        Flag::optional("gpu-hour-cost", "X", values::not_negative, |o| &mut o.spec.checks.gpu_hour_cost)
            .help("What one GPU costs for an hour, for the cost of a million tokens"),
    ]
}
