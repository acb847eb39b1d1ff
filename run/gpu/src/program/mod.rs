//! Reads what the program gives the driver: calls, kernel parameters and machine code.

mod arguments;
mod call;
mod caller;
mod cubin;
pub mod layout;
mod tensor;

pub use arguments::{Arguments, Out};
pub use call::{Call, Command, NodeChange, Size};
pub use caller::is_nvidia_library_on_stack;
pub use cubin::{Cubin, KernelCode};
pub use tensor::{MAP_BYTES, tensor_of};
