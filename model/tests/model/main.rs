//! The formats and the judge, through the public interface.

mod happens_before;
mod histories;
mod rules;
mod scenarios;
mod shadow;
