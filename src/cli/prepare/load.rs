//! The flags that shape the load, checked against each other and against the input.

use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::text::counted;
use crate::cli::flags::{LoadFlags, RunFlags};
use crate::coordinator::raise_open_file_limit;
use crate::plan::{Pacing, Plan, Repeat};
use crate::workload::Workload;

const MOST_DEFAULT_WORKERS: usize = 16;
/// Descriptors that a process needs besides its connections.
const SPARE_FILES: u64 = 32;

pub fn num_open(flags: &LoadFlags) -> usize {
    flags.max_active_conversations.unwrap_or(flags.num_clients)
}

pub fn num_workers(flags: &LoadFlags) -> Result<usize> {
    let clients = flags.num_clients;
    if num_open(flags) < clients {
        return Err(Error::usage(format!(
            "-k (--max-active-conversations) is {}, below -p (--num-clients) {clients}",
            num_open(flags)
        ))
        .hint("every client needs an open conversation: raise -k or lower -p"));
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = flags.workers.unwrap_or(cores.min(MOST_DEFAULT_WORKERS)).min(clients);
    let (needed, allowed) =
        (clients.div_ceil(workers).max(3 * workers) as u64 + SPARE_FILES, raise_open_file_limit());
    if needed > allowed {
        return Err(Error::usage(format!(
            "-p {clients} on {} needs {needed} open files in a process, and the limit is {allowed}",
            counted(workers, "worker")
        ))
        .hint("raise the limit with `ulimit -n`, change --workers, or lower -p"));
    }
    Ok(workers)
}

/// The most conversations that the run can open.
pub fn conversations_wanted(flags: &LoadFlags) -> usize {
    flags.max_num_requests.map_or(usize::MAX, |requests| requests + num_open(flags))
}

pub fn check_enough_conversations(flags: &LoadFlags, available: usize) -> Result<()> {
    let demands = [
        ("-p (--num-clients)", flags.num_clients),
        ("-k (--max-active-conversations)", num_open(flags)),
    ];
    match demands.into_iter().find(|&(_, needed)| needed > available) {
        Some((flag, needed)) => Err(Error::usage(format!(
            "{flag} is {needed}, but the input has only {}",
            counted(available, "conversation")
        ))
        .hint("lower it, or use a larger input")),
        None => Ok(()),
    }
}

/// The plan, and whether `-n` has overruled the early stop.
pub fn plan(flags: &RunFlags, workload: &Workload) -> Result<(Plan, bool)> {
    let load = &flags.load;
    let num_conversations = workload.conversations.len();
    let measurable =
        workload.num_turns() - if load.warmup_step { num_conversations as u64 } else { 0 };
    if measurable == 0 && !flags.input.repeat {
        return Err(Error::usage(
            "--warmup-step would send every request, and leave none to measure",
        )
        .hint("leave it out, or use conversations of two requests or more"));
    }
    let max_requests = load.max_num_requests.map(|requests| requests as u64);
    let waived = !load.no_early_stop && max_requests.is_some_and(|requests| requests <= measurable);
    let plan = Plan {
        num_conversations,
        repeat: flags.input.repeat.then_some(Repeat { start: 0, count: num_conversations }),
        num_clients: load.num_clients,
        num_open: num_open(load),
        max_requests,
        early_stop: !load.no_early_stop && !waived,
        sampling: load.conversation_sampling,
        seed: flags.input.reading.seed,
        pacing: Pacing {
            request_rate: load.request_rate,
            max_retries: flags.server.max_retries,
            request_timeout: Duration::from_secs_f64(flags.server.request_timeout_sec),
        },
    };
    Ok((plan, waived))
}
