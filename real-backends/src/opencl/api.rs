//! OpenCL's numbers as the model's statuses and errors.

use cl3::error_codes::{
    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_INVALID_BUFFER_SIZE,
    CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, ClError,
    DLOPEN_FUNCTION_NOT_AVAILABLE, error_text,
};
use inflight_model::Status;
use inflight_model::backend::{Error, Result};
use opencl3::event::{CL_COMPLETE, CL_QUEUED, CL_RUNNING, CL_SUBMITTED};
use opencl3::types::cl_int;

/// The error for `call` having answered `code`.
#[cold]
pub(super) fn error(call: &'static str, code: cl_int) -> Error {
    let answer = format!("{} ({code})", error_text(code));
    match code {
        CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => Error::Failed(answer),
        // No buffer here is empty, so an invalid size is one past the device's limit.
        CL_INVALID_BUFFER_SIZE | CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => {
            Error::out_of_memory(call, &answer)
        }
        _ => Error::Driver { call, answer },
    }
}

/// Names the call behind one of opencl3's results.
pub(super) trait Called<T> {
    fn called(self, call: &'static str) -> Result<T>;
}

impl<T, E: Into<ClError>> Called<T> for Result<T, E> {
    #[inline]
    fn called(self, call: &'static str) -> Result<T> {
        self.map_err(|code| error(call, code.into().0))
    }
}

/// The result of a call through the function table, which gives `None` for a missing function.
#[inline]
pub(super) fn check(call: &'static str, answer: Option<cl_int>) -> Result<()> {
    match answer.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE) {
        0 => Ok(()),
        code => Err(error(call, code)),
    }
}

/// The status that an execution status stands for.
#[inline]
pub(super) fn status(code: cl_int) -> Result<Status> {
    match code {
        CL_QUEUED | CL_SUBMITTED => Ok(Status::Submitted),
        CL_RUNNING => Ok(Status::Running),
        CL_COMPLETE => Ok(Status::Complete),
        ..0 => Ok(Status::Failed),
        _ => Err(Error::Driver {
            call: "clGetEventInfo",
            answer: format!("the undefined status {code}"),
        }),
    }
}
