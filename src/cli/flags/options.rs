//! What a command's flags fill in.

use std::path::PathBuf;
use std::time::Duration;

use crate::analysis::cache::forecast::Question;
use crate::determinism::Eviction;
use crate::spec::RunSpec;

/// A run's spec, and the few settings that belong to a command and not to its run.
#[derive(Clone)]
pub struct Options {
    pub spec: RunSpec,
    pub config: Option<PathBuf>,
    pub dry_run: bool,
    pub json: bool,
    pub sweep: SweepOptions,
    pub forecast: Question,
    pub eviction: Option<Eviction>,
    pub fail_on_inconclusive: bool,
}

#[derive(Clone)]
pub struct SweepOptions {
    pub vary: Vec<String>,
    pub cross: Vec<String>,
    pub search: bool,
    pub repeats: usize,
    pub pause: Duration,
}

impl Default for Options {
    fn default() -> Self {
        let mut spec = RunSpec::default();
        spec.display.progress = true;
        let sweep = SweepOptions {
            vary: Vec::new(),
            cross: Vec::new(),
            search: false,
            repeats: 1,
            pause: Duration::ZERO,
        };
        Self {
            spec,
            config: None,
            dry_run: false,
            json: false,
            sweep,
            forecast: Question::default(),
            eviction: None,
            fail_on_inconclusive: false,
        }
    }
}

impl Options {
    /// Whether the command line, the config file or the environment has set the flag.
    pub fn is_given(&self, flag: &str) -> bool {
        self.spec.given_flags.iter().any(|name| name == flag)
    }

    pub fn mark_given(&mut self, flag: &str) {
        self.spec.given_flags.push(flag.to_owned());
    }
}
