//! The files that are derived from a run: checked before the work, and all attempted after it.

use std::path::{Path, PathBuf};

use strum::VariantArray;

use crate::analysis::Summary;
use crate::base::error::{Error, Exit, Result};
use crate::base::files;
use crate::records::{
    ExportFormat, OutputFile, OutputFileKind, REPORT_FILE, Run, RunFolder, SUMMARY_FILE,
};
use crate::report::{Export, Html, Markdown, StatsJson, SummaryJson, Workbook, exporter};
use crate::spec::OutputSpec;

/// How the writing of the results went.
#[derive(Default)]
pub struct Published {
    /// These are the files that the user is told of.
    pub written: Vec<PathBuf>,
    /// One failure to write must not keep the other files from being tried.
    pub errors: Vec<Error>,
}

impl Published {
    pub fn track(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.errors.push(error);
        }
    }

    pub fn track_named(&mut self, result: Result<()>, path: &Path) {
        match result {
            Ok(()) if self.written.iter().any(|known| known == path) => {}
            Ok(()) => self.written.push(path.to_owned()),
            Err(error) => self.errors.push(error),
        }
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.written.extend(other.written);
        self.errors.extend(other.errors);
    }

    /// Writes the summary, the report and the exports. `may_write` is asked just before each.
    pub(super) fn write_folder(
        &mut self,
        run: &Run,
        summary: &Summary,
        folder: &Path,
        may_write: &dyn Fn(&Path) -> bool,
    ) {
        let summary_path = folder.join(SUMMARY_FILE);
        if may_write(&summary_path) {
            self.track(SummaryJson.write(&summary_path, run, summary));
        }
        let mut in_folder: Vec<(PathBuf, &dyn Export)> = vec![(folder.join(REPORT_FILE), &Html)];
        for &format in ExportFormat::VARIANTS {
            let path = folder.join(format.file_name());
            // An earlier report's export is written again too, so that all the files agree.
            if summary.settings.export.contains(&format) || path.exists() {
                in_folder.push((path, exporter(format)));
            }
        }
        for (path, export) in in_folder {
            if may_write(&path) {
                self.track_named(export.write(&path, run, summary), &path);
            }
        }
    }

    /// Writes the files that the user has named.
    pub(super) fn write_outputs(&mut self, run: &Run, summary: &Summary, outputs: &[OutputFile]) {
        for OutputFile { kind, path } in outputs {
            let written = match kind {
                OutputFileKind::StatsJson => StatsJson.write(path, run, summary),
                OutputFileKind::Markdown => Markdown.write(path, run, summary),
                OutputFileKind::Workbook => {
                    Workbook { has_charts: false }.write(path, run, summary)
                }
                // Only the audit has the conversations' text.
                OutputFileKind::Conversations => continue,
            };
            self.track_named(written, path);
        }
    }

    /// The exit code as far as it depends on the writing and on the run's checks.
    pub fn exit(&self, summary: &Summary) -> Exit {
        if !self.errors.is_empty() {
            Exit::Failure
        } else if summary.passed_checks() {
            Exit::Success
        } else {
            Exit::CheckFailed
        }
    }
}

/// The files that the user has asked for outside the run folder's own.
pub fn output_files(output: &OutputSpec, num_clients: Option<usize>) -> Vec<OutputFile> {
    let mut files = Vec::new();
    if let Some(path) = &output.output_file {
        files.push(OutputFile { kind: OutputFileKind::Conversations, path: path.clone() });
    }
    if let Some(path) = &output.stats_json_output {
        files.push(OutputFile { kind: OutputFileKind::StatsJson, path: path.clone() });
    }
    if let Some(path) = &output.markdown {
        files.push(OutputFile { kind: OutputFileKind::Markdown, path: path.clone() });
    }
    if output.excel_output {
        let time = jiff::ZonedDateTime::now().strftime("%d-%m-%Y_%H-%M-%S");
        let name = format!("statistics_{}_clients__{time}.xlsx", num_clients.unwrap_or(1));
        files.push(OutputFile { kind: OutputFileKind::Workbook, path: name.into() });
    }
    files
}

/// Checks the one file that a sweep or a comparison may write outside its folder.
pub fn check_markdown_path(
    path: Option<&Path>,
    input: Option<&Path>,
    folder: Option<&Path>,
) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let output = OutputFile { kind: OutputFileKind::Markdown, path: path.to_owned() };
    check_output_files(&[output], input, folder)
}

/// Refuses a path that can't be written, or that would overwrite the input or another output.
/// The run folder may not exist yet.
pub fn check_output_files(
    outputs: &[OutputFile],
    input: Option<&Path>,
    run_folder: Option<&Path>,
) -> Result<()> {
    let mut taken: Vec<(&str, PathBuf)> = Vec::new();
    if let Some(input) = input {
        taken.push(("--input-file", files::resolve(input)));
    }
    for OutputFile { kind, path } in outputs {
        let flag = kind.flag();
        let clash = |with: &str| {
            Error::usage(format!("{flag}: {} would overwrite {with}", path.display()))
                .hint("name another file")
        };
        let resolved = files::resolve(path);
        if let Some((other_flag, _)) = taken.iter().find(|(_, known)| *known == resolved)
            && !files::is_device_or_pipe(path)
        {
            return Err(clash(&format!("the file of {other_flag}")));
        }
        let mut is_in_new_folder = false;
        if let Some(folder) = run_folder {
            if RunFolder::owns(folder, path) || files::resolve(folder) == resolved {
                return Err(clash("the run folder's own files"));
            }
            is_in_new_folder = !folder.exists()
                && files::resolve(folder) == files::resolve(files::folder_of(path));
        }
        if !is_in_new_folder {
            files::check_writable(path).map_err(|error| error.at(flag))?;
        }
        taken.push((flag, resolved));
    }
    Ok(())
}
