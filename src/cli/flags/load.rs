//! When it is sent, and from where.

use clap::Args;
use serde::Serialize;

use crate::base::shard::Shard;
use crate::cli::values::{self, Spelled};
use crate::plan::{Sampling, ThinkTime};

#[derive(Args, Serialize)]
#[command(next_help_heading = "Load")]
pub struct LoadFlags {
    /// Clients, each with one request in flight; in an open loop, a limit on those [default: 1]
    #[arg(short = 'p', long, value_name = "N", value_parser = values::positive)]
    pub num_clients: Option<usize>,

    /// Conversations open at once, over all clients [default: --num-clients]
    #[arg(short = 'k', long, value_name = "N", value_parser = values::positive)]
    pub max_active_conversations: Option<usize>,

    /// Send exactly N measured requests, if the input holds them [default: all]
    #[arg(short = 'n', long, value_name = "N", value_parser = values::positive)]
    pub max_num_requests: Option<usize>,

    /// Start no request after this long, such as 90s
    #[arg(long, value_name = "TIME", value_parser = values::positive_seconds)]
    pub duration: Option<f64>,

    /// An open loop: start this many conversations a second, however slow the server is
    #[arg(long, value_name = "RATE", value_parser = values::above_zero)]
    pub arrival_rate: Option<f64>,

    /// The gaps between arrivals: 1 is Poisson, less is bursty, and inf is even [default: 1]
    #[arg(long, value_name = "X", value_parser = values::burstiness)]
    pub burstiness: Option<Spelled<f64>>,

    /// From an answer to its conversation's next turn: 2s, exp:2s or 1s..5s [default: the input's own, or none]
    #[arg(long, value_name = "TIME", value_parser = values::think_time)]
    pub think_time: Option<Spelled<ThinkTime>>,

    /// Raise the rate, or the number of clients, from nothing over this long
    #[arg(long, value_name = "TIME", value_parser = values::seconds)]
    pub ramp_up: Option<f64>,

    /// Play the times of a trace or agent log this many times as fast [default: 1]
    #[arg(long, value_name = "X", value_parser = values::above_zero)]
    pub trace_speed: Option<f64>,

    /// Which of its open conversations a client serves next
    #[arg(long, value_name = "ORDER", default_value = "round_robin")]
    pub conversation_sampling: Sampling,

    /// After each answer a client pauses for a random time, 1/RATE seconds on average; 0 is no pause
    #[arg(long, value_name = "RATE", default_value = "0", value_parser = values::not_negative)]
    pub request_rate: f64,

    /// First send every conversation's first request, unmeasured
    #[arg(long)]
    pub warmup_step: bool,

    /// Cap the answers of the warm-up step
    #[arg(long, value_name = "N", requires = "warmup_step", value_parser = values::positive)]
    pub warmup_max_tokens: Option<usize>,

    /// Send every turn; by default the run ends when a finished conversation can't be replaced
    #[arg(long)]
    pub no_early_stop: bool,

    /// Processes that share the clients [default: the cores, at most 16]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub workers: Option<usize>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Machines")]
pub struct MachineFlags {
    /// Send this machine's share of the run: I/N with I from 0, auto under srun, or auto/N in a Kubernetes
    /// Indexed Job. All shards name one shared --out-dir, and -p, -k, -n and rates are totals
    #[arg(long, value_name = "I/N|auto", value_parser = values::shard)]
    pub shard: Option<Shard>,
    /// How long to wait for a shard that has not joined, or has fallen silent [default: --ready-timeout, or 1m]
    #[arg(long, value_name = "TIME", requires = "shard", value_parser = values::positive_seconds)]
    pub shard_timeout: Option<f64>,
}
