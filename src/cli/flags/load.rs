//! When requests are sent, and from where.

use super::flag::Flag;
use crate::cli::values;

pub(super) fn flags() -> Vec<Flag> {
    vec![
        num_clients(),
        max_active_conversations(),
        Flag::optional("users", "N", values::count, |o| &mut o.spec.load.users).help(
            "N people or agents, in place of -p and -k. Each plays one conversation after another, \
             with its waits and sub-agents. The figures are of the steady part of the run",
        ),
        Flag::optional("start-at", "RANGE", values::start_at, |o| &mut o.spec.load.start_at).help(
            "Start each user's first conversation this far in, such as 25%..75%, after unmeasured \
             requests that fill the cache",
        ),
        Flag::optional_choice("preset", "NAME", |o| &mut o.spec.load.preset)
            .help("A published benchmark's load and rules. The summary says whether the run kept them"),
        Flag::optional("max-num-requests", "N", values::count, |o| &mut o.spec.load.max_num_requests)
            .short('n')
            .help("Send exactly N measured requests, if the input holds them [default: all]"),
        Flag::optional("duration", "TIME", values::positive_time, |o| &mut o.spec.load.duration)
            .help("Start no request after this long, such as 90s"),
        Flag::optional("arrival-rate", "RATE", values::above_zero, |o| &mut o.spec.load.arrival_rate)
            .help("An open loop: start this many conversations a second, however slow the server is"),
        Flag::optional("burstiness", "X", values::burstiness, |o| &mut o.spec.load.burstiness).help(
            "The gaps between arrivals: 1 is Poisson, less is bursty, and inf is even [default: 1]",
        ),
        Flag::optional("think-time", "TIME", values::think_time, |o| &mut o.spec.load.think_time).help(
            "From an answer to its conversation's next turn: 2s, exp:2s or 1s..5s [default: the \
             input's own, or none]",
        ),
        Flag::optional("ramp-up", "TIME", values::time, |o| &mut o.spec.load.ramp_up)
            .help("Raise the rate, or the number of clients, from nothing over this long"),
        Flag::optional("trace-speed", "X", values::above_zero, |o| &mut o.spec.load.trace_speed)
            .help("Play the times of a trace or agent log this many times as fast [default: 1]"),
        Flag::optional("idle-cap", "TIME", values::time, |o| &mut o.spec.load.idle_cap).help(
            "The longest that a conversation and its sub-agents may all be idle [default: 5m for the \
             recorded waits of --users, or else no limit]",
        ),
        conversation_sampling(),
        Flag::value("request-rate", "RATE", values::not_negative, |o| &mut o.spec.load.request_rate)
            .help(
                "After each answer a client pauses for a random time, 1/RATE seconds on average; 0 \
                 is no pause",
            ),
        Flag::switch("warmup-step", |o| &mut o.spec.load.warmup_step)
            .help("First send every conversation's first request, unmeasured"),
        Flag::optional("warmup-max-tokens", "N", values::token_count, |o| {
            &mut o.spec.load.warmup_max_tokens
        })
        .help("Cap the answers of the warm-up step"),
        Flag::switch_off("no-early-stop", |o| &mut o.spec.load.early_stop).help(
            "Send every turn; by default the run ends when a finished conversation can't be replaced",
        ),
        Flag::optional("workers", "N", values::count, |o| &mut o.spec.load.workers)
            .help("Processes that share the clients [default: the cores, at most 16]"),
    ]
}

pub fn num_clients() -> Flag {
    Flag::optional("num-clients", "N", values::count, |o| &mut o.spec.load.num_clients)
        .short('p')
        .help("Clients, each with one request in flight; in an open loop, a limit on those [default: 1]")
}

pub fn max_active_conversations() -> Flag {
    Flag::optional("max-active-conversations", "N", values::count, |o| {
        &mut o.spec.load.max_active_conversations
    })
    .short('k')
    .help("Conversations open at once, over all clients [default: --num-clients]")
}

pub fn conversation_sampling() -> Flag {
    Flag::choice("conversation-sampling", "ORDER", |o| &mut o.spec.load.conversation_sampling)
        .help("Which of its open conversations a client serves next")
}

pub(super) fn machine_flags() -> Vec<Flag> {
    vec![
        Flag::optional("shard", "I/N|auto", values::shard, |o| &mut o.spec.load.shard)
            .not_in_reports()
            .help(
                "Send this machine's share of the run: I/N with I from 0, auto under srun, or auto/N \
                 in a Kubernetes Indexed Job. All shards name one shared --out-dir, and -p, -k, -n, \
                 --users and rates are totals",
            ),
        Flag::optional("shard-timeout", "TIME", values::positive_time, |o| {
            &mut o.spec.load.shard_timeout
        })
        .not_in_reports()
        .help(
            "How long to wait for a shard that has not joined, or has fallen silent [default: \
             --ready-timeout, or 1m]",
        ),
    ]
}
