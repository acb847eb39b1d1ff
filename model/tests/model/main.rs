//! The formats and the judge, through the public interface.

mod histories;
mod rules;
