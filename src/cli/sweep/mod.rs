//! `convbench sweep`

mod folder;
mod grid;
mod list;
mod points;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use serde_json::json;

use grid::Grid;
use points::{Points, label};

use super::flags::RunFlags;
use super::run::{self, Ended, Session};
use super::{prepare, values};
use crate::analysis::{self, Summary, sweep::passes};
use crate::base::error::{Error, Exit, Result};
use crate::base::files;
use crate::base::text::{counted, printable};
use crate::dialect::Api;
use crate::records::{Choice, Point, REPORT_FILE, Run, SUMMARY_FILE, Status, SweepInfo};
use crate::report::{console, dry_run_text, print_json, sweep_page, sweep_text};

#[derive(Args)]
pub struct SweepFlags {
    /// A flag and its values, such as num-clients=1,2,4 or k=16..64:16. Several go in step. A name may
    /// also fill a {placeholder} in --launch
    #[arg(long, value_name = "NAME=VALUES", required = true)]
    vary: Vec<String>,

    /// Like --vary, but each value is combined with all the other points; repeatable
    #[arg(long, value_name = "NAME=VALUES")]
    cross: Vec<String>,

    /// Find the highest value that meets every --slo, by bisection. Two values stand for all between them
    #[arg(long, requires = "slo")]
    search: bool,

    /// Runs for each point
    #[arg(long, value_name = "N", default_value = "1", value_parser = values::positive)]
    repeats: usize,

    /// Wait this long between runs
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = values::seconds)]
    pause: f64,

    #[command(flatten)]
    run: RunFlags,
}

impl SweepFlags {
    fn command(&self) -> Result<Vec<String>> {
        let lists = [("--vary", &self.vary), ("--cross", &self.cross)].into_iter();
        let lists = lists.flat_map(|(flag, lists)| {
            lists.iter().flat_map(move |list| [flag.to_owned(), list.clone()])
        });
        let others = [
            self.search.then(|| "--search".to_owned()),
            (self.repeats > 1).then(|| format!("--repeats={}", self.repeats)),
            (self.pause > 0.0).then(|| format!("--pause={}", self.pause)),
        ];
        Ok(["sweep".to_owned()]
            .into_iter()
            .chain(lists)
            .chain(others.into_iter().flatten())
            .chain(prepare::command(&self.run)?)
            .collect())
    }
}

struct Sweep<'a> {
    flags: &'a SweepFlags,
    points: Points<'a>,
    session: Session,
    folder: PathBuf,
    info: SweepInfo,
    summaries: BTreeMap<PathBuf, Summary>,
    has_run: bool,
}

/// `arguments` are those after the command's name.
pub fn execute(flags: SweepFlags, arguments: &[OsString]) -> Result<Exit> {
    let grid =
        Grid::new(&flags.vary, &flags.cross, flags.run.server.launch.as_deref(), flags.search)?;
    let points = Points { arguments, grid: &grid };
    let largest = points.check()?;
    let largest_flags = points.flags(&largest)?;
    if flags.run.output.dry_run {
        return print_plan(&flags, &points, &largest, &largest_flags);
    }
    // Without a model's name, some of the input's checks have to wait for the server.
    if largest_flags.input.model.is_some()
        || largest_flags.server.api() != Api::Completions
            && !largest_flags.input.reading.needs_tokenizer()
    {
        prepare::dry_run(&largest_flags).map_err(|error| error.at(label(&largest)))?;
    }

    let (folder, info) = folder::open(&flags.run, flags.repeats)?;
    let info = SweepInfo { is_search: flags.search, command: flags.command()?, ..info };
    let mut sweep = Sweep {
        flags: &flags,
        points,
        session: Session::start()?,
        folder,
        info,
        summaries: BTreeMap::new(),
        has_run: false,
    };
    sweep.note(&format!("Sweep folder: {}", sweep.folder.display()));
    if SweepInfo::read(&sweep.folder)?.is_none() {
        sweep.info.write(&sweep.folder)?;
    }
    let result = grid.crossings.iter().try_for_each(|crossed| sweep.run_crossing(crossed));
    sweep.info.is_finished = result.is_ok();
    let published = (!sweep.info.points.is_empty()).then(|| {
        sweep.info.write(&sweep.folder)?;
        publish(&sweep.info, &sweep.summaries, &sweep.folder, flags.run.output.results.json)
    });
    sweep.session.exit(result.and(published.unwrap_or(Ok(Exit::Success))))
}

fn print_plan(
    flags: &SweepFlags,
    points: &Points,
    largest: &[Choice],
    largest_flags: &RunFlags,
) -> Result<Exit> {
    let plan = prepare::dry_run(largest_flags).map_err(|error| error.at(label(largest)))?;
    let (grid, labels) = (points.grid, Vec::from_iter(points.all().map(|choices| label(&choices))));
    let tried = if flags.search { grid.steps.len().ilog2() as usize + 1 } else { grid.steps.len() };
    let runs = grid.crossings.len() * tried * flags.repeats;
    let listed = match flags.search {
        true => format!(
            "A search of at most {}, from {} to {}.",
            counted(runs, "run"),
            labels[0],
            labels[labels.len() - 1]
        ),
        false => format!("{}:\n  {}", counted(runs, "run"), labels.join("\n  ")),
    };
    match flags.run.output.results.json {
        true => print_json(
            &json!({"runs": runs, "points": labels, "plan_of": label(largest), "plan": plan}),
        ),
        false => console::result(&format!(
            "{}\n\nThe plan for {}. {}",
            printable(&listed),
            label(largest),
            dry_run_text(&plan)
        )),
    }
    .map(|()| Exit::Success)
}

