//! What the charts show, apart from how a page or a workbook draws them. Each has a bounded number
//! of points, however large the run.

mod run;
mod several;

use serde::Serialize;

pub use run::{cache, distributions, over_time, server_metrics};
pub use several::{changes, overlaid, sweep};

#[derive(Clone, Serialize)]
pub struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    pub marks: Vec<Mark>,
}

#[derive(Clone, Default, Serialize)]
pub struct Axis {
    pub title: String,
    pub is_log: bool,
    pub is_share: bool,
    /// Names for the places 0, 1, 2 and so on.
    pub names: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Series {
    pub name: String,
    pub shape: Shape,
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    /// For each point, if any: more to say on hover, and how far its interval goes along x.
    pub notes: Vec<String>,
    pub reach: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Line,
    /// Joined by a line.
    Points,
    Histogram,
    Intervals,
}

/// A line across the chart.
#[derive(Clone, Serialize)]
pub struct Mark {
    pub is_vertical: bool,
    pub value: f64,
    pub label: String,
}

fn axis(title: impl Into<String>) -> Axis {
    Axis { title: title.into(), ..Axis::default() }
}

fn share_axis(title: &str) -> Axis {
    Axis { is_share: true, ..axis(title) }
}

fn log_axis(title: &str) -> Axis {
    Axis { is_log: true, ..axis(title) }
}

fn mark_x(value: f64, label: impl Into<String>) -> Mark {
    Mark { is_vertical: true, value, label: label.into() }
}

impl Series {
    /// Points whose value is unknown are left out.
    fn new(
        name: impl Into<String>,
        shape: Shape,
        points: impl IntoIterator<Item = (f64, Option<f64>)>,
    ) -> Self {
        let (x, y) = points
            .into_iter()
            .filter_map(|(x, y)| Some((x, y?)))
            .filter(|(x, y)| (x + y).is_finite())
            .unzip();
        Self { name: name.into(), shape, x, y, notes: Vec::new(), reach: Vec::new() }
    }

    fn noted(
        name: impl Into<String>,
        points: impl IntoIterator<Item = (f64, Option<f64>, String)>,
    ) -> Self {
        let (points, notes): (Vec<_>, _) = points
            .into_iter()
            .filter(|(_, y, _)| y.is_some())
            .map(|(x, y, note)| ((x, y), note))
            .unzip();
        Self { notes, ..Self::new(name, Shape::Points, points) }
    }
}

impl Chart {
    /// None if there is nothing to draw.
    fn new(
        title: impl Into<String>,
        x: Axis,
        y: Axis,
        series: impl IntoIterator<Item = Series>,
    ) -> Option<Self> {
        let series: Vec<Series> =
            series.into_iter().filter(|series| !series.x.is_empty()).collect();
        (!series.is_empty()).then(|| Self { title: title.into(), x, y, series, marks: Vec::new() })
    }

    fn marked(self, marks: impl IntoIterator<Item = Mark>) -> Self {
        Self { marks: marks.into_iter().collect(), ..self }
    }
}
