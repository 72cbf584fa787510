//! The whole of a run's settings.

use std::time::Duration;

use super::cache::CacheSpec;
use super::input::{InputSpec, Source};
use super::load::LoadSpec;
use super::output::{ChecksSpec, DisplaySpec, OutputSpec};
use super::request::RequestSpec;
use super::server::ServerSpec;
use crate::analysis::Preset;
use crate::records::shard_folder;

/// Real agents pause for hours, and one that does is hardly a user. This is AgentX's limit too.
const USERS_IDLE_CAP_SEC: f64 = 300.0;

/// Everything that defines a run. Start from [`RunSpec::new`], and set the fields that differ.
///
/// A field has the name and the default of its flag in `convbench run --help`, unless its comment
/// names another flag. Errors name a setting by its flag.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunSpec {
    /// What is sent.
    pub input: InputSpec,
    /// Where it is sent.
    pub server: ServerSpec,
    /// When it is sent, and by how many clients.
    pub load: LoadSpec,
    /// What each request asks for.
    pub request: RequestSpec,
    /// The state of the server's cache, and its audit.
    pub cache: CacheSpec,
    /// What the run is judged by.
    pub checks: ChecksSpec,
    /// What is written.
    pub output: OutputSpec,
    /// What is shown on standard error while the run goes. By default nothing is.
    pub display: DisplaySpec,
    /// A flag that was given with its default value is still a choice, which no preset overrules.
    pub(crate) given_flags: Vec<String>,
}

impl RunSpec {
    /// A run of one client that sends this input to the server at this URL.
    pub fn new(url: impl Into<String>, source: Source) -> Self {
        let mut spec = Self::default();
        spec.server.url = url.into();
        spec.input.source = Some(source);
        spec
    }

    /// Fills in what one setting implies for others. Call it once, before the run.
    pub(crate) fn resolve(&mut self) {
        if !self.given_flags.iter().any(|name| name == "url") {
            self.server.take_url_from_replicas();
        }
        if let Some(preset) = self.load.preset {
            self.apply_preset(preset);
        }
        if matches!(self.input.source, Some(Source::Prompt(_))) {
            self.input.repeat = true;
            if self.load.duration.is_none() {
                let clients = self.load.clients();
                self.load.max_num_requests.get_or_insert(clients);
            }
        }
        if self.load.users.is_some() {
            self.input.repeat |=
                self.load.duration.is_some() || self.load.max_num_requests.is_some();
            if self.load.think_time.is_none() && self.load.preset != Some(Preset::MlperfAgentic1) {
                let seconds = USERS_IDLE_CAP_SEC / self.load.trace_speed.unwrap_or(1.0);
                self.load.idle_cap =
                    self.load.idle_cap.or(Duration::try_from_secs_f64(seconds).ok());
            }
        }
        if let (Some(shard), Some(out_dir)) = (self.load.shard, &self.output.out_dir) {
            self.output.move_into(shard_folder(out_dir, shard));
        }
        self.output.warmup_percentages.sort_by(f64::total_cmp);
        self.output.warmup_percentages.dedup();
    }
}
