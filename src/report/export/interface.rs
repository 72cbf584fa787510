//! The trait that every kind of derived file implements.

use std::path::Path;

use crate::analysis::Summary;
use crate::base::error::Result;
use crate::records::Run;

pub trait Export {
    /// Writes the file at `path`, in place of any that is there.
    fn write(&self, path: &Path, run: &Run, summary: &Summary) -> Result<()>;
}
