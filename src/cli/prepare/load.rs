//! The flags that shape the load, checked against each other and against the input.

use std::time::Duration;

use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::base::text::counted;
use crate::cli::flags::{LoadFlags, RunFlags};
use crate::load::raise_open_file_limit;
use crate::plan::{Arrivals, OpenLoop, Pacing, Plan, Repeat, ThinkTime};
use crate::workload::Workload;

/// For the warm-up step of an open loop.
const WARMUP_CLIENTS: usize = 16;
const MOST_DEFAULT_WORKERS: usize = 16;
/// Where no -p limits them.
const MOST_WORKERS: usize = 1024;
/// Descriptors that a process needs besides its connections.
const SPARE_FILES: u64 = 32;

fn num_clients(flags: &LoadFlags) -> usize {
    flags.num_clients.unwrap_or(1)
}

fn num_open(flags: &LoadFlags) -> usize {
    flags.max_active_conversations.unwrap_or(num_clients(flags))
}

/// What can be found wrong without the input.
pub fn check(run: &RunFlags) -> Result<()> {
    let flags = &run.load;
    if flags.num_clients > Some(num_open(flags)) {
        return Err(Error::usage(format!(
            "-k (--max-active-conversations) is {}, below -p (--num-clients) {}",
            num_open(flags),
            num_clients(flags)
        ))
        .hint("every client needs an open conversation: raise -k or lower -p"));
    }
    if flags.duration.is_some() && flags.ramp_up > flags.duration {
        return Err(Error::usage(
            "--ramp-up is longer than --duration, so the run would never reach its load",
        )
        .hint("shorten the ramp, which is part of the duration"));
    }
    if flags.burstiness.is_some() && flags.arrival_rate.is_none() {
        return Err(Error::usage("--burstiness needs --arrival-rate"));
    }
    if run.input.repeat && flags.max_num_requests.is_none() && flags.duration.is_none() {
        return Err(Error::usage("--repeat would never end")
            .hint("add -n (--max-num-requests) or --duration"));
    }
    Ok(())
}

