//! Running a sweep's points.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::folder;
use super::publish::{PublishedSweep, publish};
use super::search::{Bisection, FURTHER_SEEDS};
use super::spec::{SweepPoint, SweepSpec};
use crate::analysis::sweep::passes;
use crate::analysis::{self, Summary};
use crate::base::error::{Error, Result};
use crate::records::{Reason, Run, SavedPoint, Status, SweepInfo};
use crate::report::{console, point_outcome};
use crate::run::execute::execute as execute_run;
use crate::run::finish::finish_interrupted;
use crate::run::publish::check_markdown_path;
use crate::run::session::{Session, SessionState};

pub struct SweepEnd {
    /// There is no table if no point was run.
    pub table: Option<PublishedSweep>,
    /// An error here has kept the rest of the points from being run.
    pub result: Result<()>,
}

struct SweepRunner<'a> {
    spec: &'a SweepSpec,
    session: &'a Session,
    folder: PathBuf,
    info: SweepInfo,
    /// The key is the series and the step, which keeps the table in the grid's order.
    points: BTreeMap<(usize, usize), SavedPoint>,
    summaries: BTreeMap<PathBuf, Summary>,
    has_sent_load: bool,
}

/// Call it once the points are checked. `command` is what the report shows as the way to repeat the sweep.
pub fn execute(spec: &SweepSpec, command: Vec<String>, session: &Session) -> Result<SweepEnd> {
    let output = &spec.base.output;
    let markdown = output.markdown.as_deref();
    check_markdown_path(markdown, spec.base.input.path(), output.out_dir.as_deref())?;
    let (folder, info) = folder::open(spec)?;
    let _lock = folder::lock(&folder)?;
    let mut runner = SweepRunner {
        spec,
        session,
        folder,
        info: SweepInfo { is_search: spec.is_search, command, ..info },
        points: BTreeMap::new(),
        summaries: BTreeMap::new(),
        has_sent_load: false,
    };
    runner.note(&format!("Sweep folder: {}", runner.folder.display()));

    let result = runner.run_all();
    let SweepRunner { folder, mut info, summaries, has_sent_load, .. } = runner;
    if summaries.is_empty() {
        return Ok(SweepEnd { table: None, result });
    }
    info.is_finished = result.is_ok();
    let saved = info.write(&folder);
    let was_done_before = info.is_finished && !has_sent_load;
    Ok(SweepEnd {
        table: Some(publish(&info, &summaries, &folder, markdown, was_done_before)),
        result: result.and(saved),
    })
}

