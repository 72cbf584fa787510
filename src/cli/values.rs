//! Parsers for flags' values.

use crate::base::shard::Shard;
use crate::plan::ThinkTime;
use crate::records::MOST_SHARDS;

/// A year: far beyond any run, and far below where time arithmetic overflows.
const LONGEST_SECONDS: f64 = 365.0 * 86_400.0;

pub fn positive(text: &str) -> Result<usize, String> {
    let number = text.trim().parse::<u32>().ok().filter(|&number| number > 0);
    number
        .map(|number| number as usize)
        .ok_or_else(|| format!("expected a whole number from 1 to {}", u32::MAX))
}

/// From `410000`, `410k` or `1.5M`.
pub fn tokens(text: &str) -> Result<usize, String> {
    let tokens = with_unit(&text.to_uppercase(), &[("K", 1e3), ("M", 1e6), ("B", 1e9), ("", 1.0)]);
    let tokens = tokens.filter(|tokens| (0.0..=1e15).contains(tokens));
    tokens
        .map(|tokens| tokens.round() as usize)
        .ok_or_else(|| "expected a number of tokens, such as 50000, 400k or 3M".into())
}

fn with_unit(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    units.iter().find_map(|(suffix, scale)| {
        Some(text.trim().strip_suffix(suffix)?.trim().parse::<f64>().ok()? * scale)
    })
}

pub fn header_name(text: &str) -> Result<String, String> {
    let name = http::HeaderName::try_from(text.trim());
    name.map(|_| text.trim().to_owned())
        .map_err(|_| "expected a header's name, such as X-Replica".into())
}

pub fn not_negative(text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| (0.0..=1e9).contains(number));
    number.ok_or_else(|| "expected a number from 0 to 1e9".into())
}

pub fn finite(text: &str) -> Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| "expected a number".into())
}

/// From `0.05` or `5%`.
pub fn share(text: &str) -> Result<f64, String> {
    let share = text
        .trim()
        .strip_suffix('%')
        .map_or_else(|| finite(text), |percent| Ok(finite(percent)? / 100.0));
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| "expected a share from 0 to 1, or a percentage such as 5%".into())
}

/// From `0.1` or `10%`, and up to any percentage.
pub fn ratio(text: &str) -> Result<f64, String> {
    match text.trim().strip_suffix('%') {
        Some(percent) => Ok(not_negative(percent)? / 100.0),
        None => share(text),
    }
}

/// A rate or a factor.
pub fn above_zero(text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| (1e-9..=1e9).contains(number));
    number.ok_or_else(|| "expected a number above 0, up to 1e9".into())
}

/// A value with the text that it was read from, which is how the settings show it.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(transparent)]
pub struct Spelled<T> {
    text: String,
    #[serde(skip)]
    pub value: T,
}

pub fn burstiness(text: &str) -> Result<Spelled<f64>, String> {
    let value = text.trim().parse().ok().filter(|&shape| shape >= 0.001);
    let value = value.ok_or(
        "expected a number from 0.001 up, or inf: 1 is Poisson, less is bursty, and inf is even",
    )?;
    Ok(Spelled { text: text.trim().into(), value })
}

pub fn think_time(text: &str) -> Result<Spelled<ThinkTime>, String> {
    let text = text.trim();
    let value = match (text.strip_prefix("exp:"), text.split_once("..").unwrap_or((text, text))) {
        (Some(mean), _) => seconds(mean).ok().map(|mean| ThinkTime::Exponential { mean }),
        (None, (least, most)) => seconds(least)
            .ok()
            .zip(seconds(most).ok())
            .filter(|(least, most)| least <= most)
            .map(|(least, most)| ThinkTime::Between(least, most)),
    };
    Ok(Spelled {
        text: text.into(),
        value: value
            .ok_or("expected a time such as 2s, exp:2s for a mean, or a range such as 1s..5s")?,
    })
}

pub fn shard(text: &str) -> Result<Shard, String> {
    shard_in(text, |name| std::env::var(name).ok())
}

