//! Peak memory of this machine's GPUs, where `nvidia-smi` exists.

use std::process::{Command, Stdio};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use serde::{Deserialize, Serialize};

const INTERVAL: Duration = Duration::from_secs(1);
/// `nvidia-smi` hangs on a faulty GPU, and the results must not wait for it.
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(2);

/// The peak memory in use by all the processes on the GPUs, sampled each second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuMemory {
    /// The highest total over all GPUs at one time.
    pub peak_memory_mib: u64,
    pub peak_memory_mib_by_gpu: Vec<u64>,
}

impl GpuMemory {
    fn add_sample(&mut self, used_mib: &[u64]) {
        self.peak_memory_mib = self.peak_memory_mib.max(used_mib.iter().sum());
        let peaks = &mut self.peak_memory_mib_by_gpu;
        if peaks.len() < used_mib.len() {
            peaks.resize(used_mib.len(), 0);
        }
        for (peak, &used) in peaks.iter_mut().zip(used_mib) {
            *peak = used.max(*peak);
        }
    }
}

/// A thread that samples the GPUs' memory.
pub struct GpuWatch {
    /// Dropping this sender stops the thread.
    stop: Sender<()>,
    samples: Receiver<Vec<u64>>,
}

impl GpuWatch {
    pub fn start() -> Self {
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let (sample_sender, samples) = crossbeam_channel::unbounded();
        std::thread::spawn(move || sample_until_stopped(&sample_sender, &stopped));
        Self { stop, samples }
    }

    /// Stops sampling, and returns the peaks, or None if there was no sample.
    pub fn finish(self) -> Option<GpuMemory> {
        drop(self.stop);
        let mut peaks: Option<GpuMemory> = None;
        while let Ok(sample) = self.samples.recv_timeout(SAMPLE_TIMEOUT) {
            peaks.get_or_insert_default().add_sample(&sample);
        }
        peaks
    }
}

/// Sends a sample each interval, and one more after the stop. Ends early if a sample fails.
fn sample_until_stopped(samples: &Sender<Vec<u64>>, stopped: &Receiver<()>) {
    let mut is_stopped = false;
    while let Some(sample) = used_mib_by_gpu() {
        if samples.send(sample).is_err() || is_stopped {
            return;
        }
        is_stopped = stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
    }
}

/// The memory in use on each GPU, or None if any of them can't tell, as with shared memory.
fn used_mib_by_gpu() -> Option<Vec<u64>> {
    let output = Command::new("nvidia-smi")
        .args(["--query-gpu=memory.used", "--format=csv,noheader,nounits"])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    if !output.status.success() {
        return None;
    }
    let mut used_mib = Vec::new();
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        used_mib.push(line.trim().parse().ok()?);
    }
    if used_mib.is_empty() { None } else { Some(used_mib) }
}
