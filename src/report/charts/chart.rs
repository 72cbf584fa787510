//! A chart as plain data. `html/page.js` reads these types as JSON.

use serde::Serialize;

/// Values that span more than this factor get a logarithmic axis.
const WIDEST_LINEAR_RANGE: f64 = 30.0;

#[derive(Clone, Serialize)]
pub struct Chart {
    pub title: String,
    pub x: ChartAxis,
    pub y: ChartAxis,
    pub series: Vec<Series>,
    pub marks: Vec<Mark>,
    pub bands: Vec<Band>,
}

impl Chart {
    /// Leaves out the series that have no points, and returns `None` if that is all of them.
    pub fn new(
        title: impl Into<String>,
        x: ChartAxis,
        y: ChartAxis,
        mut series: Vec<Series>,
    ) -> Option<Self> {
        series.retain(|series| !series.x.is_empty());
        if series.is_empty() {
            return None;
        }
        Some(Self { title: title.into(), x, y, series, marks: Vec::new(), bands: Vec::new() })
    }
}

#[derive(Clone, Serialize)]
pub struct ChartAxis {
    pub title: String,
    pub is_log: bool,
    /// Whether the values are shares, which are shown as percentages.
    pub is_share: bool,
    /// On an axis of categories, the names of the positions 0, 1, 2 and so on.
    pub names: Vec<String>,
}

impl ChartAxis {
    pub fn linear(title: &str) -> Self {
        Self { title: title.into(), is_log: false, is_share: false, names: Vec::new() }
    }

    pub fn log(title: &str) -> Self {
        Self { is_log: true, ..Self::linear(title) }
    }

    pub fn share(title: &str) -> Self {
        Self { is_share: true, ..Self::linear(title) }
    }

    pub fn categories(title: &str, names: Vec<String>) -> Self {
        Self { names, ..Self::linear(title) }
    }

    /// Chooses a linear or a logarithmic axis, whichever suits the values.
    pub fn for_values<'a>(title: &str, values: impl IntoIterator<Item = &'a f64>) -> Self {
        let (mut least, mut most) = (f64::INFINITY, f64::NEG_INFINITY);
        for &value in values {
            least = least.min(value);
            most = most.max(value);
        }
        Self::for_range(title, least, most)
    }

    /// Chooses a linear or a logarithmic axis, whichever suits values from `least` to `most`.
    pub fn for_range(title: &str, least: f64, most: f64) -> Self {
        if least > 0.0 && most > WIDEST_LINEAR_RANGE * least {
            Self::log(title)
        } else {
            Self::linear(title)
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Series {
    pub name: String,
    #[serde(rename = "shape")]
    pub style: SeriesStyle,
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    /// More to say of each point on hover, or else empty.
    pub notes: Vec<String>,
    /// What is written beside each point, or else empty.
    pub labels: Vec<PointLabel>,
    /// How far each point's interval goes below and above it along x, or else empty.
    #[serde(rename = "reach")]
    pub reaches: Vec<[f64; 2]>,
}

impl Series {
    /// Makes a series with no points yet.
    pub fn new(name: impl Into<String>, style: SeriesStyle) -> Self {
        Self {
            name: name.into(),
            style,
            x: Vec::new(),
            y: Vec::new(),
            notes: Vec::new(),
            labels: Vec::new(),
            reaches: Vec::new(),
        }
    }

    /// Adds a point, unless it is infinite or not a number.
    pub fn push(&mut self, x: f64, y: f64) {
        if (x + y).is_finite() {
            self.x.push(x);
            self.y.push(y);
        }
    }

    pub fn push_with_note(&mut self, x: f64, y: f64, note: String) {
        self.push(x, y);
        self.notes.push(note);
    }
}

#[derive(Clone, Serialize)]
pub struct PointLabel {
    pub text: String,
    /// A point that missed its target is drawn as a cross.
    pub has_missed: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SeriesStyle {
    Line,
    /// A marker at each point, with a line through them.
    Points,
    Histogram,
    Intervals,
}

/// A shaded stretch of the x axis.
#[derive(Clone, Serialize)]
pub struct Band {
    pub start: f64,
    pub end: f64,
    pub label: String,
}

/// A line across the whole chart.
#[derive(Clone, Serialize)]
pub struct Mark {
    pub is_vertical: bool,
    pub value: f64,
    pub label: String,
}

impl Mark {
    pub fn vertical(x: f64, label: impl Into<String>) -> Self {
        Self { is_vertical: true, value: x, label: label.into() }
    }

    pub fn horizontal(y: f64, label: impl Into<String>) -> Self {
        Self { is_vertical: false, value: y, label: label.into() }
    }
}
