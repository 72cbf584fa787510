//! From the load's settings and the input to a plan.

use std::time::Duration;

use crate::analysis::Preset;
use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::base::memory::{BYTES_PER_CONVERSATION, check_room};
use crate::base::text::{counted, grouped};
use crate::load::raise_open_file_limit;
use crate::plan::{
    Arrivals, EntryRule, OpenLoop, Pacing, Plan, Repeat, Spread, ThinkRule, WARMUP_CLIENTS,
};
use crate::spec::{LoadSpec, RunSpec, ThinkTime};
use crate::workload::Workload;

/// AgentX sends this many requests of each conversation unmeasured, after those that resume it.
const AGENTX_EXTRA_PRIMED: usize = 10;
/// AgentX skips ahead when the whole run has been idle for this long.
const AGENTX_RUN_IDLE_CAP: Duration = Duration::from_secs(10);
const MOST_DEFAULT_WORKERS: usize = 16;
/// This bounds the workers of an open loop that has no limit on its requests in flight.
const MOST_WORKERS: usize = 1024;
/// Every worker works out every arrival, so no number of workers or shards goes past this.
const MOST_ARRIVALS_PER_SEC: f64 = 1e6;
/// A process needs about this many descriptors besides its connections.
const SPARE_FILES: u64 = 32;

/// The plan of the whole run, of which each shard takes its share.
pub fn whole_plan(spec: &RunSpec, workload: &Workload) -> Result<Plan> {
    let load = &spec.load;
    let conversations = &workload.conversations;
    if measurable_turns(load, workload) == 0 && !spec.input.repeat {
        return Err(Error::usage(
            "--warmup-step would send every request, and leave none to measure",
        )
        .hint("leave it out, or use conversations of two requests or more"));
    }
    let open_loop = open_loop(load, conversations);
    if open_loop.is_some() && load.request_rate > 0.0 {
        return Err(Error::usage("--request-rate pauses clients, and an open loop has none")
            .hint("use --think-time, or give -p and no --arrival-rate"));
    }

    let mut plan = Plan {
        num_conversations: conversations.len(),
        open_loop,
        num_clients: load.clients(),
        num_open: load.open_conversations(),
        has_users: load.users.is_some(),
        max_requests: load.max_num_requests.map(|requests| requests as u64),
        // The figures of users leave out the end of the run anyway.
        early_stop: load.early_stop && open_loop.is_none() && load.users.is_none(),
        sampling: load.conversation_sampling,
        pacing: Pacing {
            think_time: think_rule(load, conversations, open_loop.is_some())?,
            idle_cap: load.idle_cap,
            request_rate: load.request_rate,
            max_retries: spec.server.max_retries,
            request_timeout: spec.server.request_timeout,
        },
        ..timing(spec)
    };
    if load.preset == Some(Preset::AgentX1) {
        plan.run_idle_cap = Some(AGENTX_RUN_IDLE_CAP);
    }
    if spec.input.repeat {
        plan.repeat = Some(Repeat::new(workload.share));
    }
    if let Some(open) = open_loop {
        let limit = open.most_in_flight.or(open.most_open).unwrap_or(WARMUP_CLIENTS);
        plan.num_clients = limit.min(conversations.len());
        plan.num_open = plan.num_clients;
    } else if plan.ramp_up.is_zero() && load.preset != Some(Preset::MlperfAgentic1) {
        plan.spread = Spread::of(&plan.pacing, conversations);
    }
    if spec.input.repeat {
        check_repeated_load(&plan)?;
    }
    Ok(plan)
}

/// With an input that never runs out, nothing else bounds the open conversations or the arrivals.
fn check_repeated_load(plan: &Plan) -> Result<()> {
    let flag = if plan.has_users { "--users" } else { "-k (--max-active-conversations)" };
    check_room(plan.initial_conversations(), "open conversation", BYTES_PER_CONVERSATION)
        .map_err(|error| error.at(flag).hint("lower it"))?;
    let Some(open_loop) = plan.open_loop else { return Ok(()) };
    let per_sec = open_loop.arrivals.per_sec(plan.num_conversations);
    if per_sec > MOST_ARRIVALS_PER_SEC {
        return Err(Error::usage(format!(
            "--repeat would start {} conversations a second, and no machine can start over {}",
            grouped(per_sec as u64),
            grouped(MOST_ARRIVALS_PER_SEC as u64)
        ))
        .hint("lower --arrival-rate or --trace-speed; to send as fast as possible, use -p alone"));
    }
    Ok(())
}

/// Decides where each of this shard's users starts, if there is a `--start-at`.
pub fn enter_users(spec: &RunSpec, plan: &Plan, workload: &mut Workload) {
    let Some(start_at) = &spec.load.start_at else { return };
    let mut rule =
        EntryRule { from: start_at.value.from, to: start_at.value.to, ..EntryRule::default() };
    if spec.load.preset == Some(Preset::AgentX1) {
        rule.counts_whole_pauses = true;
        rule.extra_primed = AGENTX_EXTRA_PRIMED;
    }
    // A preset follows its benchmark, which takes the conversations as they come.
    workload.are_entries_drawn = spec.input.repeat && spec.load.preset.is_none();
    let indexes = if workload.are_entries_drawn {
        plan.draw_first_conversations(&workload.conversations)
    } else {
        (0..plan.initial_conversations()).collect()
    };
    for (user, index) in indexes.into_iter().enumerate() {
        let entry = plan.entry(rule, user, workload.conversation(index));
        workload.entries.insert(index, entry);
    }
    if workload.are_entries_drawn {
        workload.add_ended_conversations();
    }
}

