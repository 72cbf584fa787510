//! Reads Prometheus' text format, whose lines are like `name{label="value"} 12`.

pub struct PrometheusPage<'a> {
    samples: Vec<PrometheusSample<'a>>,
}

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
    pub fn label(&self, name: &str) -> Option<&str> {
        for pair in self.labels.split("\",") {
            if let Some(after_name) = pair.trim().strip_prefix(name)
                && let Some(value) = after_name.strip_prefix("=\"")
            {
                return Some(value.trim_end_matches('"'));
            }
        }
        None
    }
}
