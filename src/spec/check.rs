//! What can be found wrong with a spec without its input, its model or its server.

use std::time::Duration;

use super::input::ReadingSpec;
use super::limits::{self, Limits};
use super::load::{StartAt, ThinkTime};
use super::run_spec::RunSpec;
use crate::analysis::{GivenFlags, Slo};
use crate::base::error::{Error, Result};
use crate::base::shard::Shard;
use crate::dialect::Api;
use crate::plan::{MOST_ROUTED_REPLICAS, Route};
use crate::workload::{AnswerLength, History, IsolationScope};

impl RunSpec {
    pub(crate) fn check(&self) -> Result<()> {
        self.check_ranges()?;
        self.check_prerequisites()?;
        self.input.reading.check()?;
        self.check_users()?;
        self.check_load()?;
        self.check_shard()?;
        self.check_replicas()?;
        self.check_slos()?;
        self.check_request()
    }

    fn check_ranges(&self) -> Result<()> {
        let Self { input, server, load, request, cache, checks, output, .. } = self;
        let sampling = &request.sampling;
        let fixed = |length| match length {
            AnswerLength::Fixed(tokens) => Some(tokens as usize),
            _ => None,
        };
        let counts = [
            ("--max-turns", input.reading.max_turns),
            ("--max-prompt-length", input.reading.max_prompt_length),
            ("--image-patch-size", Some(input.image_patch_size)),
            ("--context-length", server.context_length.map(|tokens| tokens as usize)),
            ("--num-clients", load.num_clients),
            ("--max-active-conversations", load.max_active_conversations),
            ("--users", load.users),
            ("--max-num-requests", load.max_num_requests),
            ("--warmup-max-tokens", load.warmup_max_tokens.map(|tokens| tokens as usize)),
            ("--gpus", checks.gpus),
            ("--workers", load.workers),
            ("--limit-min-tokens", fixed(request.min_tokens)),
            ("--limit-max-tokens", fixed(request.max_tokens)),
            ("--n-choices", sampling.n_choices),
            ("--log-every", self.display.log_every),
        ];
        for (flag, count) in counts {
            check_each(flag, count.map(|count| count as f64), limits::COUNT)?;
        }

        let times = [
            ("--ready-timeout", server.ready_timeout, limits::SECONDS),
            ("--connect-timeout", Some(server.connect_timeout), limits::POSITIVE_SECONDS),
            ("--read-timeout", server.read_timeout, limits::POSITIVE_SECONDS),
            ("--request-timeout-sec", Some(server.request_timeout), limits::POSITIVE_SECONDS),
            ("--duration", load.duration, limits::POSITIVE_SECONDS),
            ("--ramp-up", load.ramp_up, limits::SECONDS),
            ("--idle-cap", load.idle_cap, limits::SECONDS),
            ("--shard-timeout", load.shard_timeout, limits::POSITIVE_SECONDS),
        ];
        for (flag, time, limits) in times {
            check_each(flag, time.as_ref().map(Duration::as_secs_f64), limits)?;
        }

        let numbers = [
            ("--max-error-rate", server.max_error_rate, limits::SHARE),
            ("--arrival-rate", load.arrival_rate, limits::ABOVE_ZERO),
            ("--burstiness", load.burstiness.as_ref().map(|shape| shape.value), limits::BURSTINESS),
            ("--trace-speed", load.trace_speed, limits::ABOVE_ZERO),
            ("--trace-scale", input.reading.trace_scale, limits::ABOVE_ZERO),
            ("--request-rate", Some(load.request_rate), limits::NOT_NEGATIVE),
            ("--gpu-hour-cost", checks.gpu_hour_cost, limits::NOT_NEGATIVE),
            ("--temperature", sampling.temperature, limits::NOT_NEGATIVE),
            ("--top-p", sampling.top_p, limits::SHARE),
            ("--frequency-penalty", sampling.frequency_penalty, limits::FINITE),
            ("--presence-penalty", sampling.presence_penalty, limits::FINITE),
            ("--repetition-penalty", sampling.repetition_penalty, limits::NOT_NEGATIVE),
            ("--cache-block-size", cache.audit.cache_block_size.map(f64::from), limits::BLOCK_SIZE),
        ];
        for (flag, number, limits) in numbers {
            check_each(flag, number, limits)?;
        }

        let sizes = cache.audit.cache_sizes.iter().map(|&size| size as f64);
        check_each("--cache-sizes", sizes, limits::TOKENS)?;
        check_each("--percentiles", output.percentiles.clone(), limits::PERCENTILE)?;
        let percentages = output.warmup_percentages.clone();
        if percentages.is_empty() {
            return Err(limits::WARMUP_PERCENT.refusal().at("--warmup-percentages"));
        }
        check_each("--warmup-percentages", percentages, limits::WARMUP_PERCENT)?;
        if let Some(ThinkTime::Uniform(min, max)) = load.think_time.as_ref().map(|time| time.value)
            && min > max
        {
            return Err(Error::usage("--think-time: the range ends before it starts"));
        }
        if let Some(StartAt { from, to }) = load.start_at.as_ref().map(|range| range.value) {
            check_each("--start-at", [from, to, to - from], limits::SHARE)?;
        }
        if let Some(name) = &cache.replica_header
            && http::HeaderName::try_from(name).is_err()
        {
            return Err(Error::usage(
                "--replica-header: expected a header's name, such as X-Replica",
            ));
        }
        Ok(())
    }

