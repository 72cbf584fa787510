//! Parsers for flags' values. An error says what was expected, and never repeats the value.

use std::num::ParseIntError;
use std::str::FromStr;
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::shard::Shard;
use crate::spec::limits::{self, Limits};
use crate::spec::{JsonSource, Spelled, StartAt, TextSource, ThinkTime};
use crate::workload::AnswerLength;

pub fn text(text: &str) -> Result<String> {
    Ok(text.to_owned())
}

pub fn trimmed(text: &str) -> Result<String> {
    Ok(text.trim().to_owned())
}

/// `@FILE` names a file that holds the text.
pub fn text_or_file(text: &str) -> Result<TextSource> {
    Ok(match text.strip_prefix('@') {
        Some(path) => TextSource::File(path.into()),
        None => TextSource::Text(text.to_owned()),
    })
}

pub fn json_or_file(text: &str) -> Result<JsonSource> {
    text_or_file(text).map(JsonSource::Text)
}

/// Any whole number that the field's type can hold.
pub fn integer<T: FromStr<Err = ParseIntError>>(text: &str) -> Result<T> {
    text.trim().parse().map_err(|error| Error::usage(format!("expected a whole number: {error}")))
}

fn whole_number(text: &str, limits: Limits) -> Result<u32> {
    let number: u32 = text.trim().parse().map_err(|_| limits.refusal())?;
    limits.check(number.into())?;
    Ok(number)
}

pub fn count(text: &str) -> Result<usize> {
    Ok(token_count(text)? as usize)
}

pub fn token_count(text: &str) -> Result<u32> {
    whole_number(text, limits::COUNT)
}

pub fn block_size(text: &str) -> Result<u32> {
    whole_number(text, limits::BLOCK_SIZE)
}

pub fn answer_length(text: &str) -> Result<AnswerLength> {
    integer(text).map(AnswerLength::from_number)
}

fn number(text: &str, limits: Limits) -> Result<f64> {
    number_with_unit(text, &[("", 1.0)], limits)
}

/// Each unit is a suffix and its size. The first suffix that leaves a number is the one that counts.
fn number_with_unit(text: &str, units: &[(&str, f64)], limits: Limits) -> Result<f64> {
    for (suffix, size) in units {
        if let Some(digits) = text.trim().strip_suffix(suffix)
            && let Ok(number) = digits.trim().parse::<f64>()
        {
            return limits.check(number * size);
        }
    }
    Err(limits.refusal())
}

pub fn finite(text: &str) -> Result<f64> {
    number(text, limits::FINITE)
}

pub fn not_negative(text: &str) -> Result<f64> {
    number(text, limits::NOT_NEGATIVE)
}

pub fn above_zero(text: &str) -> Result<f64> {
    number(text, limits::ABOVE_ZERO)
}

/// Reads `410000`, `410k` or `1.5M`.
pub fn tokens(text: &str) -> Result<u64> {
    let units = [("K", 1e3), ("M", 1e6), ("B", 1e9), ("", 1.0)];
    Ok(number_with_unit(&text.to_uppercase(), &units, limits::TOKENS)?.round() as u64)
}

/// Reads `0.05` or `5%`.
pub fn share(text: &str) -> Result<f64> {
    let Some(percent) = text.trim().strip_suffix('%') else { return number(text, limits::SHARE) };
    let percent = finite(percent).map_err(|_| limits::SHARE.refusal())?;
    limits::SHARE.check(percent / 100.0)
}

/// Reads a share, or a percentage of any size.
pub fn ratio(text: &str) -> Result<f64> {
    match text.trim().strip_suffix('%') {
        Some(percent) => Ok(not_negative(percent)? / 100.0),
        None => share(text),
    }
}

/// Reads `95`, `p95` or `95%`.
pub fn percentile(text: &str) -> Result<f64> {
    let digits = text.trim().trim_start_matches(['p', 'P']).trim_end_matches('%');
    // This turns -0 into 0, which is how a column should be named.
    Ok(number(digits, limits::PERCENTILE)?.abs())
}

/// The percentages come sorted, and without repeats.
pub fn percentages(text: &str) -> Result<Vec<f64>> {
    let mut percentages = Vec::new();
    for item in text.split(',') {
        percentages.push(number(item.trim().trim_end_matches('%'), limits::WARMUP_PERCENT)?);
    }
    percentages.sort_by(f64::total_cmp);
    percentages.dedup();
    Ok(percentages)
}

/// Reads `30`, `500ms`, `90s`, `5m`, `1h` or `1m30s`.
pub fn time(text: &str) -> Result<Duration> {
    if let Ok(time) = text.trim().parse::<jiff::SignedDuration>()
        // A clock's spelling, such as 1:30, is minutes to some and hours to others.
        && !text.contains(':')
    {
        limits::SECONDS.check(time.as_secs_f64())?;
        return Ok(time.unsigned_abs());
    }
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    Ok(Duration::from_secs_f64(number_with_unit(text, &units, limits::SECONDS)?))
}

