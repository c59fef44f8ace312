//! What a call returns.

use alloc::string::{String, ToString};

use cutover_embed::ErrorKind;

/// How a call has ended. `cutover_error` has the cause of a failure.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It has succeeded.
    Ok = 0,
    /// A pointer is null, or an address, a size, a shape or a kernel's argument is wrong.
    InvalidArgument = 1,
    /// The handle is stale, made up, or another driver's.
    InvalidHandle = 2,
    /// The module has nothing of that name.
    NotFound = 3,
    /// The image is malformed, or holds no PTX.
    InvalidImage = 4,
    /// The PTX is wrong, is not supported, or is past a limit of the parser or the compiler.
    InvalidCode = 5,
    /// The limit on handles, on an image's size or on unpacked size is reached.
    OverLimit = 6,
    /// Device memory, working memory or the heap has run out.
    OutOfMemory = 7,
    /// The call must wait until the launches have finished.
    Busy = 8,
    /// A kernel has faulted. This and the next two last until `cutover_reset`.
    Fault = 9,
    /// A launch has taken all the steps that it is allowed.
    OutOfSteps = 10,
    /// The launches were cancelled.
    Cancelled = 11,
    /// The backend cannot do that, or is not in this build.
    Unsupported = 12,
    /// The backend has failed in a way of its own.
    Backend = 13,
    /// The reader of an image has failed.
    Io = 14,
}

pub(crate) struct Failure {
    pub status: Status,
    pub message: String,
}

impl Failure {
    pub fn invalid(message: &str) -> Self {
        Self { status: Status::InvalidArgument, message: message.into() }
    }
}

impl From<cutover_embed::Error> for Failure {
    fn from(error: cutover_embed::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidArgument => Status::InvalidArgument,
            ErrorKind::InvalidHandle => Status::InvalidHandle,
            ErrorKind::NotFound => Status::NotFound,
            ErrorKind::InvalidImage => Status::InvalidImage,
            ErrorKind::InvalidCode => Status::InvalidCode,
            ErrorKind::OverLimit => Status::OverLimit,
            ErrorKind::OutOfMemory => Status::OutOfMemory,
            ErrorKind::Busy => Status::Busy,
            ErrorKind::Fault => Status::Fault,
            ErrorKind::OutOfSteps => Status::OutOfSteps,
            ErrorKind::Cancelled => Status::Cancelled,
            ErrorKind::Unsupported => Status::Unsupported,
            ErrorKind::Io => Status::Io,
            _ => Status::Backend,
        };
        Self { status, message: error.to_string() }
    }
}
