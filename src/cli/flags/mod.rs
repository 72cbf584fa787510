//! The flags of a run. They serialise as the run's settings, so a secret must be skipped here.

mod cache;
mod checks;
mod input;
mod load;
mod output;
mod request;
mod server;

use clap::Args;
use serde::Serialize;

pub use cache::{AuditFlags, CacheFlags};
pub use checks::CheckFlags;
use input::InputFlags;
pub use load::LoadFlags;
use load::MachineFlags;
use output::OutputFlags;
pub use output::ResultFlags;
use request::RequestFlags;
pub use request::SamplingFlags;
pub use server::ServerFlags;

use crate::dialect::OwnDialect;
use crate::records::shard_folder;

#[derive(Args, Serialize)]
pub struct RunFlags {
    #[command(flatten)]
    #[serde(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub server: ServerFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub load: LoadFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub request: RequestFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub cache: CacheFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub checks: CheckFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    #[serde(skip)]
    pub machines: MachineFlags,
    /// A program's own, in place of --api.
    #[arg(skip)]
    #[serde(skip)]
    pub own_dialect: Option<OwnDialect>,
}

impl RunFlags {
    /// What one flag implies for others.
    pub fn fill_in(&mut self) {
        let load = &mut self.load;
        self.input.repeat |= self.input.prompt.is_some();
        if self.input.prompt.is_some() && load.duration.is_none() {
            load.max_num_requests.get_or_insert(load.num_clients.unwrap_or(1));
        }
        if let Some((shard, out_dir)) = self.machines.shard.zip(self.output.out_dir.as_deref()) {
            self.output.move_into(shard_folder(out_dir, shard));
        }
    }

    /// For arguments that this program wrote itself.
    pub fn parse<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Self {
        let matches = Self::augment_args(clap::Command::new("").no_binary_name(true))
            .get_matches_from(arguments);
        clap::FromArgMatches::from_arg_matches(&matches)
            .expect("they were matched against these flags")
    }
}