    fn check_prerequisites(&self) -> Result<()> {
        let load = &self.load;
        let missing = if load.burstiness.is_some() && load.arrival_rate.is_none() {
            "--burstiness needs --arrival-rate"
        } else if load.start_at.is_some() && load.users.is_none() {
            "--start-at needs --users"
        } else if load.warmup_max_tokens.is_some() && !load.warmup_step {
            "--warmup-max-tokens needs --warmup-step"
        } else if self.cache.reset_after_warmup && !load.warmup_step {
            "--reset-after-warmup needs --warmup-step"
        } else if self.server.route.is_some() && self.server.replica_urls.is_empty() {
            "--route needs --replica-url, once for each server"
        } else if load.shard_timeout.is_some() && load.shard.is_none() {
            "--shard-timeout needs --shard"
        } else {
            return Ok(());
        };
        Err(Error::usage(missing))
    }

    fn check_users(&self) -> Result<()> {
        let load = &self.load;
        if load.users.is_none() {
            return Ok(());
        }
        let (problem, hint) = if load.num_clients.or(load.max_active_conversations).is_some() {
            ("--users takes the place of -p and -k, also in a --preset", "give --users alone")
        } else if load.arrival_rate.is_some() {
            (
                "--users is a fixed population, and --arrival-rate brings new ones",
                "give one of them",
            )
        } else if load.request_rate > 0.0 {
            ("--request-rate pauses clients, and not users", "use --think-time")
        } else if load.start_at.is_some() && load.warmup_step {
            ("--start-at has a warm-up of its own", "leave out --warmup-step")
        } else {
            return Ok(());
        };
        Err(Error::usage(problem).hint(hint))
    }

    fn check_load(&self) -> Result<()> {
        let load = &self.load;
        if load.clients() > load.open_conversations() {
            return Err(Error::usage(format!(
                "-k (--max-active-conversations) is {}, below -p (--num-clients) {}",
                load.open_conversations(),
                load.clients()
            ))
            .hint("every client needs an open conversation: raise -k or lower -p"));
        }
        if load.duration.is_some() && load.ramp_up > load.duration {
            return Err(Error::usage(
                "--ramp-up is longer than --duration, so the run would never reach its load",
            )
            .hint("shorten the ramp, which is part of the duration"));
        }
        if self.input.repeat && load.max_num_requests.is_none() && load.duration.is_none() {
            return Err(Error::usage("--repeat would never end")
                .hint("add -n (--max-num-requests) or --duration"));
        }
        Ok(())
    }

