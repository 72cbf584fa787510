//! The values that a list or a range stands for.

use crate::base::error::{Error, Result};
use crate::cli::values::{ratio, time, tokens};

pub const MOST_POINTS: usize = 10_000;
/// This is the ratio of neighbours in a searched range. Ten runs then cover 1 to a billion.
const SEARCH_STEP: f64 = 1.025;

pub fn too_many() -> Error {
    Error::usage(format!("that is over {MOST_POINTS} points"))
        .hint("give a range a step, as in 10..1000:10, or use --search")
}

/// Reads `1,2,4`, `1..8` or `10k..50k:10k`. For a search, two numbers are a range too.
/// `accepts` says whether the flag takes a value, and gives None for a placeholder.
pub fn values(
    list: &str,
    is_searched: bool,
    accepts: impl Fn(&str) -> Option<bool>,
) -> Result<Vec<String>> {
    let Some(range) = ValueRange::parse(list, is_searched) else {
        return listed(list, is_searched, accepts);
    };
    // To --think-time, `1s..5s` is one value.
    if !range.unit.is_empty() && accepts(list) == Some(true) {
        return listed(list, is_searched, accepts);
    }
    // What a server takes is unknown, but 1.5k is a whole number too.
    let half = format!("0.5{}", range.unit);
    let is_multiple = tokens(&half).is_ok_and(|count| count > 1);
    let has_fractions = list.replace("..", "").contains('.');
    let takes_fractions = accepts(&half).unwrap_or(is_multiple || has_fractions);
    let numbers = match range.step {
        Some(step) => range.spaced(step)?,
        None if is_searched && range.low >= 0.0 => range.searched(takes_fractions),
        None => range.counted()?,
    };
    let mut values: Vec<String> = numbers.into_iter().map(|number| range.spell(number)).collect();
    values.dedup();
    if values.is_empty() || values.len() > MOST_POINTS { Err(too_many()) } else { Ok(values) }
}

fn listed(
    list: &str,
    is_searched: bool,
    accepts: impl Fn(&str) -> Option<bool>,
) -> Result<Vec<String>> {
    let values: Vec<String> = list.split(',').map(|value| value.trim().to_owned()).collect();
    if values.iter().any(String::is_empty) {
        return Err(Error::usage("a value is missing"));
    }
    let unreadable = |range: &str| {
        Error::usage(format!("cannot read the range {range}"))
            .hint("give one range alone, with one unit throughout, as in 10k..50k:10k")
    };
    for value in &values {
        let is_like_range = value.split_once("..").is_some_and(|(low, _)| quantity(low).is_some());
        if is_like_range && accepts(value) != Some(true) {
            return Err(unreadable(value));
        }
    }
    if is_searched && values.len() == 2 && values.iter().all(|value| quantity(value).is_some()) {
        return Err(unreadable(list));
    }
    Ok(values)
}

/// Gives what to sort these values by. If they are not all sizes of one kind, they keep their order.
pub fn size_of_value(values: &[String]) -> impl Fn(&str) -> f64 + use<> {
    let mut readers: Vec<fn(&str) -> Option<f64>> = vec![
        |value| value.parse().ok(),
        |value| Some(time(value).ok()?.as_secs_f64()),
        |value| ratio(value).ok(),
        |value| Some(tokens(value).ok()? as f64),
    ];
    // Values with a unit that is not known here can still be compared if they all have it.
    if common_unit(values.iter().filter_map(|value| quantity(value))).is_some() {
        readers.push(|value| Some(quantity(value)?.0));
    }
    let reader = readers.into_iter().find(|read| values.iter().all(|value| read(value).is_some()));
    move |value| reader.and_then(|read| read(value)).unwrap_or(0.0)
}

/// A number and its unit, which may be empty.
fn quantity(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '%');
    let number = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
    Some((number, &text[digits.len()..]))
}

/// The unit that all the quantities have, if they have the same. Zero may go without it.
fn common_unit<'a>(quantities: impl Iterator<Item = (f64, &'a str)>) -> Option<&'a str> {
    let mut units = quantities.filter(|&quantity| quantity != (0.0, "")).map(|(_, unit)| unit);
    let first = units.next().unwrap_or("");
    if units.all(|unit| unit == first) { Some(first) } else { None }
}

struct ValueRange<'a> {
    low: f64,
    high: f64,
    step: Option<f64>,
    unit: &'a str,
}

impl<'a> ValueRange<'a> {
    fn parse(list: &'a str, is_searched: bool) -> Option<Self> {
        let (ends, step) = match list.split_once(':') {
            Some((ends, step)) if ends.contains("..") => (ends, Some(quantity(step)?)),
            _ => (list, None),
        };
        let (from, to) = match ends.split_once("..") {
            Some(pair) => pair,
            None if is_searched => ends.split_once(',')?,
            None => return None,
        };
        let from = quantity(from)?;
        let to = quantity(to)?;
        Some(Self {
            low: from.0.min(to.0),
            high: from.0.max(to.0),
            step: step.map(|(number, _)| number),
            unit: common_unit([from, to].into_iter().chain(step))?,
        })
    }

