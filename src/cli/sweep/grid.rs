//! The points that `--vary` and `--cross` describe, each with its own spec.

use clap::ArgAction;

use super::list::{self, MOST_POINTS, too_many};
use crate::base::error::{Error, Result};
use crate::cli::flags::{Flag, Options, find_flag, no_such_flag, run_flags};
use crate::records::NamedValue;
use crate::run::sweep::{SweepPoint, label};
use crate::spec::{RunSpec, StartAt};

/// These say where results go, and change no run.
const NOT_VARIED: [&str; 6] =
    ["out-dir", "config", "name", "output-file", "stats-json-output", "markdown"];

/// A name with the values that it takes.
struct Dimension<'a> {
    name: String,
    /// A name that only fills a placeholder in `--launch` has no flag.
    flag: Option<&'a Flag>,
    values: Vec<String>,
}

/// There is a series for each combination of the crossed values, with a point for each step of the
/// varied ones.
pub fn series(base: &Options) -> Result<Vec<Vec<SweepPoint>>> {
    let flags = run_flags();
    let sweep = &base.sweep;
    let is_range_searched = sweep.search && sweep.vary.len() == 1;
    let mut varied = Vec::new();
    for text in &sweep.vary {
        let dimension = Dimension::parse(text, &flags, base, is_range_searched);
        varied.push(dimension.map_err(|error| error.at("--vary"))?);
    }
    let mut crossed = Vec::new();
    for text in &sweep.cross {
        let dimension = Dimension::parse(text, &flags, base, false);
        crossed.push(dimension.map_err(|error| error.at("--cross"))?);
    }
    let all: Vec<&Dimension> = crossed.iter().chain(&varied).collect();
    check_size(&varied, &crossed, &all)?;

    let steps = steps(&varied, sweep.search)?;
    let mut series = Vec::new();
    for crossing in crossings(&crossed) {
        let points = steps.iter().map(|step| point(base, &all, crossing.clone(), step.clone()));
        series.push(points.collect::<Result<_>>()?);
    }
    Ok(series)
}

fn check_size(varied: &[Dimension], crossed: &[Dimension], all: &[&Dimension]) -> Result<()> {
    for (position, dimension) in all.iter().enumerate() {
        if all[..position].iter().any(|earlier| earlier.name == dimension.name) {
            return Err(Error::usage(format!("{} is varied twice", dimension.name)));
        }
    }
    let num_steps = varied[0].values.len();
    if let Some(other) = varied.iter().find(|dimension| dimension.values.len() != num_steps) {
        return Err(Error::usage(format!(
            "--vary: {} has {num_steps} values and {} has {}, but they go in step",
            varied[0].name,
            other.name,
            other.values.len()
        ))
        .hint("give each as many, or use --cross for every combination"));
    }
    let mut num_points = num_steps;
    for dimension in crossed {
        num_points = num_points.saturating_mul(dimension.values.len());
    }
    if num_points > MOST_POINTS { Err(too_many()) } else { Ok(()) }
}

/// The varied values, in step. A search needs them in ascending order.
fn steps(varied: &[Dimension], is_search: bool) -> Result<Vec<Vec<NamedValue>>> {
    let mut steps: Vec<Vec<NamedValue>> = Vec::new();
    for position in 0..varied[0].values.len() {
        let step: Vec<NamedValue> =
            varied.iter().map(|dimension| dimension.choice(position)).collect();
        if steps.contains(&step) {
            let (name, value) = &step[0];
            return Err(Error::usage(format!("--vary: {name} has the value {value} twice"))
                .hint("use --repeats"));
        }
        steps.push(step);
    }
    if is_search {
        let size = list::size_of_value(&varied[0].values);
        steps.sort_by(|a, b| size(&a[0].1).total_cmp(&size(&b[0].1)));
    }
    Ok(steps)
}

/// Every combination of the crossed values. Without any, there is one combination, which is empty.
fn crossings(crossed: &[Dimension]) -> Vec<Vec<NamedValue>> {
    let mut crossings = vec![Vec::new()];
    for dimension in crossed {
        let mut longer = Vec::new();
        for crossing in &crossings {
            for position in 0..dimension.values.len() {
                longer.push([&crossing[..], &[dimension.choice(position)]].concat());
            }
        }
        crossings = longer;
    }
    crossings
}

