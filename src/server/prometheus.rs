//! Reads Prometheus' text format, whose lines are like `name{label="value"} 12`.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct PrometheusPage<'a> {
    samples: Vec<PrometheusSample<'a>>,
}

#[derive(Clone, Copy)]
pub struct PrometheusSample<'a> {
    /// The name without `_total`, which depends on the version of a server's Prometheus library.
    name: &'a str,
    /// The text between the braces.
    labels: &'a str,
    pub value: f64,
}

impl<'a> PrometheusPage<'a> {
    /// Skips comments, histograms' buckets, and lines without a finite value.
    pub fn parse(text: &'a str) -> Self {
        let mut samples = Vec::new();
        for line in text.lines() {
            if !line.starts_with('#')
                && let Some(sample) = PrometheusSample::parse(line)
                && !sample.name.ends_with("_bucket")
            {
                samples.push(sample);
            }
        }
        Self { samples }
    }

    /// The samples with this name, one for each set of labels.
    pub fn samples(&self, name: &str) -> impl Iterator<Item = &PrometheusSample<'a>> {
        self.samples.iter().filter(move |sample| sample.name == name)
    }

    /// The sum of the samples with this name, or None if the page has none.
    pub fn sum(&self, name: &str) -> Option<f64> {
        self.samples(name).map(|sample| sample.value).reduce(|a, b| a + b)
    }

    /// Like `sum`, but of samples that differ only in the `copy_labels`, only the largest counts.
    pub fn sum_without_copies(&self, name: &str, copy_labels: &[&str]) -> Option<f64> {
        let mut largest = BTreeMap::<Vec<(&str, &str)>, f64>::new();
        for sample in self.samples(name) {
            let labels = sample.labels().filter(|(name, _)| !copy_labels.contains(name)).collect();
            let value = largest.entry(labels).or_insert(sample.value);
            *value = value.max(sample.value);
        }
        largest.into_values().reduce(|a, b| a + b)
    }

    /// Makes a page for each value that any of these labels has.
    pub fn split_by(&self, labels: &[&str]) -> BTreeMap<&'a str, Self> {
        let mut pages = BTreeMap::<&str, Self>::new();
        for sample in &self.samples {
            if let Some(value) = labels.iter().find_map(|name| sample.label(name)) {
                pages.entry(value).or_default().samples.push(*sample);
            }
        }
        pages
    }

    /// When the process that serves the page started. Its own figure comes in hundredths of a second,
    /// which replicas that start together share. The time at which it made its first counter is finer.
    pub fn process_start(&self) -> Option<f64> {
        let creations = self.samples.iter().filter(|sample| sample.name.ends_with("_created"));
        let first = creations.map(|sample| sample.value).reduce(f64::min);
        first.or(self.max("process_start_time_seconds"))
    }

    /// The largest of the samples with this name, or None if the page has none.
    pub fn max(&self, name: &str) -> Option<f64> {
        self.samples(name).map(|sample| sample.value).reduce(f64::max)
    }
}

impl<'a> PrometheusSample<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let name_end = line.find(['{', ' ', '\t'])?;
        let (name, after_name) = line.split_at(name_end);
        let (labels, after_labels) = match after_name.strip_prefix('{') {
            Some(after_brace) => after_brace.rsplit_once('}')?,
            None => ("", after_name),
        };
        // A timestamp may follow the value.
        let value: f64 = after_labels.split_whitespace().next()?.parse().ok()?;
        if !value.is_finite() {
            return None;
        }
        Some(Self { name: name.strip_suffix("_total").unwrap_or(name), labels, value })
    }

    /// The value of the label with this name.
    pub fn label(&self, name: &str) -> Option<&'a str> {
        self.labels().find(|(label, _)| *label == name).map(|(_, value)| value)
    }

    /// Each label's name and value.
    fn labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.labels.split("\",").filter_map(|pair| {
            let (name, value) = pair.trim().split_once("=\"")?;
            Some((name, value.trim_end_matches('"')))
        })
    }
}
