//! Why a call failed.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Display;

use cutover_core::backend::{BackendError, FaultKind};
use cutover_core::driver;
use cutover_core::image::ImageError;
use cutover_core::symbols::Printable;

/// The result of a call.
pub type Result<T> = core::result::Result<T, Error>;

/// Why a call failed. Its text may have several lines and quote the guest, but has no other control character.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What a caller can tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An address, a size, a shape or a kernel's argument is wrong.
    InvalidArgument,
    /// The handle is stale, made up, or another driver's.
    InvalidHandle,
    /// The module has nothing of that name.
    NotFound,
    /// The image is malformed, or holds no PTX.
    InvalidImage,
    /// The PTX is wrong, is not supported, or is past a limit of the parser or the compiler.
    InvalidCode,
    /// The limit on handles, on an image's size or on unpacked size is reached.
    OverLimit,
    /// Device memory, working memory or the heap has run out.
    OutOfMemory,
    /// The call must wait until the launches have finished.
    Busy,
    /// A kernel has faulted. This and the next two last until [`Driver::reset`](crate::Driver::reset).
    Fault,
    /// A launch has taken all the steps that it is allowed.
    OutOfSteps,
    /// The launches were cancelled.
    Cancelled,
    /// The backend cannot do that.
    Unsupported,
    /// The backend has failed in a way of its own.
    Backend,
    /// The reader of an image has failed.
    Io,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        let lines: Vec<_> = message.to_string().lines().map(|line| Printable(line).to_string()).collect();
        Self { kind, message: lines.join("\n") }
    }

    /// What kind it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn of_driver(error: driver::Error) -> Self {
        use driver::Error::*;
        let kind = match error {
            InvalidValue | OutOfResources | InvalidClusterSize => ErrorKind::InvalidArgument,
            InvalidHandle => ErrorKind::InvalidHandle,
            NotFound => ErrorKind::NotFound,
            InvalidPtx(_) | Build(_) => ErrorKind::InvalidCode,
            OutOfMemory => ErrorKind::OutOfMemory,
            Fault(FaultKind::OutOfSteps) => ErrorKind::OutOfSteps,
            Fault(FaultKind::Cancelled) => ErrorKind::Cancelled,
            Fault(_) => ErrorKind::Fault,
            NotSupported(_) => ErrorKind::Unsupported,
            _ => ErrorKind::Backend,
        };
        Self::new(kind, error)
    }

    pub(crate) fn of_backend(error: BackendError) -> Self {
        Self::of_driver(error.into())
    }

    pub(crate) fn of_image(error: ImageError) -> Self {
        let kind = match error {
            ImageError::OverLimit { .. } | ImageError::TooManyUnits => ErrorKind::OverLimit,
            ImageError::File(_) => ErrorKind::OutOfMemory,
            _ => ErrorKind::InvalidImage,
        };
        Self::new(kind, error)
    }
}
