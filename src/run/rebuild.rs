//! Working out the results of a run or a sweep again from its folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::finish::finish_interrupted;
use super::publish::{self, Published};
use super::sweep::{self, PublishedSweep};
use crate::analysis::{GivenFlags, Slo, Summary, summarize};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::warning::WarningCode;
use crate::records::{self, Run, RunFolder, Settings, SweepInfo, run_folders_of, runs_in};
use crate::spec::{AuditSpec, ChecksSpec, OutputSpec};

/// A setting that is left empty keeps the value that the run had.
pub struct RebuildSpec {
    pub folders: Vec<PathBuf>,
    pub allow_incomplete: bool,
    pub warmup_percentages: Option<Vec<f64>>,
    pub audit: AuditSpec,
    pub checks: ChecksSpec,
    pub output: OutputSpec,
    pub verbose: bool,
}

pub enum Rebuilt {
    Run { summary: Box<Summary>, folder: PathBuf, published: Published },
    Sweep(Box<PublishedSweep>),
}

pub fn rebuild(spec: &RebuildSpec) -> Result<Rebuilt> {
    if let [folder] = &spec.folders[..]
        && let Some(info) = SweepInfo::read(folder)?
    {
        return Ok(Rebuilt::Sweep(Box::new(rebuild_sweep(spec, info, folder)?)));
    }
    let mut published = Published::default();
    let running = finish_all(&run_folders_of(&spec.folders), &mut published);
    let mut run = spec.read(&spec.folders)?;
    let folder = results_folder(&spec.folders)?;
    let is_merged = !run.folders.contains(&folder);
    // A shard's folder may have gone missing since the shards were last merged.
    if is_merged && let Some(merged_before) = records::num_summarized_records(&folder) {
        run.note_lost_records(&folder, merged_before);
    }
    let outputs = publish::output_files(&spec.output, run.info.settings.num_clients);
    for checked in run.folders.iter().chain([&folder]) {
        publish::check_output_files(&outputs, None, Some(checked))?;
    }

    let summary = summarize(&mut run);
    let is_running = running.contains(&folder);
    let has_lost_records = run.has_warning(WarningCode::RecordsMissing);
    // The records' file must agree with the exports, unless it is in use or damaged.
    let is_outdated = is_merged || run.has_changed_records;
    if is_outdated && !is_running && !has_lost_records {
        published.track(records::write_records(&folder, &run.records));
    }
    let may_write = |path: &Path| {
        // What was made from all of the records is worth more than what the rest would give.
        let would_lose_results = has_lost_records && path.exists();
        // A live run writes its own results once its load has ended.
        let is_the_runs_turn = is_running && records::has_load_ended(&folder);
        !would_lose_results && !is_the_runs_turn
    };
    published.write_folder(&run, &summary, &folder, &may_write);
    published.write_outputs(&run, &summary, &outputs);
    Ok(Rebuilt::Run { summary: Box::new(summary), folder, published })
}

/// Finishes the runs that were interrupted, and returns those that are still going.
fn finish_all(folders: &[PathBuf], published: &mut Published) -> Vec<PathBuf> {
    let mut running = Vec::new();
    for folder in folders {
        match finish_interrupted(folder, false) {
            Ok(Some(finished)) => published.extend(finished),
            Ok(None) => running.push(folder.clone()),
            // The records alone still make a report.
            Err(error) => published.errors.push(error),
        }
    }
    running
}

/// The results of several shards go in the folder that the first is in.
fn results_folder(given: &[PathBuf]) -> Result<PathBuf> {
    if let [only] = given {
        return Ok(only.clone());
    }
    let parent = files::folder_of(&files::resolve(&given[0])).to_owned();
    if RunFolder::has_own_results(&parent) {
        let problem = format!("the merged results would overwrite those in {}", parent.display());
        return Err(Error::usage(problem).hint("move the shards into a folder of their own"));
    }
    Ok(parent)
}

fn rebuild_sweep(spec: &RebuildSpec, mut info: SweepInfo, folder: &Path) -> Result<PublishedSweep> {
    let output = &spec.output;
    if !output.export.is_empty() || output.excel_output || output.stats_json_output.is_some() {
        let problem =
            format!("{} is a sweep, which has no records of its own to export", folder.display());
        return Err(Error::usage(problem).hint("name the folder of one of its runs"));
    }
    let markdown = output.markdown.as_deref();
    publish::check_markdown_path(markdown, None, Some(folder))?;
    spec.check_none_is_varied(&info)?;
    spec.amend_command(&mut info.command);
    // A run that was killed is not among the sweep's points, so the folder is searched for runs.
    let points = fs::read_dir(folder).into_iter().flatten().flatten();
    let runs: Vec<PathBuf> = points.flat_map(|point| runs_in(&point.path())).collect();
    let mut finished = Published::default();
    finish_all(&runs, &mut finished);

    let mut summaries = BTreeMap::new();
    for name in info.points.iter().flat_map(|point| &point.runs) {
        let mut run = spec.read(&[folder.join(name)])?;
        summaries.insert(name.clone(), summarize(&mut run));
    }
    let mut sweep = sweep::publish(&info, &summaries, folder, markdown, false);
    sweep.published.errors.extend(finished.errors);
    Ok(sweep)
}

