//! `convbench demo`

use clap::{ArgMatches, Command};

use super::arguments::{read_options, with_flags};
use super::flags::{Flag, output};
use super::run::run_and_print;
use crate::base::error::{Exit, Result};
use crate::model::Tokenizer;
use crate::plan::Sampling;
use crate::report::console;
use crate::sim::{SimConfig, Simulator};
use crate::spec::Source;

fn flags() -> Vec<Flag> {
    let mut flags =
        vec![output::out_dir().help("The run folder [default: convbench-runs/<time>-demo]")];
    flags.extend(output::result_flags());
    flags
}

pub fn command() -> Command {
    let about = "A whole run against a simulator: no server or model needed";
    with_flags(Command::new("demo").about(about), &flags())
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let mut options = read_options(&flags(), matches)?;
    let config = SimConfig {
        // The cache is a little small for the open conversations, so that some turns miss.
        cache_tokens: 18_000,
        prefill_us_per_token: 100.0,
        token_gap_ms: 4.0,
        ..SimConfig::default()
    };
    let simulator = Simulator::bind("127.0.0.1", 0, config, Tokenizer::builtin(), None)?;

    let spec = &mut options.spec;
    spec.input.source = Some(Source::Builtin("demo".into()));
    spec.server.url = simulator.url()?;
    // The simulator needs no key, so the user's is left where it is.
    spec.server.api_key = Some(String::new());
    spec.load.num_clients = Some(8);
    spec.load.max_active_conversations = Some(24);
    spec.load.conversation_sampling = Sampling::Random;
    spec.output.name = Some("demo".into());

    console::note("Replaying a built-in workload against a simulated server.");
    std::thread::spawn(|| simulator.serve());
    run_and_print(options)
}
