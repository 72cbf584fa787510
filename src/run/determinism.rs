//! Preparing a server and prompts as for a run, in order to compare cold answers with warm ones.

use std::path::PathBuf;

use super::prepare::{self, Prepared};
use super::session::Session;
use crate::base::error::Result;
use crate::determinism::{self, DeterminismResult, Eviction, Subject};
use crate::model::Vocabulary;
use crate::records::RunFolder;
use crate::report::WorkBar;
use crate::server::{PageClient, Reset};
use crate::spec::RunSpec;
use crate::workload::History;

pub const DEFAULT_PROMPTS: usize = 32;

pub struct FinishedCheck {
    pub finding: DeterminismResult,
    pub is_simulated: bool,
    /// The finding belongs in this folder, which has been made for it.
    pub folder: PathBuf,
}

pub fn check_determinism(
    given: RunSpec,
    eviction: Option<Eviction>,
    session: &Session,
) -> Result<FinishedCheck> {
    let num_prompts = given.load.max_num_requests.unwrap_or(DEFAULT_PROMPTS);
    let spec = spec_for_check(given, num_prompts);
    RunFolder::check(spec.output.out_dir.as_deref())?;

    let Prepared { job, info, model, folder, .. } = prepare::prepare(&spec, None, session)?;
    let mut subject = Subject {
        admin: prepare::admin_client(&spec, &job.http, job.codec.options()),
        reset: Reset::new(PageClient::new(&job.http, &job.codec)?, &info.server),
        server: &info.server,
        scraper: &job.scraper,
        vocabulary: Vocabulary::new_or_builtin(model.tokenizer())?,
        lengths: prepare::length_rule(&spec).typical(),
    };
    let prompts = determinism::prompts(&job.workload, &job.codec, num_prompts);
    let mut bar = WorkBar::new("comparing answers", !spec.display.progress);
    let on_progress = |done, total| bar.show(done, total);
    match determinism::study(&mut subject, &prompts, eviction, &job.secrets, on_progress) {
        Ok(finding) => Ok(FinishedCheck { finding, is_simulated: info.server.simulated, folder }),
        Err(error) => {
            // The folder is empty, unless it holds a launched server's log, and then it stays.
            let _ = std::fs::remove_dir(&folder);
            Err(error)
        }
    }
}

/// Of the spec's load, only the number of requests counts, as they are sent one at a time.
fn spec_for_check(given: RunSpec, num_prompts: usize) -> RunSpec {
    let mut spec = RunSpec {
        input: given.input,
        server: given.server,
        request: given.request,
        output: given.output,
        display: given.display,
        ..RunSpec::default()
    };
    spec.load.max_num_requests = Some(num_prompts);
    // A prompt must be the same each time that it is sent, so it holds none of the server's answers.
    spec.request.history = History::Dataset;
    spec.request.chain_responses = false;
    spec
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialect::Api;

    #[test]
    fn the_settings_of_a_chained_run_are_accepted() {
        let mut given = RunSpec::default();
        given.server.api = Some(Api::Responses);
        given.request.chain_responses = true;
        given.check().unwrap();
        spec_for_check(given, DEFAULT_PROMPTS).check().unwrap();
    }
}