pub fn num_workers(flags: &LoadFlags, plan: &Plan) -> Result<usize> {
    let most_in_flight = plan.open_loop.map_or(Some(plan.num_clients), |open| open.most_in_flight);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = flags
        .workers
        .unwrap_or(cores.min(MOST_DEFAULT_WORKERS))
        .min(most_in_flight.unwrap_or(MOST_WORKERS));
    let clients = most_in_flight.unwrap_or(1);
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
pub fn conversations_wanted(run: &RunFlags) -> usize {
    /// Counting a timetable further than this would delay the start.
    const MOST_COUNTED: usize = 2_000_000;
    let flags = &run.load;
    let plan =
        Plan { num_conversations: MOST_COUNTED, open_loop: open_loop(flags, &[]), ..timing(run) };
    let arrivals =
        (plan.open_loop.is_some() && plan.duration.is_some()).then(|| plan.timetable(&[]).count());
    // One more than arrives, so that it is the duration which ends the run.
    let by_time = arrivals.filter(|&count| count < MOST_COUNTED).map(|count| count + 1);
    by_time
        .into_iter()
        .chain(flags.max_num_requests.map(|requests| requests + num_open(flags)))
        .min()
        // So that each shard has enough, however the shares are rounded.
        .map_or(usize::MAX, |wanted| wanted + super::shard::of(run).count - 1)
}

/// A trace keeps its own times unless `-p` alone is given, which sends it as fast as it can go.
pub fn goes_by_trace(flags: &LoadFlags, conversations: &[Conversation]) -> bool {
    let is_hurried = flags.num_clients.is_some() && flags.trace_speed.is_none();
    !is_hurried
        && flags.arrival_rate.is_none()
        && conversations.iter().all(|conversation| conversation.start().is_some())
}

fn open_loop(flags: &LoadFlags, conversations: &[Conversation]) -> Option<OpenLoop> {
    let burstiness = flags.burstiness.as_ref().map_or(1.0, |given| given.value);
    let starts = Vec::from_iter(conversations.iter().filter_map(Conversation::start));
    let recorded = goes_by_trace(flags, conversations)
        .then(|| Arrivals::recorded(&starts, flags.trace_speed.unwrap_or(1.0)))
        .flatten();
    let arrivals =
        flags.arrival_rate.map(|per_sec| Arrivals::Rate { per_sec, burstiness }).or(recorded)?;
    Some(OpenLoop {
        arrivals,
        most_in_flight: flags.num_clients,
        most_open: flags.max_active_conversations,
    })
}

/// The part of the plan that needs no input.
fn timing(flags: &RunFlags) -> Plan {
    Plan {
        duration: flags.load.duration.map(Duration::from_secs_f64),
        ramp_up: Duration::from_secs_f64(flags.load.ramp_up.unwrap_or(0.0)),
        seed: flags.input.reading.seed,
        ..Plan::default()
    }
}

fn think_time(
    flags: &LoadFlags,
    conversations: &[Conversation],
    is_open: bool,
) -> Result<ThinkTime> {
    let has_times = conversations
        .iter()
        .flat_map(|conversation| &conversation.turns)
        .any(|turn| turn.delay.is_some());
    if flags.trace_speed.is_some() && !has_times {
        return Err(Error::usage("--trace-speed: the input has no times of its own")
            .hint("use --arrival-rate and --think-time"));
    }
    let is_hurried = !is_open
        && flags.trace_speed.is_none()
        && conversations.iter().any(Conversation::is_traced);
    let own = if is_hurried {
        ThinkTime::None
    } else {
        ThinkTime::Recorded { speed: flags.trace_speed.unwrap_or(1.0) }
    };
    Ok(flags.think_time.as_ref().map_or(own, |given| given.value))
}

pub fn check_enough_conversations(flags: &LoadFlags, available: usize) -> Result<()> {
    let demands = [
        ("-p (--num-clients)", num_clients(flags)),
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

fn measurable_turns(flags: &LoadFlags, workload: &Workload) -> u64 {
    workload.num_turns() - if flags.warmup_step { workload.first_pass().len() as u64 } else { 0 }
}

/// An `-n` that the input can meet overrules the early stop. Returns whether it has.
pub fn waive_early_stop(plan: &mut Plan, flags: &LoadFlags, workload: &Workload) -> bool {
    let can_meet =
        plan.max_requests.is_some_and(|requests| requests <= measurable_turns(flags, workload));
    can_meet && std::mem::take(&mut plan.early_stop)
}

/// Of the whole run.
pub fn plan(flags: &RunFlags, workload: &Workload) -> Result<Plan> {
    let load = &flags.load;
    let num_conversations = workload.conversations.len();
    if measurable_turns(load, workload) == 0 && !flags.input.repeat {
        return Err(Error::usage(
            "--warmup-step would send every request, and leave none to measure",
        )
        .hint("leave it out, or use conversations of two requests or more"));
    }
    let max_requests = load.max_num_requests.map(|requests| requests as u64);
    let open_loop = open_loop(load, &workload.conversations);
    if open_loop.is_some() && load.request_rate > 0.0 {
        return Err(Error::usage("--request-rate pauses clients, and an open loop has none")
            .hint("use --think-time, or give -p and no --arrival-rate"));
    }
    let clients = open_loop.map_or(num_clients(load), |open| {
        open.most_in_flight.or(open.most_open).unwrap_or(WARMUP_CLIENTS).min(num_conversations)
    });
    Ok(Plan {
        num_conversations,
        repeat: flags.input.repeat.then_some(Repeat { start: 0, share: workload.share }),
        open_loop,
        num_clients: clients,
        num_open: if open_loop.is_some() { clients } else { num_open(load) },
        max_requests,
        early_stop: !load.no_early_stop && open_loop.is_none(),
        sampling: load.conversation_sampling,
        pacing: Pacing {
            think_time: think_time(load, &workload.conversations, open_loop.is_some())?,
            request_rate: load.request_rate,
            max_retries: flags.server.max_retries,
            request_timeout: Duration::from_secs_f64(flags.server.request_timeout_sec),
        },
        ..timing(flags)
    })
}
