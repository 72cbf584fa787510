//! Memory that the coordinator and its workers share: the counters, and the conversations.
//!
//! A client that needs a conversation takes the next number and reads it from here. So it never
//! waits for the coordinator, and no worker sits on conversations while another has none.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use memmap2::{MmapOptions, MmapRaw};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::plan::Counters;
use crate::workload::ScriptTree;

const COUNTERS_LEN: usize = size_of::<Counters>();

/// The scripts of this many conversations are made side by side.
const BATCH_SIZE: usize = 128;

/// Makes the scripts at a position of the table.
type MakeScripts<'a> = dyn Fn(usize) -> Result<ScriptTree> + Sync + 'a;

/// A file with no name: the counters, then a phase's scripts, then a table of their offsets.
pub struct SharedState {
    file: File,
    counters: MmapRaw,
}

/// Where a phase's scripts are.
#[derive(Serialize, Deserialize)]
pub enum ScriptTable {
    /// They are in the shared file, whose table of their offsets starts here.
    Shared { table_offset: u64 },
    /// Each worker gets a copy, since a limit on file size keeps them out of the shared file.
    Copied(Vec<ScriptTree>),
}

/// This makes the system call itself, since glibc has no function for it before version 2.27.
#[cfg(target_os = "linux")]
fn file_in_memory() -> io::Result<File> {
    use std::os::fd::{FromRawFd, RawFd};

    use nix::errno::Errno;
    use nix::libc::{MFD_CLOEXEC, SYS_memfd_create, syscall};

    // SAFETY: the name ends in a zero byte, and the call reads no other memory.
    let result = unsafe { syscall(SYS_memfd_create, c"convbench".as_ptr(), MFD_CLOEXEC) };
    let descriptor = Errno::result(result)? as RawFd;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}

impl SharedState {
    pub fn create() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let file = file_in_memory()?;
        #[cfg(not(target_os = "linux"))]
        let file = tempfile::tempfile()?;
        file.set_len(COUNTERS_LEN as u64)?;
        Self::open(file)
    }

    pub fn open(file: File) -> io::Result<Self> {
        let counters = MmapOptions::new().len(COUNTERS_LEN).map_raw(&file)?;
        Ok(Self { file, counters })
    }

    /// A worker passes this file to `open`.
    pub fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub fn counters(&self) -> &Counters {
        // SAFETY: the mapping is page-aligned, as long as `Counters`, and lives as long as `self`.
        // `Counters` holds only atomic integers, for which any bytes are valid, and every process
        // reaches those bytes through this reference alone.
        unsafe { &*self.counters.as_ptr().cast::<Counters>() }
    }

    /// Replaces the scripts of the previous phase with `count` others. Call it while no client runs.
    pub fn store_scripts(&self, count: usize, make: &MakeScripts) -> Result<ScriptTable> {
        match self.write(count, make) {
            Ok(table_offset) => Ok(ScriptTable::Shared { table_offset }),
            // `ulimit -f` bounds a file in memory too.
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                Ok(ScriptTable::Copied((0..count).map(make).collect::<Result<_>>()?))
            }
            Err(error) => {
                Err(Error::system(format!("cannot hand the conversations to the workers: {error}")))
            }
        }
    }

    /// Returns the offset of the table.
    fn write(&self, count: usize, make: &MakeScripts) -> io::Result<u64> {
        let mut writer = BufWriter::with_capacity(1 << 20, &self.file);
        let mut offset = writer.seek(SeekFrom::Start(COUNTERS_LEN as u64))?;
        let mut table = vec![offset.to_ne_bytes()];
        let pack = |position| {
            postcard::to_stdvec(&make(position).map_err(io::Error::other)?)
                .map_err(io::Error::other)
        };
        for first in (0..count).step_by(BATCH_SIZE) {
            let positions = first..count.min(first + BATCH_SIZE);
            let batch: Vec<Vec<u8>> =
                positions.into_par_iter().map(pack).collect::<io::Result<_>>()?;
            for packed in batch {
                writer.write_all(&packed)?;
                offset += packed.len() as u64;
                table.push(offset.to_ne_bytes());
            }
        }
        writer.write_all(table.as_flattened())?;
        writer.flush()?;
        Ok(offset)
    }

    pub(super) fn scripts(&self, table: &ScriptTable, position: usize) -> io::Result<ScriptTree> {
        let table_offset = match table {
            ScriptTable::Shared { table_offset } => table_offset,
            ScriptTable::Copied(scripts) => return Ok(scripts[position].clone()),
        };
        let mut bounds = [[0; 8]; 2];
        self.file.read_exact_at(bounds.as_flattened_mut(), table_offset + 8 * position as u64)?;
        let [start, end] = bounds.map(u64::from_ne_bytes);
        let mut packed = vec![0; (end - start) as usize];
        self.file.read_exact_at(&mut packed, start)?;
        postcard::from_bytes(&packed).map_err(io::Error::other)
    }
}
