//! `sweep.json`: which runs in a folder make up a sweep.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder::SWEEP_FILE;
use super::reading::read_json;
use super::{FORMAT_VERSION, Fingerprint};
use crate::base::error::{Error, Result};
use crate::base::files;

/// A varied name and its value.
pub type Choice = (String, String);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SweepInfo {
    pub format_version: u32,
    /// Of the settings that all points share, to tell that a resumed sweep is the same one.
    pub fingerprint: Fingerprint,
    /// The digest of each input that a finished run has read, by its path.
    #[serde(default)]
    pub inputs: BTreeMap<String, u64>,
    pub is_search: bool,
    /// The arguments that repeat it, with secrets masked.
    pub command: Vec<String>,
    pub is_finished: bool,
    /// Those that have been run, in the table's order.
    pub points: Vec<Point>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub crossed: Vec<Choice>,
    pub varied: Vec<Choice>,
    /// A folder for each repeat, from the sweep's own.
    pub runs: Vec<PathBuf>,
}

impl SweepInfo {
    /// None if the folder holds no sweep.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(SWEEP_FILE);
        let Some(info) = path.exists().then(|| read_json::<Self>(&path)).transpose()? else {
            return Ok(None);
        };
        let mut parts =
            info.points.iter().flat_map(|point| &point.runs).flat_map(|run| run.components());
        match () {
            _ if info.format_version > FORMAT_VERSION => {
                Err(Error::input("it is of a newer format")
                    .at(path.display())
                    .hint("upgrade convbench"))
            }
            _ if !parts.all(|part| matches!(part, Component::Normal(_))) => {
                Err(Error::input("it names a run outside its folder").at(path.display()))
            }
            _ => Ok(Some(info)),
        }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::replace_with_json(&folder.join(SWEEP_FILE), self)
    }
}