impl RebuildSpec {
    /// Reads the run with this spec's settings.
    fn read(&self, folders: &[PathBuf]) -> Result<Run> {
        let mut run = Run::read_whole(folders, self.allow_incomplete)?;
        self.amend_settings(&mut run.info.settings)?;
        self.amend_command(&mut run.info.command);
        Ok(run)
    }

    fn amend_settings(&self, settings: &mut Settings) -> Result<()> {
        settings.verbose |= self.verbose;
        settings.cache_block_size = self.audit.cache_block_size.or(settings.cache_block_size);
        add_missing(&mut settings.cache_sizes, &self.audit.cache_sizes);
        add_missing(&mut settings.export, &self.output.export);
        if !self.output.percentiles.is_empty() {
            settings.percentiles.clone_from(&self.output.percentiles);
        }
        if let Some(percentages) = &self.warmup_percentages {
            settings.warmup_percentages.clone_from(percentages);
        }
        if !self.checks.slos.is_empty() {
            settings.slo = self.checks.slo_texts();
        }
        if let Some(goodput) = &self.checks.goodput {
            settings.goodput = Some(goodput.text.clone());
        }
        if let Some(weights) = &self.checks.token_weights {
            settings.token_weights = Some(weights.text.clone());
        }
        settings.gpus = self.checks.gpus.or(settings.gpus);
        settings.gpu_hour_cost = self.checks.gpu_hour_cost.or(settings.gpu_hour_cost);
        let given = GivenFlags {
            goodput: settings.goodput.is_some(),
            token_weights: settings.token_weights.is_some(),
            gpus: settings.gpus.is_some(),
            gpu_hour_cost: settings.gpu_hour_cost.is_some(),
        };
        Slo::check_measurable(&settings.slo, given)
    }

    /// The flags whose values take the place of the run's own.
    fn overrides(&self) -> Vec<(&'static str, Vec<String>)> {
        let mut overrides = Vec::new();
        if !self.checks.slos.is_empty() {
            overrides.push(("slo", self.checks.slo_texts()));
        }
        if let Some(goodput) = &self.checks.goodput {
            overrides.push(("goodput", vec![goodput.text.clone()]));
        }
        if let Some(weights) = &self.checks.token_weights {
            overrides.push(("token-weights", vec![weights.text.clone()]));
        }
        if let Some(gpus) = self.checks.gpus {
            overrides.push(("gpus", vec![gpus.to_string()]));
        }
        if let Some(cost) = self.checks.gpu_hour_cost {
            overrides.push(("gpu-hour-cost", vec![cost.to_string()]));
        }
        if let Some(percentages) = &self.warmup_percentages {
            overrides.push(("warmup-percentages", vec![comma_separated(percentages)]));
        }
        if let Some(block_size) = self.audit.cache_block_size {
            overrides.push(("cache-block-size", vec![block_size.to_string()]));
        }
        if !self.output.percentiles.is_empty() {
            overrides.push(("percentiles", vec![comma_separated(&self.output.percentiles)]));
        }
        overrides
    }

    /// Makes the command that the report shows judge the run as this report does.
    fn amend_command(&self, command: &mut Vec<String>) {
        // A library's run has no command, and gets none.
        if command.is_empty() {
            return;
        }
        for (name, values) in self.overrides() {
            let flag = format!("--{name}");
            while let Some(at) = command.iter().position(|word| *word == flag) {
                command.drain(at..command.len().min(at + 2));
            }
            for value in values {
                command.extend([flag.clone(), value]);
            }
        }
        if !self.audit.cache_sizes.is_empty() {
            command.extend(["--cache-sizes".into(), comma_separated(&self.audit.cache_sizes)]);
        }
    }

    /// One value for all points would make the table's labels untrue.
    fn check_none_is_varied(&self, info: &SweepInfo) -> Result<()> {
        let overrides = self.overrides();
        for point in &info.points {
            for (name, _) in point.crossed.iter().chain(&point.varied) {
                if overrides.iter().any(|(overridden, _)| overridden == name) {
                    return Err(Error::usage(format!("--{name}: the sweep varies this setting"))
                        .hint("name the folder of one of its runs"));
                }
            }
        }
        Ok(())
    }
}

fn add_missing<T: Copy + PartialEq>(list: &mut Vec<T>, additions: &[T]) {
    for addition in additions {
        if !list.contains(addition) {
            list.push(*addition);
        }
    }
}

fn comma_separated(values: &[impl ToString]) -> String {
    values.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}