impl SweepRunner<'_> {
    fn note(&self, text: &str) {
        if self.spec.base.display.progress {
            console::note(text);
        }
    }

    fn run_all(&mut self) -> Result<()> {
        for series in 0..self.spec.series.len() {
            if self.spec.is_search {
                self.search(series)?;
                continue;
            }
            // Going round by round lets a drift of the server touch all points alike.
            for repeat in 0..self.spec.repeats {
                for step in 0..self.spec.series[series].len() {
                    self.run_repeat(series, step, repeat)?;
                }
            }
        }
        Ok(())
    }

    fn search(&mut self, series: usize) -> Result<()> {
        let mut bisection = Bisection::new(self.spec.series[series].len());
        while let Some(step) = bisection.next_point() {
            bisection.record(step, self.settle(series, step)?);
        }
        Ok(())
    }

    /// Returns whether all of a point's runs passed. One miss settles it.
    ///
    /// The highest point that passes once has most often been lucky, and would fail a long run. So a
    /// narrow pass is tried again with other seeds, which give other users.
    fn settle(&mut self, series: usize, step: usize) -> Result<bool> {
        let mut is_narrow = false;
        for repeat in 0..self.spec.repeats {
            let summary = self.run_repeat(series, step, repeat)?;
            if !passes(summary) {
                return Ok(false);
            }
            is_narrow |= summary.is_close_call();
        }
        if !is_narrow {
            return Ok(true);
        }
        self.note(&format!("That pass may be luck, so {FURTHER_SEEDS} other seeds must pass too."));
        for offset in 1..=FURTHER_SEEDS {
            let point = self.spec.series[series][step].with_seed_raised(offset);
            let mut choices = point.choices();
            choices.push(("seed".into(), point.spec.input.reading.seed.to_string()));
            let name = folder::run_name(&choices, 0, 1);
            if !passes(self.run_point((series, step), &point, name)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn run_repeat(&mut self, series: usize, step: usize, repeat: usize) -> Result<&Summary> {
        let point = &self.spec.series[series][step];
        let name = folder::run_name(&point.choices(), repeat, self.spec.repeats);
        self.run_point((series, step), point, name)
    }

    /// A run that an earlier try has completed is not run again.
    fn run_point(
        &mut self,
        place: (usize, usize),
        point: &SweepPoint,
        name: PathBuf,
    ) -> Result<&Summary> {
        let summary = match self.completed_earlier(point, &name)? {
            Some(summary) => {
                self.note(&format!("{}: done before", name.display()));
                summary
            }
            None => self.run_anew(point, &name).map_err(|error| error.at(point.label()))?,
        };

        if !summary.slos.is_empty() {
            self.note(&point_outcome(&name, &summary));
        }

        let new = SavedPoint {
            crossed: point.crossed.clone(),
            varied: point.varied.clone(),
            runs: Vec::new(),
        };
        self.points.entry(place).or_insert(new).runs.push(name.clone());
        self.summaries.insert(name.clone(), summary);
        self.info.points = self.points.values().cloned().collect();
        self.info.write(&self.folder)?;
        // A cancelled sweep still has its table to write.
        self.session.cancel.check()?;
        self.session.set_state(SessionState::Preparing);
        // A signal between the last two lines has found the old state, and so has not ended the process.
        self.session.cancel.check()?;
        Ok(&self.summaries[&name])
    }

    /// The summary of the run that an earlier try has left, if it can be used.
    fn completed_earlier(&mut self, point: &SweepPoint, name: &Path) -> Result<Option<Summary>> {
        let folder = self.folder.join(name);
        let finished = finish_interrupted(&folder, !self.spec.base.display.progress);
        let is_finished = matches!(finished, Ok(Some(published)) if published.errors.is_empty());
        let Ok(mut run) = Run::read(&folder) else { return Ok(None) };
        let summary = analysis::summarize(&mut run);
        if !is_finished || summary.status != Status::Complete {
            return Ok(None);
        }
        // A run that was killed in its audit has not put its input among those that are watched.
        if let Some(input) = folder::new_input(&point.spec, &self.info)? {
            if self.info.latest_input.as_ref() != Some(&input) {
                return Ok(None);
            }
            self.info.inputs.insert(input.0, input.1);
        }
        Ok(Some(summary))
    }

    fn run_anew(&mut self, point: &SweepPoint, name: &Path) -> Result<Summary> {
        if self.has_sent_load {
            std::thread::sleep(self.spec.pause);
        }
        self.has_sent_load = true;
        self.note(&format!("\n{}", name.display()));
        folder::set_aside(&self.folder, name)?;
        let mut spec = point.run_spec();
        // The Markdown is of the whole sweep.
        spec.output.markdown = None;
        spec.output.move_into(self.folder.join(name));
        self.info.latest_input = folder::new_input(&spec, &self.info)?;
        self.info.write(&self.folder)?;

        let mut finished = execute_run(spec, self.session, None)?;
        finished.upload(&self.session.cancel);
        for error in &finished.published.errors {
            console::error(error);
        }
        let summary = finished.summary;
        if let Some((path, digest)) = self.info.latest_input.take()
            && summary.status == Status::Complete
        {
            self.info.inputs.insert(path, digest);
        }
        // A fault of this machine says nothing of the server, and a search must not go by it.
        let own_faults =
            [Reason::WorkerDied, Reason::WorkerFrozen, Reason::WriteFailed, Reason::ClientLimit];
        if own_faults.contains(&summary.ending.reason) {
            return Err(Error::system(summary.ending.message)
                .hint("give the same command again to resume the sweep"));
        }
        // A point that the server could not bear is a result, and the sweep goes on.
        if summary.status == Status::Failed {
            console::error(&Error::server(&summary.ending.message));
        } else if !finished.published.errors.is_empty() {
            return Err(Error::system("its results could not be written"));
        }
        Ok(summary)
    }
}
