//! A worker: many clients on one thread, which do nothing but send, stamp and decode.

mod attempt;
mod board;
mod client;
mod protocol;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::task::{JoinSet, LocalSet};

pub use attempt::Attempt;
pub use board::Board;
pub use protocol::{Batch, Orders, Report, Setup, read_frame};

use crate::base::clock::Time;
use crate::base::error::Error;
use crate::dialect::Speaker;
use crate::plan::Stage;
use crate::server::{Secrets, Target, keep_stamps_on};
use crate::workload::Speller;

/// How often the loop's lag is sampled and the shared stage is looked at.
const TICK: Duration = Duration::from_millis(10);
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// What all clients of a worker use.
struct Worker {
    board: Board,
    speaker: Speaker,
    speller: Option<Speller>,
    target: Target,
    secrets: Secrets,
    outbox: RefCell<Batch>,
    /// The board's stage, in a form that a waiting client can be woken by.
    stage: watch::Sender<Stage>,
}

/// Carries out the coordinator's orders until it hangs up.
pub fn serve(socket: std::os::unix::net::UnixStream, board: Board) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let _stamps = keep_stamps_on();
        socket.set_nonblocking(true)?;
        let mut socket = UnixStream::from_std(socket)?;
        let Some(setup) = protocol::receive(&mut socket).await? else { return Ok(()) };
        let setup = Setup::decode(&setup)?;
        let unusable = |error: Error| io::Error::other(error.message);
        let speaker = Speaker::new(setup.options).map_err(unusable)?;
        let worker = Rc::new(Worker {
            board,
            secrets: Secrets::of(&setup.access),
            target: Target::new(setup.access, &speaker).map_err(unusable)?,
            speaker,
            speller: setup.speller,
            outbox: RefCell::default(),
            stage: watch::Sender::new(Stage::Open),
        });
        socket.write_all(&Report::Idle.encode()).await?;
        while let Some(frame) = protocol::receive(&mut socket).await? {
            let orders = Rc::new(Orders::decode(&frame)?);
            let clients = (setup.index..orders.plan.num_clients).step_by(setup.num_workers);
            run_phase(&worker, &orders, clients, &mut socket).await?;
        }
        Ok(())
    })
}

async fn run_phase(
    worker: &Rc<Worker>,
    orders: &Rc<Orders>,
    clients: impl Iterator<Item = usize>,
    socket: &mut UnixStream,
) -> io::Result<()> {
    worker.stage.send_replace(Stage::Open);
    let mut tasks = JoinSet::new();
    for client in clients {
        tasks.spawn_local(client::run(client, worker.clone(), orders.clone()));
    }
    let watcher = tokio::task::spawn_local(watch_loop(worker.clone()));
    while !tasks.is_empty() {
        let all_done = async {
            while let Some(result) = tasks.join_next().await {
                result??;
            }
            io::Result::Ok(())
        };
        tokio::time::timeout(REPORT_INTERVAL, all_done).await.unwrap_or(Ok(()))?;
        // Clients go on meanwhile, so a slow coordinator never holds back the load.
        socket.write_all(&Report::Batch(worker.outbox.take()).encode()).await?;
    }
    watcher.abort();
    socket.write_all(&Report::Idle.encode()).await
}

/// Samples how late the loop is for a timer, which is how late it would be for anything else.
async fn watch_loop(worker: Rc<Worker>) {
    loop {
        let due = Time::now() + TICK;
        due.sleep_until().await;
        worker.outbox.borrow_mut().loop_lag_ns.push((Time::now() - due).as_nanos() as u64);
        let stage = worker.board.counters().stage();
        worker.stage.send_if_modified(|known| std::mem::replace(known, stage) != stage);
    }
}
