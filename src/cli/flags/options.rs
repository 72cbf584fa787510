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
    /// These are the names of the flags that have been given, in any of the ways.
    pub given: Vec<String>,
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
            given: Vec::new(),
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
    pub fn is_given(&self, flag: &str) -> bool {
        self.given.iter().any(|name| name == flag)
    }
}
