//! The entry points, a file for each of the API's classes.

pub(crate) mod append;
pub(crate) mod device;
pub(crate) mod driver;
pub(crate) mod event;
pub(crate) mod kernel;
pub(crate) mod list;
pub(crate) mod memory;
pub(crate) mod module;
pub(crate) mod queue;
