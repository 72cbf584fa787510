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

use strum::VariantArray;

use crate::spec::RunSpec;

/// The groups of a run's flags, in the order of the help, whose headings are their names.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantArray)]
pub enum FlagGroup {
    Input,
    Server,
    Load,
    Request,
    Sampling,
    Cache,
    Checks,
    Output,
    Machines,
}

impl FlagGroup {
    pub fn flags(self) -> Vec<Flag> {
        let flags = match self {
            Self::Input => input::flags(),
            Self::Server => server::flags(),
            Self::Load => load::flags(),
            Self::Request => request::flags(),
            Self::Sampling => request::sampling_flags(),
            Self::Cache => cache::flags(),
            Self::Checks => checks::flags(),
            Self::Output => output::flags(),
            Self::Machines => load::machine_flags(),
        };
        flags.into_iter().map(|flag| flag.heading(self.into())).collect()
    }
}

/// Every flag of `convbench run`.
pub fn run_flags() -> Vec<Flag> {
    FlagGroup::VARIANTS.iter().flat_map(|group| group.flags()).collect()
}

/// The arguments that would repeat a run, for its report to show. The spec must be masked.
pub fn arguments_for(spec: &RunSpec) -> Vec<String> {
    let mut options = Options { spec: spec.clone(), ..Options::default() };
    run_flags().iter().flat_map(|flag| flag.arguments(&mut options)).collect()
}
