//! A worker's life: it runs each phase that the coordinator starts, and reports as it goes.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::task::LocalSet;

use super::client;
use super::protocol::{Batch, StartPhase, WorkerMessage, WorkerSetup};
use super::shared::SharedState;
use super::state::Worker;
use crate::base::clock::Time;
use crate::dialect::OwnDialect;
use crate::plan::Stage;
use crate::transport::keep_stamps_on;

/// This is how often the loop's lag is sampled and the shared stage is looked at.
const TICK: Duration = Duration::from_millis(10);
/// A report is sent even if it is empty, which shows the coordinator that the worker is alive.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// Runs phases until the coordinator hangs up.
pub fn serve(
    socket: std::os::unix::net::UnixStream,
    shared: SharedState,
    own_dialect: Option<OwnDialect>,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let _stamps = keep_stamps_on();
        socket.set_nonblocking(true)?;
        let mut socket = UnixStream::from_std(socket)?;
        let Some(setup) = WorkerSetup::receive(&mut socket).await? else { return Ok(()) };
        let worker = Worker::new(setup, shared, own_dialect);
        let worker = Rc::new(worker.map_err(|error| io::Error::other(error.message))?);
        socket.write_all(&WorkerMessage::Idle.encode()).await?;
        while let Some(phase) = StartPhase::receive(&mut socket).await? {
            run_phase(&worker, &Rc::new(phase), &mut socket).await?;
        }
        Ok(())
    })
}

async fn run_phase(
    worker: &Rc<Worker>,
    phase: &Rc<StartPhase>,
    socket: &mut UnixStream,
) -> io::Result<()> {
    worker.stage.send_replace(Stage::Open);
    let mut clients = tokio::task::spawn_local(client::run_all(worker.clone(), phase.clone()));
    let watcher = tokio::task::spawn_local(watch_loop(worker.clone(), phase.clone()));
    let mut is_done = false;
    while !is_done {
        if let Ok(ended) = tokio::time::timeout(REPORT_INTERVAL, &mut clients).await {
            ended??;
            is_done = true;
        }
        // Clients go on meanwhile, so a slow coordinator never holds back the load.
        let next_due = worker.next_dues.borrow().values().min().copied();
        let batch =
            Batch { pulse: worker.availability.take_pulse(), next_due, ..worker.outbox.take() };
        socket.write_all(&WorkerMessage::Batch(Box::new(batch)).encode()).await?;
    }
    watcher.abort();
    socket.write_all(&WorkerMessage::Idle.encode()).await
}

/// Samples how late the loop is for a timer, which is how late it would be for anything else. It
/// also passes the shared stage, and the server's return, on to the clients.
async fn watch_loop(worker: Rc<Worker>, phase: Rc<StartPhase>) {
    loop {
        let due = Time::now() + TICK;
        due.sleep_until().await;
        worker.outbox.borrow_mut().loop_lag_ns.push((Time::now() - due).as_nanos() as u64);
        phase.close_if_time_is_up(worker.shared.counters());
        worker.availability.close_breaker_if_back();
        let stage = worker.shared.counters().stage();
        if stage != *worker.stage.borrow() {
            worker.stage.send_replace(stage);
        }
        let skipped = worker.shared.counters().skipped();
        if skipped != *worker.skipped.borrow() {
            worker.skipped.send_replace(skipped);
        }
    }
}
