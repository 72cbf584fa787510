//! What the charts show, apart from how a page or a workbook draws them. Each has a bounded number
//! of points, however large the run.

mod cache;
mod chart;
mod comparison;
mod cumulative;
mod distributions;
mod server_metrics;
mod sweep;
mod timeline;

pub use cache::cache;
pub use chart::{Chart, Series, SeriesStyle};
pub use comparison::{changes, side_by_side};
pub use cumulative::against_target;
pub use distributions::distributions;
pub use server_metrics::server_metrics;
pub use sweep::sweep;
pub use timeline::{over_time, requests_and_errors};
