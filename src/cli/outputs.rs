//! The files that a command will write: checked before the work, and all attempted after it.

use std::path::{Path, PathBuf};

use super::flags::ResultFlags;
use crate::analysis::Summary;
use crate::base::error::{Error, Exit, Result};
use crate::base::files;
use crate::records::{ExportFormat, REPORT_FILE, Run, RunFolder, SUMMARY_FILE};
use crate::report::{self, Export, Html, StatsJson, SummaryJson, Workbook, console, exporter};

pub struct Outputs {
    json: bool,
    quiet: bool,
    is_silent: bool,
    /// Each with its flag.
    exports: Vec<(&'static str, PathBuf, &'static dyn Export)>,
    /// Failures to write. One must not keep the others from being tried.
    errors: Vec<Error>,
    written: Vec<PathBuf>,
}

impl Outputs {
    pub fn new(flags: &ResultFlags, num_clients: Option<usize>, quiet: bool) -> Self {
        let mut exports: Vec<(_, _, &dyn Export)> = Vec::new();
        if let Some(path) = &flags.stats_json_output {
            exports.push(("--stats-json-output", path.clone(), &StatsJson));
        }
        if flags.excel_output {
            let time = jiff::ZonedDateTime::now().strftime("%d-%m-%Y_%H-%M-%S");
            exports.push((
                "--excel-output",
                format!("statistics_{}_clients__{time}.xlsx", num_clients.unwrap_or(1)).into(),
                &Workbook { has_charts: false },
            ));
        }
        Self {
            json: flags.json,
            quiet,
            is_silent: flags.is_silent,
            exports,
            errors: Vec::new(),
            written: Vec::new(),
        }
    }

    /// Refuses a path that can't be written, or that would overwrite the input or another output.
    /// `folder` may not exist yet.
    pub fn check(
        &self,
        conversations: Option<&Path>,
        input: Option<&Path>,
        folder: Option<&Path>,
    ) -> Result<()> {
        let exports = self.exports.iter().map(|(flag, path, _)| (*flag, path.as_path()));
        let mut taken: Vec<(&str, PathBuf)> =
            input.map(|path| ("--input-file", files::resolve(path))).into_iter().collect();
        for (flag, path) in
            conversations.map(|path| ("--output-file", path)).into_iter().chain(exports)
        {
            let clash = |with: &str| {
                Error::usage(format!("{flag}: {} would overwrite {with}", path.display()))
                    .hint("name another file")
            };
            let resolved = files::resolve(path);
            if let Some((other, _)) = taken
                .iter()
                .find(|(_, known)| *known == resolved && !files::is_device_or_pipe(path))
            {
                return Err(clash(&format!("the file of {other}")));
            }
            if folder.is_some_and(|folder| {
                RunFolder::owns(folder, path) || files::resolve(folder) == resolved
            }) {
                return Err(clash("the run folder's own files"));
            }
            let is_in_new_folder = |folder: &Path| {
                !folder.exists() && files::resolve(folder) == files::resolve(files::folder_of(path))
            };
            if !folder.is_some_and(is_in_new_folder) {
                files::check_writable(path).map_err(|error| error.at(flag))?;
            }
            taken.push((flag, resolved));
        }
        Ok(())
    }

    /// Takes note of how a write went. With a path, the user is told where the file is.
    pub fn track(&mut self, result: Result<()>, path: Option<&Path>) {
        match result {
            Ok(()) => self.written.extend(path.map(Path::to_owned)),
            Err(error) => self.errors.push(error),
        }
    }

    /// Writes and prints the results. The exit code tells of the writing and the checks.
    pub fn publish(mut self, run: &Run, summary: &Summary, folder: &Path) -> Exit {
        self.track(SummaryJson.write(&folder.join(SUMMARY_FILE), run, summary), None);
        let formats =
            ExportFormat::ALL.into_iter().filter(|format| summary.settings.export.contains(format));
        let in_folder = [(REPORT_FILE, &Html as &dyn Export)]
            .into_iter()
            .chain(formats.map(|format| (format.file_name(), exporter(format))));
        let elsewhere =
            std::mem::take(&mut self.exports).into_iter().map(|(_, path, export)| (path, export));
        for (path, export) in
            in_folder.map(|(name, export)| (folder.join(name), export)).chain(elsewhere)
        {
            self.track(export.write(&path, run, summary), Some(&path));
        }
        if !self.is_silent {
            self.print(summary, folder);
        }
        self.errors.iter().for_each(console::error);
        match summary.passed_checks() {
            _ if !self.errors.is_empty() => Exit::Failure,
            false => Exit::CheckFailed,
            true => Exit::Success,
        }
    }

    fn print(&mut self, summary: &Summary, folder: &Path) {
        let printed =
            if self.json { report::print_json(summary) } else { report::print_tables(summary) };
        self.track(printed, None);
        summary
            .warnings
            .iter()
            .for_each(|warning| console::warning(warning.code, &warning.message));
        if !self.quiet {
            console::note(&format!("Run folder: {}", folder.display()));
            self.written
                .iter()
                .for_each(|path| console::note(&format!("Wrote {}", path.display())));
        }
    }
}