/// The part of the plan that needs no input.
fn timing(spec: &RunSpec) -> Plan {
    Plan {
        duration: spec.load.duration,
        ramp_up: spec.load.ramp_up.unwrap_or_default(),
        seed: spec.input.reading.seed,
        ..Plan::default()
    }
}

/// Whether it is from a trace of sizes, or from any input that says when its conversations began.
pub fn is_recorded_traffic(conversation: &Conversation) -> bool {
    conversation.is_traced() || conversation.start().is_some()
}

/// A trace keeps its own times, unless `-p` alone is given, which sends it as fast as it can go.
pub fn keeps_trace_times(load: &LoadSpec, conversations: &[Conversation]) -> bool {
    let is_sent_flat_out = load.num_clients.is_some() && load.trace_speed.is_none();
    !is_sent_flat_out
        && load.arrival_rate.is_none()
        && load.users.is_none()
        && conversations.iter().all(|conversation| conversation.start().is_some())
}

fn open_loop(load: &LoadSpec, conversations: &[Conversation]) -> Option<OpenLoop> {
    let arrivals = if let Some(per_sec) = load.arrival_rate {
        let burstiness = load.burstiness.as_ref().map_or(1.0, |shape| shape.value);
        Arrivals::Rate { per_sec, burstiness }
    } else if keeps_trace_times(load, conversations) {
        let starts: Vec<Duration> = conversations.iter().filter_map(Conversation::start).collect();
        Arrivals::recorded(&starts, load.trace_speed.unwrap_or(1.0))?
    } else {
        return None;
    };
    Some(OpenLoop {
        arrivals,
        most_in_flight: load.num_clients,
        most_open: load.max_active_conversations,
    })
}

fn think_rule(
    load: &LoadSpec,
    conversations: &[Conversation],
    is_open_loop: bool,
) -> Result<ThinkRule> {
    let mut turns = conversations.iter().flat_map(Conversation::all_turns);
    if load.trace_speed.is_some() && !turns.any(|turn| turn.delay.is_some()) {
        return Err(Error::usage("--trace-speed: the input has no times of its own")
            .hint("use --arrival-rate and --think-time"));
    }
    let is_trace_sent_flat_out = !is_open_loop
        && load.users.is_none()
        && load.trace_speed.is_none()
        && conversations.iter().any(is_recorded_traffic);
    Ok(match load.think_time.as_ref().map(|given| given.value) {
        Some(ThinkTime::Fixed(time)) => ThinkRule::Between(time.as_secs_f64(), time.as_secs_f64()),
        Some(ThinkTime::Uniform(min, max)) => {
            ThinkRule::Between(min.as_secs_f64(), max.as_secs_f64())
        }
        Some(ThinkTime::Exponential(mean)) => ThinkRule::Exponential { mean: mean.as_secs_f64() },
        None if is_trace_sent_flat_out => ThinkRule::None,
        None => ThinkRule::Recorded { speed: load.trace_speed.unwrap_or(1.0) },
    })
}

fn measurable_turns(load: &LoadSpec, workload: &Workload) -> u64 {
    let warmup_turns = if load.warmup_step { workload.first_pass().len() as u64 } else { 0 };
    workload.num_turns() - warmup_turns
}

/// Whether there is an `-n` that the input can meet. Such a count overrules the early stop.
pub fn can_meet_count(plan: &Plan, load: &LoadSpec, workload: &Workload) -> bool {
    plan.max_requests.is_some_and(|requests| requests <= measurable_turns(load, workload))
}

/// The most conversations that the run can open, after which the input need not be read.
pub fn conversations_wanted(spec: &RunSpec) -> usize {
    /// Counting a timetable further than this would delay the start.
    const MOST_COUNTED: usize = 2_000_000;
    let load = &spec.load;
    let mut wanted = usize::MAX;
    if let Some(requests) = load.max_num_requests {
        wanted = requests + load.open_conversations();
    }
    let open_loop = open_loop(load, &[]);
    if open_loop.is_some() && load.duration.is_some() {
        let plan = Plan { num_conversations: MOST_COUNTED, open_loop, ..timing(spec) };
        let arrivals = plan.timetable(&[]).count();
        if arrivals < MOST_COUNTED {
            // With one more than arrives, it is the duration that ends the run.
            wanted = wanted.min(arrivals + 1);
        }
    }
    // Each shard must have enough, however the shares are rounded.
    wanted.saturating_add(load.own_shard().count - 1)
}

pub fn num_workers(load: &LoadSpec, plan: &Plan) -> Result<usize> {
    let most_in_flight = match plan.open_loop {
        Some(open) => open.most_in_flight,
        None => Some(plan.num_clients),
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let wanted = load.workers.unwrap_or(cores.min(MOST_DEFAULT_WORKERS));
    let workers = wanted.min(most_in_flight.unwrap_or(MOST_WORKERS));

    // A worker has a descriptor for each of its clients, and the coordinator three for each worker.
    let clients = most_in_flight.unwrap_or(1);
    let needed = clients.div_ceil(workers).max(3 * workers) as u64 + SPARE_FILES;
    let allowed = raise_open_file_limit();
    if needed > allowed {
        let flag = if plan.has_users { "--users" } else { "-p" };
        return Err(Error::usage(format!(
            "{flag} {clients} on {} needs {needed} open files in a process, and the limit is {allowed}",
            counted(workers, "worker")
        ))
        .hint(format!("raise the limit with `ulimit -n`, change --workers, or lower {flag}")));
    }
    Ok(workers)
}
