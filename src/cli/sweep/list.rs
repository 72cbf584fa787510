//! The values that a list or a range stands for.

use crate::base::error::{Error, Result};
use crate::cli::values::{ratio, seconds, tokens};

pub const MOST_POINTS: usize = 10_000;
/// Between neighbours in a searched range. Ten runs then cover a range of 1 to a billion.
const SEARCH_STEP: f64 = 1.025;

pub fn too_many() -> Error {
    Error::usage(format!("that is over {MOST_POINTS} points"))
        .hint("give a range a step, as in 10..1000:10, or use --search")
}

/// From `1,2,4`, `1..8` or `10k..50k:10k`. For a search, two numbers are a range too.
/// `accepts` says whether the flag takes a value, and gives None for a placeholder.
pub fn values(
    list: &str,
    is_searched: bool,
    accepts: impl Fn(&str) -> Option<bool>,
) -> Result<Vec<String>> {
    // To --think-time, `1s..5s` is one value.
    let is_one_value = |range: &Range| !range.unit.is_empty() && accepts(list) == Some(true);
    let Some(range) = Range::parse(list, is_searched).filter(|range| !is_one_value(range)) else {
        return listed(list, is_searched, accepts);
    };
    // What a server takes is unknown, but 1.5k is a whole number too.
    let half = format!("0.5{}", range.unit);
    let is_multiple = tokens(&half).is_ok_and(|count| count > 1);
    let takes_fractions =
        accepts(&half).unwrap_or(is_multiple || list.replace("..", "").contains('.'));
    let numbers = match range.step {
        Some(step) => range.spaced(step)?,
        None if is_searched && range.low >= 0.0 => range.searched(takes_fractions),
        None => range.counted()?,
    };
    let mut values = Vec::from_iter(numbers.into_iter().map(|number| range.spell(number)));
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
    let is_meant_as_range = |value: &&String| {
        value.split_once("..").is_some_and(|(low, _)| quantity(low).is_some())
            && accepts(value) != Some(true)
    };
    let is_pair = values.len() == 2 && values.iter().all(|value| quantity(value).is_some());
    let unread = values.iter().find(is_meant_as_range).map(String::as_str);
    match unread.or(Some(list).filter(|_| is_searched && is_pair)) {
        Some(value) => Err(Error::usage(format!("cannot read the range {value}"))
            .hint("give one range alone, with one unit throughout, as in 10k..50k:10k")),
        None => Ok(values),
    }
}

/// What to sort these values by. If they are not all sizes of one kind, they keep their order.
pub fn measure(values: &[String]) -> impl Fn(&str) -> f64 + use<> {
    let kinds: [fn(&str) -> Option<f64>; 4] = [
        |value| value.parse().ok(),
        |value| seconds(value).ok(),
        |value| ratio(value).ok(),
        |value| Some(tokens(value).ok()? as f64),
    ];
    let kind = kinds.into_iter().find(|kind| values.iter().all(|value| kind(value).is_some()));
    let unit = common_unit(values.iter().filter_map(|value| quantity(value)));
    let is_alike = unit.is_some() && values.iter().all(|value| quantity(value).is_some());
    move |value| match kind {
        Some(kind) => kind(value).unwrap_or(0.0),
        None => quantity(value).filter(|_| is_alike).map_or(0.0, |(number, _)| number),
    }
}

/// A number and its unit, which may be empty.
fn quantity(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '%');
    let number = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
    Some((number, &text[digits.len()..]))
}

/// Zero may go without it.
fn common_unit<'a>(quantities: impl Iterator<Item = (f64, &'a str)>) -> Option<&'a str> {
    let mut units = quantities.filter(|&quantity| quantity != (0.0, "")).map(|(_, unit)| unit);
    let first = units.next().unwrap_or("");
    units.all(|unit| unit == first).then_some(first)
}

struct Range<'a> {
    low: f64,
    high: f64,
    step: Option<f64>,
    unit: &'a str,
}

impl<'a> Range<'a> {
    fn parse(list: &'a str, is_searched: bool) -> Option<Self> {
        let (ends, step) = match list.split_once(':') {
            Some((ends, step)) if ends.contains("..") => (ends, Some(quantity(step)?)),
            _ => (list, None),
        };
        let (from, to) = ends.split_once("..").or(ends.split_once(',').filter(|_| is_searched))?;
        let (from, to) = (quantity(from)?, quantity(to)?);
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

    fn searched(&self, takes_fractions: bool) -> Vec<f64> {
        let Self { low, high, .. } = *self;
        let first = if low > 0.0 { low } else { high / 1000.0 };
        let inner = std::iter::successors(Some(first), |value| Some(value * SEARCH_STEP))
            .take_while(|&value| value < high)
            .take(MOST_POINTS)
            .map(|value| if takes_fractions { to_digits(value, 3) } else { value.round() })
            .filter(|value| (low..high).contains(value));
        [low].into_iter().chain(inner).chain([high]).collect()
    }
}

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
            let size = measure(&values);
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
