//! `convbench demo`

use std::path::{Path, PathBuf};

use clap::Parser;

use super::flags::{ResultFlags, RunFlags};
use super::run;
use super::sim::SimFlags;
use crate::base::error::{Exit, Result};
use crate::input::{Filter, Reader};
use crate::report::console;

/// The cache is a little small for the open conversations, so that some turns miss.
const SERVER: &str =
    "sim --port 0 --cache-tokens 18000 --prefill-us-per-token 100 --token-gap-ms 4";
const LOAD: &str = "-i demo -p 8 -k 24 --conversation-sampling random --name demo";

#[derive(clap::Args)]
pub struct DemoFlags {
    /// The run folder [default: convbench-runs/<time>-demo]
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,

    #[command(flatten)]
    results: ResultFlags,
}

pub fn execute(demo: DemoFlags) -> Result<Exit> {
    let simulator = SimFlags::parse_from(SERVER.split(' ')).bind()?;
    let mut flags = RunFlags::parse(LOAD.split(' '));
    flags.server.url = simulator.url()?;
    // The simulator needs no key, so the user's is left where it is.
    flags.server.api_key = Some(String::new());
    flags.output.out_dir = demo.out_dir;
    flags.output.results = demo.results;

    console::note("Replaying a built-in workload against a simulated server.");
    std::thread::spawn(|| simulator.serve());
    // By name alone, whatever files the working directory has.
    let workload =
        Reader::new(None, false, Filter::default(), usize::MAX).read_builtin(Path::new("demo"))?;
    run::execute(flags, Some(workload))
}
