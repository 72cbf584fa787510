//! What all the clients of one worker use.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;

use super::availability::Availability;
use super::limiter::Limiter;
use super::protocol::{Batch, WorkerSetup};
use super::shared::SharedState;
use crate::base::clock::Time;
use crate::base::error::Result;
use crate::dialect::{Codec, OwnDialect, RequestOptions};
use crate::plan::Stage;
use crate::transport::{HttpClient, Secrets, Target};
use crate::workload::Synthesizer;

pub struct Worker {
    /// The worker runs clients `index`, `index + num_workers`, and so on.
    pub index: usize,
    pub num_workers: usize,
    pub shared: SharedState,
    pub codec: Rc<Codec>,
    pub synthesizer: Option<Synthesizer>,
    pub pass_marks: usize,
    target: Rc<Target>,
    /// The one that was used last is taken first, so that no more stay in use than are needed.
    idle_connections: RefCell<Vec<HttpClient>>,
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
        let codec = Codec::new(RequestOptions { own_dialect, ..setup.options })?;
        let secrets = Secrets::of(&setup.http);
        let target = Target::new(setup.http, &codec)?;
        Ok(Self {
            index: setup.index,
            num_workers: setup.num_workers,
            shared,
            secrets,
            availability: Availability::new(target.signs_of_life.clone(), setup.was_probed),
            target: target.into(),
            codec: codec.into(),
            synthesizer: setup.synthesizer,
            pass_marks: setup.pass_marks,
            idle_connections: RefCell::default(),
            open_limiter: Limiter::default(),
            in_flight_limiter: Limiter::default(),
            outbox: RefCell::default(),
            stage: watch::Sender::new(Stage::Open),
            skipped: watch::Sender::default(),
            next_dues: RefCell::default(),
        })
    }

    pub fn take_connection(&self) -> HttpClient {
        let idle = self.idle_connections.borrow_mut().pop();
        idle.unwrap_or_else(|| HttpClient::new(self.target.clone(), self.codec.clone()))
    }

    pub fn return_connection(&self, connection: HttpClient) {
        self.idle_connections.borrow_mut().push(connection);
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
