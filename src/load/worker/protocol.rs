//! What the coordinator and a worker say to each other, in length-prefixed frames.

use std::io::{self, Read};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::attempt::Attempt;
use super::availability::Pulse;
use super::shared::ScriptTable;
use crate::base::clock::Time;
use crate::dialect::RequestOptions;
use crate::plan::{Counters, Plan, Route, Stage};
use crate::records::Phase;
use crate::transport::HttpConfig;
use crate::workload::Synthesizer;

/// The first frame to a worker. It is JSON, as the options hold JSON values of any shape.
#[derive(Serialize, Deserialize)]
pub struct WorkerSetup {
    pub index: usize,
    pub num_workers: usize,
    pub http: HttpConfig,
    pub route: Route,
    pub options: RequestOptions,
    pub synthesizer: Option<Synthesizer>,
    pub pass_marks: usize,
    pub was_probed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct StartPhase {
    pub phase: Phase,
    pub plan: Plan,
    pub scripts: ScriptTable,
    /// Each script has its recorded time here, if the input is a trace with times.
    pub trace_starts: Vec<Duration>,
    /// The records' times count from here.
    pub origin: Time,
    pub start: Time,
}

#[derive(Serialize, Deserialize)]
pub enum WorkerMessage {
    /// The worker is ready for a phase.
    Idle,
    Batch(Box<Batch>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    pub attempts: Vec<Attempt>,
    pub loop_lag_ns: Vec<u64>,
    /// This many requests were sent again with a lower least length, to fit the context.
    pub answers_shortened: u64,
    pub pulse: Pulse,
    /// This is for the `IdleWatch`, if the plan has one.
    pub next_due: Option<Time>,
}

impl WorkerSetup {
    pub fn encode(&self) -> Vec<u8> {
        frame(&serde_json::to_vec(self).expect("the setup has string keys"))
    }

    pub(super) async fn receive(socket: &mut UnixStream) -> io::Result<Option<Self>> {
        let Some(payload) = receive_frame(socket).await? else { return Ok(None) };
        Ok(Some(serde_json::from_slice(&payload)?))
    }
}

impl StartPhase {
    /// No attempt starts after this time.
    pub(super) fn deadline(&self) -> Option<Time> {
        Some(self.start + self.plan.duration?)
    }

    /// Returns whether the time is up.
    pub(super) fn close_if_time_is_up(&self, counters: &Counters) -> bool {
        let is_up = self.deadline().is_some_and(|deadline| Time::now() >= deadline);
        if is_up {
            counters.close(Stage::TimeUp);
        }
        is_up
    }

    pub fn encode(&self) -> Vec<u8> {
        frame(&postcard::to_stdvec(self).expect("plain data serialises"))
    }

    pub(super) async fn receive(socket: &mut UnixStream) -> io::Result<Option<Self>> {
        let Some(payload) = receive_frame(socket).await? else { return Ok(None) };
        postcard::from_bytes(&payload).map(Some).map_err(io::Error::other)
    }
}

impl WorkerMessage {
    pub(super) fn encode(&self) -> Vec<u8> {
        frame(&postcard::to_stdvec(self).expect("plain data serialises"))
    }

    pub fn read(socket: &mut impl Read) -> io::Result<Self> {
        let mut length = [0; 8];
        socket.read_exact(&mut length)?;
        let mut payload = vec![0; u64::from_be_bytes(length) as usize];
        socket.read_exact(&mut payload)?;
        postcard::from_bytes(&payload).map_err(io::Error::other)
    }
}

fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u64).to_be_bytes(), payload].concat()
}

/// Returns None once the coordinator has hung up.
async fn receive_frame(socket: &mut UnixStream) -> io::Result<Option<Vec<u8>>> {
    let Ok(length) = socket.read_u64().await else { return Ok(None) };
    let mut payload = vec![0; length as usize];
    socket.read_exact(&mut payload).await?;
    Ok(Some(payload))
}
