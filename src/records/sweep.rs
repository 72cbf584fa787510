//! `sweep.json`: which runs in a folder make up a sweep.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::folder::SWEEP_FILE;
use super::json::read_json;
use super::run_info::FORMAT_VERSION;
use crate::base::error::{Error, Result};
use crate::base::files;

/// The name of a setting that a sweep changes, and one of its values.
pub type NamedValue = (String, String);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SweepInfo {
    pub format_version: u32,
    /// The fingerprint of the settings that all points share. It tells whether a resumed sweep is
    /// the same one.
    pub fingerprint: Fingerprint,
    /// The digest of each input that a finished run has read, by its path.
    #[serde(default)]
    pub inputs: BTreeMap<String, u64>,
    /// The path and the digest of the input of the run that was started last, if `inputs` lacked it.
    pub latest_input: Option<(String, u64)>,
    /// Whether the sweep searches for the highest point that meets the SLOs.
    pub is_search: bool,
    /// The arguments that repeat the sweep, with secrets masked.
    pub command: Vec<String>,
    pub is_finished: bool,
    /// The points that have been run, in the table's order.
    pub points: Vec<SavedPoint>,
}

/// One combination of settings, and the runs that were made with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedPoint {
    /// The point's values of the settings that are crossed with the varied ones.
    pub crossed: Vec<NamedValue>,
    /// The point's values of the varied settings.
    pub varied: Vec<NamedValue>,
    /// The folder of each repeat, relative to the sweep's folder.
    pub runs: Vec<PathBuf>,
}

impl SweepInfo {
    /// Returns `None` if the folder holds no sweep.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(SWEEP_FILE);
        if !path.exists() {
            return Ok(None);
        }
        let info: Self = read_json(&path)?;
        if info.format_version > FORMAT_VERSION {
            let error = Error::input("it is of a newer format").at(path.display());
            return Err(error.hint("upgrade convbench"));
        }
        for run in info.points.iter().flat_map(|point| &point.runs) {
            let is_inside = run.components().all(|part| matches!(part, Component::Normal(_)));
            if !is_inside {
                return Err(Error::input("it names a run outside its folder").at(path.display()));
            }
        }
        Ok(Some(info))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::replace_with_json(&folder.join(SWEEP_FILE), self)
    }
}
