//! What in an application's requests breaks their prefix, and what each fix would gain.
//!
//! Comparing the requests gives *evidence* for fixes. Each fix is then made, and the fixed requests are
//! rendered and tokenized as the audit does, which counts its gain.

mod alignment;
mod causes;
mod changing_text;
mod diagnose;
mod evidence;
mod example;
mod families;
mod fixed_history;
mod forks;
mod history;
mod log;
mod messages;
mod pattern;
mod reuse;
mod rewrite;
mod sample;
mod template;
mod tools;

pub use causes::{Cause, Finding};
pub use diagnose::{Diagnoser, Diagnosis};
pub use evidence::NOTABLE_SHARE;
pub use example::Example;
