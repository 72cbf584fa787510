//! What all the clients of one worker use.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;

use super::availability::Availability;
use super::limiter::Limiter;
use super::protocol::{Batch, WorkerSetup};
use super::servers::Servers;
use super::shared::SharedState;
use crate::base::clock::Time;
use crate::base::error::Result;
use crate::dialect::{Codec, OwnDialect, RequestOptions};
use crate::plan::Stage;
use crate::transport::Secrets;
use crate::workload::Synthesizer;

pub struct Worker {
    /// The worker runs clients `index`, `index + num_workers`, and so on.
    pub index: usize,
    pub num_workers: usize,
    pub shared: SharedState,
    pub codec: Rc<Codec>,
    pub synthesizer: Option<Synthesizer>,
    pub pass_marks: usize,
    pub servers: Servers,
    pub open_limiter: Limiter,
    pub in_flight_limiter: Limiter,
    pub availability: Availability,
    pub secrets: Secrets,
    pub outbox: RefCell<Batch>,
    /// This is the shared stage, in a form that can wake a waiting client.
    pub stage: watch::Sender<Stage>,
    /// This is the shared time that has been skipped, in the same form.
    pub skipped: watch::Sender<Duration>,
    /// Each client has its next due time as an `IdleWatch` wants it, if the plan has one.
    pub next_dues: RefCell<HashMap<usize, Time>>,
}

impl Worker {
    pub fn new(
        setup: WorkerSetup,
        shared: SharedState,
        own_dialect: Option<OwnDialect>,
    ) -> Result<Self> {
        let codec = Rc::new(Codec::new(RequestOptions { own_dialect, ..setup.options })?);
        let secrets = Secrets::of(&setup.http);
        let servers = Servers::new(&setup.http, setup.route, codec.clone())?;
        Ok(Self {
            index: setup.index,
            num_workers: setup.num_workers,
            shared,
            secrets,
            availability: Availability::new(servers.signs_of_life.clone(), setup.was_probed),
            servers,
            codec,
            synthesizer: setup.synthesizer,
            pass_marks: setup.pass_marks,
            open_limiter: Limiter::default(),
            in_flight_limiter: Limiter::default(),
            outbox: RefCell::default(),
            stage: watch::Sender::new(Stage::Open),
            skipped: watch::Sender::default(),
            next_dues: RefCell::default(),
        })
    }

    /// Returns false if the run gets to the stage `give_up_at` first.
    pub async fn wait_until(&self, due: Time, give_up_at: Stage) -> bool {
        tokio::select! {
            biased;
            _ = due.sleep_until() => self.shared.counters().stage() < give_up_at,
            _ = self.reached(give_up_at) => false,
        }
    }

    /// Returns all that has been skipped, once that is more than `known`.
    pub async fn skipped_beyond(&self, known: Duration) -> Duration {
        let _ = self.skipped.subscribe().wait_for(|skipped| *skipped > known).await;
        *self.skipped.borrow()
    }

    pub async fn reached(&self, stage: Stage) {
        let _ = self.stage.subscribe().wait_for(|now| *now >= stage).await;
    }
}
