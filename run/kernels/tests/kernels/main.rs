//! Tests of the interpreter, through both readers.

mod device;
mod ptx;
mod spirv;
mod tables;