pub fn positive_time(text: &str) -> Result<Duration> {
    let time = time(text)?;
    limits::POSITIVE_SECONDS.check(time.as_secs_f64())?;
    Ok(time)
}

pub fn burstiness(text: &str) -> Result<Spelled<f64>> {
    Ok(Spelled { value: number(text, limits::BURSTINESS)?, text: text.trim().into() })
}

pub fn think_time(text: &str) -> Result<Spelled<ThinkTime>> {
    let text = text.trim();
    let value = if let Some(mean) = text.strip_prefix("exp:") {
        time(mean).ok().map(ThinkTime::Exponential)
    } else if let Some((min, max)) = text.split_once("..") {
        match (time(min), time(max)) {
            (Ok(min), Ok(max)) if min <= max => Some(ThinkTime::Uniform(min, max)),
            _ => None,
        }
    } else {
        time(text).ok().map(ThinkTime::Fixed)
    };
    let expected = "expected a time such as 2s, exp:2s for a mean, or a range such as 1s..5s";
    Ok(Spelled { value: value.ok_or_else(|| Error::usage(expected))?, text: text.into() })
}

/// Reads `25%..75%`, or `50%` for both ends.
pub fn start_at(text: &str) -> Result<Spelled<StartAt>> {
    let text = text.trim();
    let (from, to) = text.split_once("..").unwrap_or((text, text));
    match (share(from), share(to)) {
        (Ok(from), Ok(to)) if from <= to => {
            Ok(Spelled { value: StartAt { from, to }, text: text.into() })
        }
        _ => Err(Error::usage("expected a rising range of shares, such as 25%..75%")),
    }
}

pub fn shard(text: &str) -> Result<Shard> {
    shard_in(text, |name| std::env::var(name).ok())
}

/// Reads `1/4`, or else `auto` or `auto/4` together with the scheduler's variables.
fn shard_in(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Shard> {
    let number = |text: &str| text.trim().parse::<usize>().ok();
    let malformed = || Error::usage("expected I/N such as 0/4, auto, or auto/N");
    let (index, given_count) = match text.split_once('/') {
        Some((index, count)) => (index, Some(number(count).ok_or_else(malformed)?)),
        None => (text, None),
    };
    let shard = match (index.trim(), number(index), given_count) {
        ("auto", _, _) => ask_scheduler(given_count, |name| number(&variable(name)?))?,
        (_, Some(index), Some(count)) => Shard { index, count },
        _ => return Err(malformed()),
    };
    limits::check_shard(shard)?;
    Ok(shard)
}

fn ask_scheduler(
    given_count: Option<usize>,
    variable: impl Fn(&str) -> Option<usize>,
) -> Result<Shard> {
    if let Some(index) = variable("SLURM_PROCID") {
        let tasks = variable("SLURM_STEP_NUM_TASKS").or_else(|| variable("SLURM_NTASKS"));
        return match (tasks, given_count) {
            (Some(tasks), Some(given)) if tasks != given => {
                Err(Error::usage(format!("Slurm started {tasks} tasks; write auto alone")))
            }
            (Some(count), _) | (None, Some(count)) => Ok(Shard { index, count }),
            (None, None) => Err(Error::usage(
                "Slurm gives no count of tasks here; start convbench with srun -n N",
            )),
        };
    }
    match (variable("JOB_COMPLETION_INDEX"), given_count) {
        (Some(index), Some(count)) => Ok(Shard { index, count }),
        (Some(_), None) => Err(Error::usage(
            "Kubernetes does not tell a pod the Job's size; write auto/N, with N its completions",
        )),
        (None, _) => Err(Error::usage(
            "neither srun nor a Kubernetes Indexed Job started this process; write I/N",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_units() {
        assert_eq!(
            ["30", "500ms", "1.5s", "5m", "1h", "1m30s", "1h 5m", ".5m"]
                .map(|text| time(text).unwrap().as_secs_f64()),
            [30.0, 0.5, 1.5, 300.0, 3600.0, 90.0, 3900.0, 30.0]
        );
        assert!(
            ["", "-1", "nan", "inf", "1e30", "5 days", "-1m30s", "1:30"]
                .iter()
                .all(|text| time(text).is_err())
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
        assert!(read("auto", "JOB_COMPLETION_INDEX=1").unwrap_err().message.contains("auto/N"));
        assert!(read("auto/4", slurm).unwrap_err().message.contains("3 tasks"));
        assert!(
            ["auto", "2/2", "0/0", "1", "-1/2", "1/2/3", "0/99999"]
                .iter()
                .all(|text| read(text, "").is_err())
        );
    }

    #[test]
    fn percentages_come_sorted_and_below_a_hundred() {
        assert_eq!(percentages("50%, 0,12.5%,50").unwrap(), [0.0, 12.5, 50.0]);
        assert!(["100%", "-1", "nan", "", "1,,2"].iter().all(|text| percentages(text).is_err()));
    }
}
