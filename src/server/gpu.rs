//! Peak memory of this machine's GPUs, where `nvidia-smi` exists.

use std::process::{Command, Stdio};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use serde::{Deserialize, Serialize};

const INTERVAL: Duration = Duration::from_secs(1);
/// `nvidia-smi` hangs on a sick GPU, and the results must not wait for it.
const PATIENCE: Duration = Duration::from_secs(2);

/// Of every process on the GPUs, sampled each second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuMemory {
    /// The highest total over all GPUs at one time.
    pub peak_memory_mib: u64,
    pub peak_memory_mib_by_gpu: Vec<u64>,
}

pub struct GpuWatch {
    stop: Sender<()>,
    samples: Receiver<Vec<u64>>,
}

impl GpuWatch {
    pub fn start() -> Self {
        let ((stop, stopped), (sender, samples)) =
            (crossbeam_channel::bounded(0), crossbeam_channel::unbounded());
        std::thread::spawn(move || {
            let mut is_last = false;
            while let Some(sample) = sample()
                && sender.send(sample).is_ok()
                && !is_last
            {
                is_last = stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
            }
        });
        Self { stop, samples }
    }

    pub fn finish(self) -> Option<GpuMemory> {
        drop(self.stop);
        let mut peaks: Option<GpuMemory> = None;
        while let Ok(sample) = self.samples.recv_timeout(PATIENCE) {
            let peaks = peaks.get_or_insert_default();
            peaks.peak_memory_mib = peaks.peak_memory_mib.max(sample.iter().sum());
            let by_gpu = &mut peaks.peak_memory_mib_by_gpu;
            by_gpu.resize(by_gpu.len().max(sample.len()), 0);
            by_gpu.iter_mut().zip(sample).for_each(|(peak, used)| *peak = used.max(*peak));
        }
        peaks
    }
}

/// MiB in use on each GPU. None if any of them can't tell, as with shared memory.
fn sample() -> Option<Vec<u64>> {
    let mut query = Command::new("nvidia-smi");
    let output = query
        .args(["--query-gpu=memory.used", "--format=csv,noheader,nounits"])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let used: Option<Vec<u64>> = String::from_utf8_lossy(&output.stdout)
        .lines()
        .map(|line| line.trim().parse().ok())
        .collect();
    used.filter(|used| output.status.success() && !used.is_empty())
}