    fn spell(&self, number: f64) -> String {
        format!("{number}{}", self.unit)
    }

    fn spaced(&self, step: f64) -> Result<Vec<f64>> {
        if step <= 0.0 {
            return Err(Error::usage("a range's step must be a number above 0"));
        }
        let spaced = (0..=MOST_POINTS).map(|at| to_digits(self.low + at as f64 * step, 12));
        Ok(spaced.take_while(|&value| value <= self.high).collect())
    }

    fn counted(&self) -> Result<Vec<f64>> {
        let span = to_digits(self.high - self.low, 9);
        if span.fract() == 0.0 {
            return self.spaced(1.0);
        }
        let [low, high, step] =
            [self.low, self.high, to_digits(span / 4.0, 9)].map(|number| self.spell(number));
        Err(Error::usage("steps of 1 would miss the range's end")
            .hint(format!("give a step, as in {low}..{high}:{step}")))
    }

    /// The values rise by a constant ratio, since an error of a few percent matters alike anywhere.
    fn searched(&self, takes_fractions: bool) -> Vec<f64> {
        let mut values = vec![self.low];
        let mut exact = if self.low > 0.0 { self.low } else { self.high / 1000.0 };
        for _ in 0..MOST_POINTS {
            if exact >= self.high {
                break;
            }
            let rounded = if takes_fractions { to_digits(exact, 3) } else { exact.round() };
            if (self.low..self.high).contains(&rounded) {
                values.push(rounded);
            }
            exact *= SEARCH_STEP;
        }
        values.push(self.high);
        values
    }
}

/// Rounds to this many significant digits.
fn to_digits(value: f64, digits: usize) -> f64 {
    format!("{value:.0$e}", digits - 1).parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;
    use crate::cli::values::think_time;

    #[test]
    fn lists_and_ranges_become_values() {
        let cases = [
            ("1, 2,4", "1 2 4"),
            ("1..4", "1 2 3 4"),
            ("0.1..0.4:0.1", "0.1 0.2 0.3 0.4"),
            ("0..40k:20k", "0k 20k 40k"),
            ("3s..1s", "1s 2s 3s"),
            ("../a,../b", "../a ../b"),
        ];
        for (list, expected) in cases {
            assert_eq!(values(list, false, |_| None).unwrap().join(" "), expected);
        }
        for list in ["", "1,,2", "0.5..2", "1..4:0", "1..1e9", "1..4:x", "500k..2M", "1..4,8"] {
            assert!(values(list, false, |_| None).is_err(), "{list}");
        }
    }

    #[test]
    fn a_search_takes_small_steps_wherever_a_server_can_read_them() {
        for (list, second) in
            [("1k..3k", "1.02k"), ("1M,2M", "1.02M"), ("1GiB..3GiB", "2GiB"), ("1.0..3", "1.02")]
        {
            assert_eq!(values(list, true, |_| None).unwrap()[1], second);
        }
        assert!(values("500,3k", true, |_| None).is_err());
    }

    #[test]
    fn a_range_that_the_flag_takes_is_one_value() {
        let accepts = |value: &str| Some(think_time(value).is_ok());
        let cases = [
            ("1s..2s", "1s..2s"),
            ("1s..2s,exp:3s", "1s..2s exp:3s"),
            ("1s..2s:1s", "1s 2s"),
            ("1..2", "1 2"),
        ];
        for (list, expected) in cases {
            assert_eq!(values(list, false, accepts).unwrap().join(" "), expected);
        }
    }

    #[test]
    fn values_with_units_sort_by_size() {
        let cases = [
            ("2m 500ms 90s", "500ms 90s 2m"),
            ("1M 0 20k", "0 20k 1M"),
            ("16GiB 4GiB 0", "0 4GiB 16GiB"),
            ("50% 0.1", "0.1 50%"),
            ("1GiB 512MiB", "1GiB 512MiB"),
            ("low high", "low high"),
        ];
        for (given, expected) in cases {
            let mut values = Vec::from_iter(given.split(' ').map(String::from));
            let size = size_of_value(&values);
            values.sort_by(|a, b| size(a).total_cmp(&size(b)));
            assert_eq!(values.join(" "), expected);
        }
    }

    proptest! {
        #![proptest_config(property_config())]

        #[test]
        fn any_list_is_read_or_refused(list in "[0-9.,:ek% -]{0,12}", is_searched: bool) {
            if let Ok(values) = values(&list, is_searched, |_| None) {
                prop_assert!((1..=MOST_POINTS).contains(&values.len()));
            }
        }
    }
}