    fn check_replicas(&self) -> Result<()> {
        let server = &self.server;
        let route = server.route.unwrap_or_default();
        let num_replicas = server.replica_urls.len();
        if num_replicas > MOST_ROUTED_REPLICAS {
            let problem = format!("--replica-url may name {MOST_ROUTED_REPLICAS} servers at most");
            return Err(Error::usage(problem));
        }
        let (problem, hint) = if num_replicas > 0 && self.cache.replica_header.is_some() {
            (
                "--replica-header is for another router, and with --replica-url convbench routes",
                "give one of them",
            )
        } else if self.request.chain_responses && route != Route::Sticky {
            (
                "--chain-responses needs --route sticky",
                "only one replica knows the previous response",
            )
        } else if route == Route::LeastLoaded && self.load.own_shard().count > 1 {
            (
                "--route least_loaded does not go with --shard",
                "a shard cannot see the others' requests: choose another route",
            )
        } else {
            return Ok(());
        };
        Err(Error::usage(problem).hint(hint))
    }

    fn check_shard(&self) -> Result<()> {
        let Some(shard) = self.load.shard else { return Ok(()) };
        limits::check_shard(shard).map_err(|error| error.at("--shard"))?;
        if self.server.launch.is_some() && shard.count > 1 {
            return Err(Error::usage("--launch would start a server for each shard")
                .hint("start the server before the shards, which wait for it"));
        }
        let totals = [
            ("-p (--num-clients)", self.load.num_clients),
            ("-k (--max-active-conversations)", self.load.max_active_conversations),
            ("--users", self.load.users),
            ("-n (--max-num-requests)", self.load.max_num_requests),
        ];
        for (name, total) in totals {
            if let Some(total) = total {
                check_enough_for_shards(name, total, shard)?;
            }
        }
        Ok(())
    }

    fn check_slos(&self) -> Result<()> {
        let checks = &self.checks;
        let slos = checks.slo_texts();
        let given = GivenFlags {
            goodput: checks.goodput.is_some(),
            token_weights: checks.token_weights.is_some(),
            gpus: checks.gpus.is_some(),
            gpu_hour_cost: checks.gpu_hour_cost.is_some(),
        };
        Slo::check_measurable(&slos, given)?;
        Ok(())
    }

    fn check_request(&self) -> Result<()> {
        if let (AnswerLength::Fixed(min), AnswerLength::Fixed(max)) =
            (self.request.min_tokens, self.request.max_tokens)
            && min > max
        {
            let problem = format!("--limit-min-tokens {min} is above --limit-max-tokens {max}");
            return Err(Error::usage(problem));
        }
        if !self.request.chat_template && !self.server.chosen_api().renders_prompt() {
            return Err(Error::usage("--no-chat-template needs --api completions")
                .hint("with the other APIs, the server applies the template"));
        }
        if self.request.chain_responses && self.server.chosen_api() != Api::Responses {
            return Err(Error::usage("--chain-responses needs --api responses"));
        }
        if self.request.chain_responses && self.request.history == History::Dataset {
            return Err(Error::usage("--chain-responses does not go with --history dataset")
                .hint("a chain holds the server's own answers"));
        }
        let isolation = self.cache.cache_isolation.unwrap_or_default();
        if isolation != IsolationScope::None && self.checks.verify_output {
            return Err(Error::usage(
                "--cache-isolation changes the prompts, so --verify-output would find other answers",
            )
            .hint("use --reset-cache, or --cache-isolation none"));
        }
        Ok(())
    }
}

impl ReadingSpec {
    pub(crate) fn check(&self) -> Result<()> {
        if self.format.is_some() && self.prompt_template.is_some() {
            return Err(Error::usage("--prompt-template takes the place of --format")
                .hint("give one of them"));
        }
        if let (Some(min), Some(max)) = (self.min_prompt_length, self.max_prompt_length)
            && min > max
        {
            let problem = format!("--min-prompt-length {min} is above --max-prompt-length {max}");
            return Err(Error::usage(problem));
        }
        Ok(())
    }
}

/// Each shard needs at least one of whatever `name` counts.
pub fn check_enough_for_shards(name: &str, total: usize, shard: Shard) -> Result<()> {
    if total < shard.count {
        return Err(Error::usage(format!("{name} is {total}, too few for {} shards", shard.count))
            .hint("it is the total over all shards: raise it, or use fewer shards"));
    }
    Ok(())
}

fn check_each(flag: &str, numbers: impl IntoIterator<Item = f64>, limits: Limits) -> Result<()> {
    for number in numbers {
        limits.check(number).map_err(|error| error.at(flag))?;
    }
    Ok(())
}
