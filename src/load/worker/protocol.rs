//! What the coordinator and a worker say to each other, in length-prefixed frames.

use std::io::{self, Read};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Attempt;
use super::shared::ScriptTable;
use crate::base::clock::Time;
use crate::dialect::RequestOptions;
use crate::plan::{Counters, Plan, Stage};
use crate::records::Phase;
use crate::transport::HttpConfig;
use crate::workload::Synthesizer;

/// The first frame to a worker. It is JSON, as the options hold JSON values of any shape.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub index: usize,
    pub num_workers: usize,
    pub access: HttpConfig,
    pub options: RequestOptions,
    pub synthesizer: Option<Synthesizer>,
}

/// Starts a phase.
#[derive(Serialize, Deserialize)]
pub struct StartPhase {
    pub phase: Phase,
    pub plan: Plan,
    pub shelf: ScriptTable,
    /// The recorded time of each conversation on it, if the plan goes by those.
    pub starts: Vec<Duration>,
    /// What records' times count from.
    pub origin: Time,
    pub start: Time,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Ready for orders.
    Idle,
    Batch(Batch),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    pub attempts: Vec<Attempt>,
    pub loop_lag_ns: Vec<u64>,
}

impl Setup {
    pub fn encode(&self) -> Vec<u8> {
        frame(&serde_json::to_vec(self).expect("the setup has string keys"))
    }

    pub(super) fn decode(bytes: &[u8]) -> io::Result<Self> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

impl StartPhase {
    pub(super) fn close_if_time_is_up(&self, counters: &Counters) {
        if self.plan.duration.is_some_and(|duration| Time::now() >= self.start + duration) {
            counters.close(Stage::TimeUp);
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        frame(&pack(self))
    }

    pub(super) fn decode(bytes: &[u8]) -> io::Result<Self> {
        unpack(bytes)
    }
}

impl Report {
    pub(super) fn encode(&self) -> Vec<u8> {
        frame(&pack(self))
    }

    pub fn decode(bytes: &[u8]) -> io::Result<Self> {
        unpack(bytes)
    }
}

pub(super) fn pack(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data serialises")
}

pub(super) fn unpack<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u64).to_be_bytes(), payload].concat()
}

pub fn read_frame(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    reader.read_exact(&mut length)?;
    let mut payload = vec![0; u64::from_be_bytes(length) as usize];
    reader.read_exact(&mut payload)?;
    Ok(payload)
}

/// None once the coordinator has hung up.
pub(super) async fn receive(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let Ok(length) = reader.read_u64().await else { return Ok(None) };
    let mut payload = vec![0; length as usize];
    reader.read_exact(&mut payload).await?;
    Ok(Some(payload))
}
