//! A weighted sum of token rates, for when some kinds of token are worth more than others.

use std::str::FromStr;

use super::totals::Tokens;

const GREATEST_WEIGHT: f64 = 1e12;

/// What each kind of token counts for in `weighted_tokens_per_sec`.
///
/// It is parsed from text such as `output=16.8,input=2.8,cached=0.56`. Without `cached`, a cached
/// token counts as any other input token. Any other weight that is left out is zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenWeights {
    output: f64,
    uncached_input: f64,
    cached_input: f64,
}

impl FromStr for TokenWeights {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXPECTED: &str =
            "expected weights from 0 up, such as output=16.8,input=2.8,cached=0.56";
        let mut output = 0.0;
        let mut input = 0.0;
        let mut cached = None;
        for pair in text.split(',') {
            let (name, weight) = pair.split_once('=').ok_or(EXPECTED)?;
            let weight = parse_weight(weight).ok_or(EXPECTED)?;
            match name.trim().to_ascii_lowercase().as_str() {
                "output" => output = weight,
                "input" => input = weight,
                "cached" => cached = Some(weight),
                _ => return Err(EXPECTED.into()),
            }
        }
        Ok(Self { output, uncached_input: input, cached_input: cached.unwrap_or(input) })
    }
}

fn parse_weight(text: &str) -> Option<f64> {
    let weight = text.trim().parse().ok()?;
    if (0.0..=GREATEST_WEIGHT).contains(&weight) { Some(weight) } else { None }
}

impl TokenWeights {
    /// The weighted sum of the rates, or None if a rate that matters is unknown.
    pub(crate) fn apply(&self, rates: &Tokens<f64>) -> Option<f64> {
        // Equal weights do not need the server to say which input tokens were cached.
        let input = if self.uncached_input == self.cached_input {
            weighted(self.uncached_input, rates.input)?
        } else {
            weighted(self.uncached_input, rates.uncached)?
                + weighted(self.cached_input, rates.cached)?
        };
        Some(weighted(self.output, rates.output)? + input)
    }
}

fn weighted(weight: f64, rate: Option<f64>) -> Option<f64> {
    if weight == 0.0 { Some(0.0) } else { Some(weight * rate?) }
}
