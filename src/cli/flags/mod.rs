//! The flags of a run, as one table. Each entry names the field of `RunSpec` that it sets.
//!
//! The command line, config files and sweeps all set a value through its `Flag`, so a setting has
//! one name, one parser and one help text wherever it is given.

pub mod cache;
pub mod checks;
mod flag;
pub mod input;
pub mod load;
mod options;
pub mod output;
mod request;
mod server;
mod spelling;

pub use flag::{Flag, find_flag, no_such_flag};
pub use options::Options;

use crate::spec::RunSpec;

/// Every flag of `convbench run`, in the order of its help.
pub fn run_flags() -> Vec<Flag> {
    let groups = [
        ("Input", input::flags()),
        ("Server", server::flags()),
        ("Load", load::flags()),
        ("Request", request::flags()),
        ("Sampling", request::sampling_flags()),
        ("Cache", cache::flags()),
        ("Checks", checks::flags()),
        ("Output", output::flags()),
        ("Machines", load::machine_flags()),
    ];
    let mut all = Vec::new();
    for (heading, flags) in groups {
        all.extend(flags.into_iter().map(|flag| flag.heading(heading)));
    }
    all
}

/// The arguments that would repeat a run, for its report to show. The spec must be masked.
pub fn arguments_for(spec: &RunSpec) -> Vec<String> {
    let mut options = Options { spec: spec.clone(), ..Options::default() };
    run_flags().iter().flat_map(|flag| flag.arguments(&mut options)).collect()
}
