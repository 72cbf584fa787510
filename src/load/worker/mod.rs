//! A worker: many clients on one thread, which do nothing but send, stamp and decode.

mod attempt;
mod client;
mod protocol;
mod queue;
mod shared;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::task::LocalSet;

pub use attempt::Attempt;
pub use protocol::{Batch, Report, Setup, StartPhase, read_frame};
pub use shared::SharedState;

use queue::Queue;

use crate::base::clock::Time;
use crate::base::error::Error;
use crate::dialect::{Codec, OwnDialect, RequestOptions};
use crate::plan::Stage;
use crate::transport::{HttpClient, Secrets, Target, keep_stamps_on};
use crate::workload::Synthesizer;

/// How often the loop's lag is sampled and the shared stage is looked at.
const TICK: Duration = Duration::from_millis(10);
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// What all clients of a worker use.
struct Worker {
    /// It runs clients `index`, `index + num_workers`, and so on.
    index: usize,
    num_workers: usize,
    board: SharedState,
    codec: Rc<Codec>,
    synthesizer: Option<Synthesizer>,
    target: Rc<Target>,
    /// The latest last, so that no more connections stay in use than are needed.
    idle_links: RefCell<Vec<HttpClient>>,
    open: Queue,
    in_flight: Queue,
    secrets: Secrets,
    outbox: RefCell<Batch>,
    /// The board's stage, in a form that a waiting client can be woken by.
    stage: watch::Sender<Stage>,
}

impl Worker {
    fn idle_link(&self) -> HttpClient {
        self.idle_links
            .borrow_mut()
            .pop()
            .unwrap_or_else(|| HttpClient::new(self.target.clone(), self.codec.clone()))
    }

    /// Returns false if the run gets to `give_up_at` first.
    async fn wait_until(&self, due: Time, give_up_at: Stage) -> bool {
        tokio::select! {
            biased;
            _ = due.sleep_until() => self.board.counters().stage() < give_up_at,
            _ = self.reached(give_up_at) => false,
        }
    }

    async fn reached(&self, stage: Stage) {
        let _ = self.stage.subscribe().wait_for(|now| *now >= stage).await;
    }
}

/// Carries out the coordinator's orders until it hangs up.
pub fn serve(
    socket: std::os::unix::net::UnixStream,
    board: SharedState,
    own_dialect: Option<OwnDialect>,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let _stamps = keep_stamps_on();
        socket.set_nonblocking(true)?;
        let mut socket = UnixStream::from_std(socket)?;
        let Some(setup) = protocol::receive(&mut socket).await? else { return Ok(()) };
        let setup = Setup::decode(&setup)?;
        let unusable = |error: Error| io::Error::other(error.message);
        let codec =
            Codec::new(RequestOptions { own_dialect, ..setup.options }).map_err(unusable)?;
        let worker = Rc::new(Worker {
            board,
            secrets: Secrets::of(&setup.access),
            target: Target::new(setup.access, &codec).map_err(unusable)?.into(),
            codec: codec.into(),
            index: setup.index,
            num_workers: setup.num_workers,
            idle_links: RefCell::default(),
            open: Queue::default(),
            in_flight: Queue::default(),
            synthesizer: setup.synthesizer,
            outbox: RefCell::default(),
            stage: watch::Sender::new(Stage::Open),
        });
        socket.write_all(&Report::Idle.encode()).await?;
        while let Some(frame) = protocol::receive(&mut socket).await? {
            let orders = Rc::new(StartPhase::decode(&frame)?);
            run_phase(&worker, &orders, &mut socket).await?;
        }
        Ok(())
    })
}

async fn run_phase(
    worker: &Rc<Worker>,
    orders: &Rc<StartPhase>,

    socket: &mut UnixStream,
) -> io::Result<()> {
    worker.stage.send_replace(Stage::Open);
    let mut clients = tokio::task::spawn_local(client::run_all(worker.clone(), orders.clone()));
    let watcher = tokio::task::spawn_local(watch_loop(worker.clone(), orders.clone()));
    let mut is_done = false;
    while !is_done {
        if let Ok(ended) = tokio::time::timeout(REPORT_INTERVAL, &mut clients).await {
            ended??;
            is_done = true;
        }
        // Clients go on meanwhile, so a slow coordinator never holds back the load.
        socket.write_all(&Report::Batch(worker.outbox.take()).encode()).await?;
    }
    watcher.abort();
    socket.write_all(&Report::Idle.encode()).await
}

/// Samples how late the loop is for a timer, which is how late it would be for anything else.
async fn watch_loop(worker: Rc<Worker>, orders: Rc<StartPhase>) {
    loop {
        let due = Time::now() + TICK;
        due.sleep_until().await;
        worker.outbox.borrow_mut().loop_lag_ns.push((Time::now() - due).as_nanos() as u64);
        orders.close_if_time_is_up(worker.board.counters());
        let stage = worker.board.counters().stage();
        worker.stage.send_if_modified(|known| std::mem::replace(known, stage) != stage);
    }
}