impl Sweep<'_> {
    fn note(&self, text: &str) {
        if !self.flags.run.output.quiet {
            console::note(text);
        }
    }

    fn run_crossing(&mut self, crossed: &[Choice]) -> Result<()> {
        let (steps, repeats) = (&self.points.grid.steps, self.flags.repeats);
        if self.flags.search {
            // One miss settles a point.
            let passes = |step| {
                (0..repeats)
                    .try_fold(true, |passed, repeat| Ok(passed && self.run(crossed, step, repeat)?))
            };
            return grid::bisect(steps.len(), passes).map(drop);
        }
        // Round by round, so that a drift of the server touches all points alike.
        (0..repeats).try_for_each(|repeat| {
            (0..steps.len()).try_for_each(|step| self.run(crossed, step, repeat).map(drop))
        })
    }

    /// Returns whether the run passed.
    fn run(&mut self, crossed: &[Choice], step: usize, repeat: usize) -> Result<bool> {
        let varied = &self.points.grid.steps[step];
        let choices = [crossed, varied].concat();
        let name = folder::run_name(&choices, (self.flags.repeats > 1).then_some(repeat));
        let earlier =
            Run::read(&self.folder.join(&name)).ok().map(|mut run| analysis::summarize(&mut run));
        let summary = match earlier.filter(|summary| summary.status == Status::Complete) {
            Some(summary) => {
                self.note(&format!("{}: done before", name.display()));
                summary
            }
            None => self.replay(&choices, &name).map_err(|error| error.at(label(&choices)))?,
        };
        let passed = passes(&summary);
        self.enter(
            Point { crossed: crossed.into(), varied: varied.clone(), runs: Vec::new() },
            name.clone(),
        );
        self.summaries.insert(name, summary);
        self.info.write(&self.folder)?;
        self.session.signals.hand_back();
        match self.session.signals.first() {
            Some(_) => Err(Error::system("the sweep was stopped")),
            None => Ok(passed),
        }
    }

    fn replay(&mut self, choices: &[Choice], name: &Path) -> Result<Summary> {
        if std::mem::replace(&mut self.has_run, true) {
            std::thread::sleep(Duration::from_secs_f64(self.flags.pause));
        }
        self.note(&format!("\n{}", name.display()));
        folder::set_aside(&self.folder, name)?;
        let (mut flags, folder) = (self.points.flags(choices)?, self.folder.join(name));
        flags.output.move_into(folder);
        flags.output.results.is_silent = true;
        let input = folder::new_input(&flags, &self.info)?;
        let ended = run::replay(&flags, None, &mut self.session, None)?;
        self.info.inputs.extend(input.filter(|_| ended.summary.status == Status::Complete));
        match ended {
            Ended { summary, exit: Exit::Failure, .. } if summary.status != Status::Failed => {
                Err(Error::system("its results could not be written"))
            }
            ended => Ok(ended.summary),
        }
    }

    /// Keeps the points in the grid's order, whatever order they are run in.
    fn enter(&mut self, point: Point, run: PathBuf) {
        let Grid { crossings, steps, .. } = self.points.grid;
        let place = |point: &Point| {
            (
                crossings.iter().position(|own| *own == point.crossed),
                steps.iter().position(|own| *own == point.varied),
            )
        };
        let points = &mut self.info.points;
        let at = points.binary_search_by_key(&place(&point), place).unwrap_or_else(|at| {
            points.insert(at, point);
            at
        });
        points[at].runs.push(run);
    }
}

/// Writes and prints the table.
pub fn publish(
    info: &SweepInfo,
    summaries: &BTreeMap<PathBuf, Summary>,
    folder: &Path,
    json: bool,
) -> Result<Exit> {
    let sweep = analysis::sweep::summarize(info, summaries);
    let written = files::replace_with_json(&folder.join(SUMMARY_FILE), &sweep)
        .and(sweep_page(&sweep, &info.command).write(&folder.join(REPORT_FILE)));
    if json { print_json(&sweep) } else { console::result(&sweep_text(&sweep)) }.and(written)?;
    sweep.warnings.iter().for_each(|warning| console::warning(warning.code, &warning.message));
    let has_missed = match info.is_search {
        true => sweep.search.iter().any(|found| found.best.is_none()),
        false => sweep.points.iter().any(|row| row.passed == Some(false)),
    };
    Ok(match sweep.status {
        Status::Failed => Exit::Failure,
        _ if has_missed => Exit::CheckFailed,
        _ => Exit::Success,
    })
}
