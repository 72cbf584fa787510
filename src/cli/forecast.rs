//! `convbench forecast`

use std::path::PathBuf;

use clap::{ArgMatches, Args, Command};

use super::arguments::{own_flags, read_options, with_flags};
use super::flags::{Flag, Options, cache, input, load, output};
use super::values;
use crate::analysis::cache::forecast::{Forecast, Question, forecast};
use crate::analysis::offline::{records_as_recorded, records_by_plan};
use crate::base::error::{Error, Exit, Result};
use crate::base::text::{counted, grouped};
use crate::plan::MOST_ROUTED_REPLICAS;
use crate::records::Run;
use crate::report::{console, forecast_text, print_json, refusal_error};
use crate::run::{Offline, with_offline};

/// Each set-up takes a pass over all the requests.
const MOST_COMBINATIONS: usize = 2000;

#[derive(Args)]
struct ForecastFlags {
    /// The folder that a run or its shards wrote
    #[arg(value_name = "RUN_DIR", required_unless_present = "input_file")]
    folder: Option<PathBuf>,

    /// Forecast for this input, in place of a run
    #[arg(short, long, value_name = "FILE", conflicts_with = "folder")]
    input_file: Option<PathBuf>,

    /// With -i, a folder, tokenizer.json or Hugging Face id; a trace needs none
    #[arg(short, long, alias = "tokenizer", conflicts_with = "folder")]
    model: Option<String>,

    /// Print the result as JSON in place of the table
    #[arg(long)]
    json: bool,
}

fn setup_flags() -> Vec<Flag> {
    let lists = [
        Flag::list("cache-tokens", "TOKENS", values::tokens, |o| {
            &mut o.forecast.choices.cache_tokens
        })
        .help("Sizes of each replica's cache, such as 400k,3M"),
        Flag::list("offload-tokens", "TOKENS", values::tokens, |o| {
            &mut o.forecast.choices.offload_tokens
        })
        .help("Sizes of each replica's second tier; 0 for none"),
        Flag::list("replicas", "N", values::count, |o| &mut o.forecast.choices.replicas)
            .help("Numbers of replicas"),
        Flag::choices("route", "ROUTE", |o| &mut o.forecast.choices.routes)
            .help("Ways to spread requests over them [default: all]"),
        Flag::list("ttl", "TIME", values::positive_time, |o| &mut o.forecast.choices.ttls)
            .help("Times after which an unused prefix expires, such as 5m,1h"),
    ];
    let mut flags = Vec::from_iter(lists.map(Flag::comma_separated));
    flags.extend([
        Flag::optional_choice("offload-kind", "KIND", |o| &mut o.forecast.offload_kind)
            .help("What the second tier is [default: lmcache for vLLM, or else lru]"),
        cache::block_size(),
        output::warmup_percentages()
            .help("Let this share of the earliest requests only fill the cache"),
    ]);
    flags
}

fn input_flags() -> Vec<Flag> {
    let mut flags = vec![
        load::num_clients()
            .help("Order the requests as this many clients would [default: as recorded]"),
        load::max_active_conversations()
            .help("And this many conversations open at once [default: --num-clients]"),
        load::conversation_sampling(),
    ];
    flags.extend(input::reading_flags());
    let only_with_input =
        |flag: Flag| flag.heading("With -i").with(|arg| arg.conflicts_with("folder"));
    flags.into_iter().map(only_with_input).collect()
}

fn shared_flags() -> Vec<Flag> {
    setup_flags().into_iter().chain(input_flags()).collect()
}

pub fn command() -> Command {
    let command = ForecastFlags::augment_args(Command::new("forecast"));
    with_flags(command, &shared_flags()).about("Give the hit rate of other caches and routers")
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let own: ForecastFlags = own_flags(matches);
    let Options { spec, forecast: mut question, .. } = read_options(&shared_flags(), matches)?;
    question.warmup_percent = spec.output.warmup_percentages.iter().copied().fold(0.0, f64::max);
    question.is_offline = own.input_file.is_some();
    check(&question)?;

    let (forecast, order) = if let Some(input) = &own.input_file {
        let has_clients = spec.load.num_clients.or(spec.load.max_active_conversations).is_some();
        let work = |offline: &Offline| of_input(offline, &question, has_clients);
        let (forecast, order) = with_offline(input, own.model.as_deref(), &spec, work)?;
        (forecast, Some(order))
    } else {
        let mut run = Run::read_whole(own.folder.as_slice(), false)?;
        let block_size = &mut run.info.settings.cache_block_size;
        *block_size = spec.cache.audit.cache_block_size.or(*block_size);
        (forecast(&run, &question).map_err(refusal_error)?, None)
    };
    if own.json {
        print_json(&forecast)?;
    } else {
        console::result(&forecast_text(&forecast, order.as_deref()))?;
    }
    Ok(Exit::Success)
}

fn check(question: &Question) -> Result<()> {
    if question.choices.replicas.iter().any(|&count| count > MOST_ROUTED_REPLICAS) {
        return Err(Error::usage(format!("--replicas may be {MOST_ROUTED_REPLICAS} at most")));
    }
    let choices = &question.choices;
    if question.is_offline && choices.cache_tokens.is_empty() && !choices.offload_tokens.is_empty()
    {
        return Err(Error::usage("with -i, --offload-tokens needs --cache-tokens")
            .hint("without a run, the first tier has no known size"));
    }
    if question.choices.count() > MOST_COMBINATIONS {
        let most = grouped(MOST_COMBINATIONS as u64);
        return Err(
            Error::usage(format!("the lists make over {most} combinations")).hint("shorten them")
        );
    }
    Ok(())
}

/// Also gives a sentence on the order of the requests.
fn of_input(
    offline: &Offline,
    question: &Question,
    has_clients: bool,
) -> Result<(Forecast, String)> {
    if offline.has_own_text() && !offline.has_tokenizer {
        return Err(Error::usage("a forecast is in tokens, and this input is text").hint("pass -m"));
    }
    let conversations = &offline.dataset.conversations;
    let recorded = if has_clients { None } else { records_as_recorded(conversations) };
    let (records, order) = match recorded {
        Some(records) => (records, "The requests are at their recorded times.".to_owned()),
        None if !question.choices.ttls.is_empty() => {
            return Err(Error::usage("--ttl needs the times of the requests")
                .hint("give a run's folder, or an input that has times and no -p or -k"));
        }
        None => {
            let plan = offline.plan();
            let open = counted(plan.num_open, "conversation");
            let order = format!("That is with {open} open at once, which -k sets.");
            (records_by_plan(conversations, &plan), order)
        }
    };
    Ok((forecast(&offline.run_of(records), question).map_err(refusal_error)?, order))
}