/// The dimensions are in the order of the choices: the crossed ones, and then the varied ones.
fn point(
    base: &Options,
    dimensions: &[&Dimension],
    crossed: Vec<NamedValue>,
    varied: Vec<NamedValue>,
) -> Result<SweepPoint> {
    let mut options = base.clone();
    let choices = [&crossed[..], &varied].concat();
    for (dimension, (name, value)) in dimensions.iter().zip(&choices) {
        if let Some(flag) = dimension.flag {
            flag.set_texts(&mut options, &[value]).map_err(|error| error.at(label(&choices)))?;
            options.mark_given(flag.name());
        }
        if let Some(command) = &mut options.spec.server.launch {
            for placeholder in placeholders(name) {
                *command = command.replace(&placeholder, value);
            }
        }
    }
    if options.sweep.search {
        start_in_steady_state(&mut options.spec);
    }
    Ok(SweepPoint { crossed, varied, spec: options.spec })
}

/// A search's runs are short. From their first turns, users would have short prompts throughout, and
/// the server would seem to hold far more of them.
fn start_in_steady_state(spec: &mut RunSpec) {
    let load = &mut spec.load;
    let has_own_opening = load.preset.is_some() || load.warmup_step || load.ramp_up.is_some();
    if load.users.is_some() && !has_own_opening && !spec.checks.verify_output {
        load.start_at.get_or_insert(StartAt { from: 0.0, to: 1.0 }.into());
    }
}

/// The ways in which a name may stand in `--launch`.
fn placeholders(name: &str) -> [String; 2] {
    [name.replace('_', "-"), name.replace('-', "_")].map(|name| format!("{{{name}}}"))
}

impl<'a> Dimension<'a> {
    fn parse(text: &str, flags: &'a [Flag], base: &Options, is_searched: bool) -> Result<Self> {
        let Some((given, list)) = text.split_once('=') else {
            return Err(Error::usage("expected a name and its values, as in num-clients=1,2,4"));
        };
        let flag = find_flag(flags, given);
        let name = flag.map_or(given.trim(), Flag::name).to_owned();
        let launch = base.spec.server.launch.as_deref().unwrap_or("");
        let is_placeholder = placeholders(&name).iter().any(|own| launch.contains(own));
        match flag {
            Some(flag) if !can_vary(flag, base) => {
                return Err(Error::usage(format!("--{name} cannot be varied")));
            }
            None if !is_placeholder => {
                let hint = format!("for a setting of the server's own, put {{{name}}} in --launch");
                return Err(no_such_flag(flags, &name).hint(hint));
            }
            _ => {}
        }

        let try_value =
            |flag: &Flag, value: &str| flag.set_texts(&mut Options::default(), &[value]);
        let accepts = |value: &str| flag.map(|flag| try_value(flag, value).is_ok());
        let values = list::values(list, is_searched, accepts).map_err(|error| error.at(&name))?;
        for value in &values {
            if let Some(flag) = flag {
                try_value(flag, value).map_err(|error| error.at(format!("{name}={value}")))?;
            }
            // The value goes into a shell command as it is.
            let is_plain =
                value.chars().all(|c| c.is_ascii_alphanumeric() || "._-+:/%".contains(c));
            if is_placeholder && !is_plain {
                return Err(Error::usage(format!(
                    "{name}={value}: a value for --launch may hold only letters, digits and . _ - \
                     + : / %"
                )));
            }
        }
        Ok(Self { name, flag, values })
    }

    fn choice(&self, position: usize) -> NamedValue {
        (self.name.clone(), self.values[position].clone())
    }
}

/// A secret can't be varied, since values end up in folders' names and in tables.
fn can_vary(flag: &Flag, base: &Options) -> bool {
    let would_replace_prompt = flag.name() == "input-file" && base.spec.input.prompt().is_some();
    matches!(flag.arg().get_action(), ArgAction::Set)
        && !flag.is_secret
        && !NOT_VARIED.contains(&flag.name())
        && !would_replace_prompt
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;
    use crate::run::sweep::Bisection;

    proptest! {
        #![proptest_config(property_config())]

        #[test]
        fn a_search_lands_within_five_percent_in_ten_runs(low in 1..100u32, span in 1..1_000_000u32, at in 0.0..1.0f64, fractions: bool) {
            let (low, high) = (f64::from(low), f64::from(low + span));
            let limit = low * (high / low).powf(at);
            let values = list::values(&format!("{low},{high}"), true, |_| Some(fractions)).unwrap();
            let grid: Vec<f64> = values.iter().map(|value| value.parse().unwrap()).collect();
            let mut bisection = Bisection::new(grid.len());
            let mut runs = 0;
            let mut best: f64 = 0.0;
            while let Some(point) = bisection.next_point() {
                runs += 1;
                bisection.record(point, grid[point] <= limit);
                if grid[point] <= limit {
                    best = best.max(grid[point]);
                }
            }
            let densest = if fractions { limit } else { limit.floor() };
            prop_assert!(runs <= 10 && (0.95 * densest..=densest).contains(&best));
        }
    }
}
