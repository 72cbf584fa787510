//! Goodput counts only the requests that were served well enough.

use std::str::FromStr;

use super::bound::Bound;
use super::metrics::{RequestMetric, no_such_figure};
use crate::records::{Fields, Row};

/// The bounds that a request must meet to count towards goodput.
///
/// It is parsed from bounds on a request's metrics, with commas between them:
/// `ttft_ms<=500,tpot_ms<=50`.
#[derive(Clone, Debug)]
pub struct Goodput {
    conditions: Vec<GoodputCondition>,
}

#[derive(Clone, Debug)]
struct GoodputCondition {
    metric: RequestMetric,
    bound: Bound,
}

impl FromStr for Goodput {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut conditions = Vec::new();
        for condition in text.split(',') {
            let (name, bound) = Bound::parse(condition)?;
            let name = name.to_lowercase();
            let Some(metric) = RequestMetric::named(&name) else {
                return Err(no_such_figure(&name, &RequestMetric::names()));
            };
            conditions.push(GoodputCondition { metric, bound });
        }
        Ok(Self { conditions })
    }
}

impl Goodput {
    pub(crate) fn is_met_by(&self, record: Row) -> bool {
        self.conditions.iter().all(|condition| condition.is_met_by(record))
    }
}

impl GoodputCondition {
    fn is_met_by(&self, record: Row) -> bool {
        if let Some(value) = self.metric.of(record) {
            return self.bound.holds(value);
        }
        // An unknown value is a miss, except that an answer of one token has no pace to judge.
        let is_pace = matches!(self.metric.name, "tpot_ms" | "decode_tokens_per_sec");
        is_pace && record.output_num_tokens() == Some(1)
    }
}