/// From `1/4`, or from `auto` or `auto/4` and the scheduler's variables.
fn shard_in(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Shard, String> {
    let number = |text: &str| text.trim().parse::<usize>().ok();
    let (index, count) =
        text.split_once('/').map_or((text, None), |(index, count)| (index, Some(count)));
    let malformed = "expected I/N such as 0/4, auto, or auto/N";
    let given = count.map(|count| number(count).ok_or(malformed)).transpose()?;
    let (index, count) = match index.trim() {
        "auto" => ask_scheduler(given, |name| number(&variable(name)?))?,
        index => number(index).zip(given).ok_or(malformed)?,
    };
    match index < count && count <= MOST_SHARDS {
        true => Ok(Shard { index, count }),
        false => Err(format!(
            "there is no shard {index}/{count}: I counts from 0 to N - 1, and N is at most \
             {MOST_SHARDS}"
        )),
    }
}

/// The index and the count of shards.
fn ask_scheduler(
    given_count: Option<usize>,
    variable: impl Fn(&str) -> Option<usize>,
) -> Result<(usize, usize), String> {
    if let Some(rank) = variable("SLURM_PROCID") {
        let tasks = variable("SLURM_STEP_NUM_TASKS").or_else(|| variable("SLURM_NTASKS"));
        if let Some((tasks, _)) = tasks.zip(given_count).filter(|(tasks, given)| tasks != given) {
            return Err(format!("Slurm started {tasks} tasks; write auto alone"));
        }
        let no_count = "Slurm gives no count of tasks here; start convbench with srun -n N";
        return Ok((rank, tasks.or(given_count).ok_or(no_count)?));
    }
    let index = variable("JOB_COMPLETION_INDEX")
        .ok_or("neither srun nor a Kubernetes Indexed Job started this process; write I/N")?;
    let no_count =
        "Kubernetes does not tell a pod the Job's size; write auto/N, with N its completions";
    Ok((index, given_count.ok_or(no_count)?))
}

/// Keeps the text, once it is known to read as a `T`.
pub fn checked<T: std::str::FromStr<Err = String>>(text: &str) -> Result<String, String> {
    text.parse::<T>().map(|_| text.trim().to_owned())
}

/// Seconds from `30`, `500ms`, `90s`, `5m` or `1h`.
pub fn seconds(text: &str) -> Result<f64, String> {
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds =
        with_unit(text, &units).filter(|seconds| (0.0..=LONGEST_SECONDS).contains(seconds));
    seconds.ok_or_else(|| {
        "expected seconds, or a time such as 500ms, 90s or 5m, of at most a year".into()
    })
}

pub fn positive_seconds(text: &str) -> Result<f64, String> {
    Some(seconds(text)?)
        .filter(|&seconds| seconds > 0.0)
        .ok_or_else(|| "expected a time above zero".into())
}

/// From `95`, `p95` or `95%`.
pub fn percentile(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_start_matches(['p', 'P']).trim_end_matches('%').parse().ok();
    number
        .filter(|number| (0.0..=100.0).contains(number))
        .map(f64::abs)
        .ok_or_else(|| "expected percentiles from 0 to 100, such as 50,66,95".into())
}

/// Ascending and without repeats.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Percentages(pub Vec<f64>);

pub fn percentages(text: &str) -> Result<Percentages, String> {
    let one = |item: &str| {
        let number = item
            .trim()
            .trim_end_matches('%')
            .trim()
            .parse()
            .ok()
            .filter(|n| (0.0..100.0).contains(n));
        number.ok_or("expected percentages from 0 to below 100, such as 0%,20%,50%".to_owned())
    };
    let mut percentages: Vec<f64> = text.split(',').map(one).collect::<Result<_, _>>()?;
    percentages.sort_by(f64::total_cmp);
    percentages.dedup();
    Ok(Percentages(percentages))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_units() {
        assert_eq!(
            ["30", "500ms", "1.5s", "5m", "1h"].map(|text| seconds(text).unwrap()),
            [30.0, 0.5, 1.5, 300.0, 3600.0]
        );
        assert!(
            ["", "-1", "nan", "inf", "1e30", "5 days"].iter().all(|text| seconds(text).is_err())
        );
    }

    #[test]
    fn a_shard_is_given_or_comes_from_the_scheduler() {
        let read = |text, variables: &str| {
            let variable = |name: &str| {
                variables
                    .split(' ')
                    .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
            };
            shard_in(text, variable).map(|shard| shard.to_string())
        };
        let slurm = "SLURM_PROCID=2 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=3";
        let found = [
            ("0/2", slurm),
            ("auto", slurm),
            ("auto/3", slurm),
            ("auto/4", "JOB_COMPLETION_INDEX=1"),
        ];
        assert_eq!(
            found.map(|(text, variables)| read(text, variables).unwrap()),
            ["0/2", "2/3", "2/3", "1/4"]
        );
        assert!(read("auto", "JOB_COMPLETION_INDEX=1").unwrap_err().contains("auto/N"));
        assert!(read("auto/4", slurm).unwrap_err().contains("3 tasks"));
        assert!(
            ["auto", "2/2", "0/0", "1", "-1/2", "1/2/3", "0/99999"]
                .iter()
                .all(|text| read(text, "").is_err())
        );
    }

    #[test]
    fn percentages_come_sorted_and_below_a_hundred() {
        assert_eq!(percentages("50%, 0,12.5%,50").unwrap().0, [0.0, 12.5, 50.0]);
        assert!(["100%", "-1", "nan", "", "1,,2"].iter().all(|text| percentages(text).is_err()));
    }
}
