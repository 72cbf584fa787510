//! The points that `--vary` and `--cross` describe, and the order in which a search tries them.

use clap::{ArgAction, Args, Command};

use super::list::{self, MOST_POINTS, too_many};
use crate::base::error::{Error, Result};
use crate::cli::config::{check_value, find_flag, no_such_flag};
use crate::cli::flags::RunFlags;
use crate::records::Choice;

/// These say where results go, and change no run.
const NOT_VARIED: [&str; 5] = ["out_dir", "config", "name", "output_file", "stats_json_output"];
/// Values end up in folders' names and in tables.
const MAY_BE_SECRET: [&str; 8] = [
    "api_key",
    "url",
    "proxy",
    "launch",
    "extra_args",
    "query_template",
    "prompt",
    "system_prompt",
];

pub struct Grid {
    /// Every combination of the crossed values; one empty one if there are none.
    pub crossings: Vec<Vec<Choice>>,
    /// The varied values, in step.
    pub steps: Vec<Vec<Choice>>,
    /// The names that are flags, and not only placeholders.
    pub flags: Vec<String>,
}

struct Axis {
    name: String,
    is_flag: bool,
    values: Vec<String>,
}

impl Grid {
    pub fn new(
        varied: &[String],
        crossed: &[String],
        launch: Option<&str>,
        is_search: bool,
    ) -> Result<Self> {
        let read = |flag: &'static str, texts: &[String], is_searched: bool| {
            texts
                .iter()
                .map(|text| Axis::parse(text, launch, is_searched).map_err(|error| error.at(flag)))
                .collect::<Result<Vec<_>>>()
        };
        let (varied, crossed) = (
            read("--vary", varied, is_search && varied.len() == 1)?,
            read("--cross", crossed, false)?,
        );
        let all = || varied.iter().chain(&crossed);
        if let Some(twice) =
            all().find(|axis| all().filter(|other| other.name == axis.name).count() > 1)
        {
            return Err(Error::usage(format!("{} is varied twice", twice.name)));
        }
        let count = varied[0].values.len();
        if let Some(other) = varied.iter().find(|axis| axis.values.len() != count) {
            return Err(Error::usage(format!(
                "--vary: {} has {count} values and {} has {}, but they go in step",
                varied[0].name,
                other.name,
                other.values.len()
            ))
            .hint("give each as many, or use --cross for every combination"));
        }
        if crossed.iter().fold(count, |points, axis| points.saturating_mul(axis.values.len()))
            > MOST_POINTS
        {
            return Err(too_many());
        }
        let mut steps: Vec<Vec<Choice>> =
            (0..count).map(|at| varied.iter().map(|axis| axis.choice(at)).collect()).collect();
        if let Some(twice) = steps.iter().enumerate().find(|(at, step)| steps[..*at].contains(step))
        {
            return Err(Error::usage(format!(
                "--vary: {} has the value {} twice",
                twice.1[0].0, twice.1[0].1
            ))
            .hint("use --repeats"));
        }
        if is_search {
            let size = list::measure(&varied[0].values);
            steps.sort_by(|a, b| size(&a[0].1).total_cmp(&size(&b[0].1)));
        }
        let cross = |crossings: Vec<Vec<Choice>>, axis: &Axis| {
            crossings
                .iter()
                .flat_map(|known| {
                    (0..axis.values.len()).map(move |at| [&known[..], &[axis.choice(at)]].concat())
                })
                .collect()
        };
        let flags = all().filter(|axis| axis.is_flag).map(|axis| axis.name.clone()).collect();
        Ok(Self { crossings: crossed.iter().fold(vec![Vec::new()], cross), steps, flags })
    }
}

/// The ways that a name may stand in `--launch`.
pub fn placeholders(name: &str) -> [String; 2] {
    [name.replace('_', "-"), name.replace('-', "_")].map(|name| format!("{{{name}}}"))
}

impl Axis {
    fn parse(text: &str, launch: Option<&str>, is_searched: bool) -> Result<Self> {
        let (given, written) = text.split_once('=').ok_or_else(|| {
            Error::usage("expected a name and its values, as in num-clients=1,2,4")
        })?;
        let command = RunFlags::augment_args(Command::new(""));
        let flag = find_flag(&command, given);
        let name = flag.and_then(|flag| flag.get_long()).unwrap_or(given.trim()).to_owned();
        let is_placeholder = launch
            .is_some_and(|launch| placeholders(&name).iter().any(|place| launch.contains(place)));
        match flag {
            None if !is_placeholder => {
                return Err(no_such_flag(&command, &name).hint(format!(
                    "for a setting of the server's own, put {{{name}}} in --launch"
                )));
            }
            Some(flag)
                if !matches!(flag.get_action(), ArgAction::Set)
                    || NOT_VARIED.iter().chain(&MAY_BE_SECRET).any(|id| flag.get_id() == id) =>
            {
                return Err(Error::usage(format!("--{name} cannot be varied")));
            }
            _ => {}
        }
        let accepts = |value: &str| flag.map(|flag| check_value(flag, value).is_ok());
        let values =
            list::values(written, is_searched, accepts).map_err(|error| error.at(&name))?;
        for value in &values {
            flag.map_or(Ok(()), |flag| check_value(flag, value))
                .map_err(|error| error.at(format!("{name}={value}")))?;
            // It goes into a shell command as it is.
            if is_placeholder
                && !value.chars().all(|c| c.is_ascii_alphanumeric() || "._-+:/%".contains(c))
            {
                return Err(Error::usage(format!(
                    "{name}={value}: a value for --launch may hold only letters, digits and . _ - \
                     + : / %"
                )));
            }
        }
        Ok(Self { name, is_flag: flag.is_some(), values })
    }

    fn choice(&self, at: usize) -> Choice {
        (self.name.clone(), self.values[at].clone())
    }
}

/// Finds the last place that passes, given that none passes after one has failed.
pub fn bisect(
    count: usize,
    mut passes: impl FnMut(usize) -> Result<bool>,
) -> Result<Option<usize>> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = (low + high - 1) / 2;
        match passes(middle)? {
            true => low = middle + 1,
            false => high = middle,
        }
    }
    Ok(low.checked_sub(1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;

    proptest! {
        #![proptest_config(property_config())]

        #[test]
        fn a_search_lands_within_five_percent_in_ten_runs(low in 1..100u32, span in 1..1_000_000u32, at in 0.0..1.0f64, fractions: bool) {
            let (low, high) = (f64::from(low), f64::from(low + span));
            let limit = low * (high / low).powf(at);
            let values = list::values(&format!("{low},{high}"), true, |_| Some(fractions)).unwrap();
            let grid: Vec<f64> = values.iter().map(|value| value.parse().unwrap()).collect();
            let mut runs = 0;
            let best = bisect(grid.len(), |at| {
                runs += 1;
                Ok(grid[at] <= limit)
            });
            let densest = if fractions { limit } else { limit.floor() };
            prop_assert!(runs <= 10 && (0.95 * densest..=densest).contains(&grid[best.unwrap().unwrap()]));
        }
    }
}
