//! `report.html`: one file that needs nothing else.

mod comparison;
mod page;
mod run;
mod sweep;

pub use comparison::comparison_page;
pub use run::Html;
pub use sweep::sweep_page;
