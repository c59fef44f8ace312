//! Why a call failed. Each variant stands for one of the Driver API's error codes.

use alloc::string::{String, ToString};

use super::NodeHandle;
use super::graph::{CaptureError, Mismatch};
use crate::backend::{BackendError, FaultKind, VendorError};
use crate::image::ImageError;
use crate::ptx::{Diagnostic, InterfaceError};

/// The result of a driver call.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a driver call failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("an argument is out of range")]
    InvalidValue,
    #[error("out of memory")]
    OutOfMemory,
    #[error("the driver has not been initialised in this process")]
    NotInitialized,
    #[error("the process has begun to exit, and the libraries that the backend needs for this are gone")]
    Deinitialized,
    #[error("no backend could be started")]
    NoDevice,
    #[error("the file cannot be read")]
    FileNotFound,
    #[error("a system call failed")]
    OperatingSystem,
    #[error("there is no such device")]
    InvalidDevice,
    #[error("there is no such context, or none is current")]
    InvalidContext,
    #[error("the context has been destroyed or is not retained")]
    ContextIsDestroyed,
    #[error("the handle names no suitable object")]
    InvalidHandle,
    #[error("nothing has that name or address")]
    NotFound,
    #[error("the work has not finished")]
    NotReady,
    #[error("the caller may not do that")]
    NotPermitted,
    #[error("the grid has more blocks than can be alive at once")]
    CooperativeLaunchTooLarge,
    #[error("the device has no room for so many threads of this kernel in one block")]
    OutOfResources,
    #[error("the device cannot reach the other's memory")]
    PeerAccessUnsupported,
    #[error("peer access is enabled already")]
    PeerAccessAlreadyEnabled,
    #[error("peer access is not enabled")]
    PeerAccessNotEnabled,
    #[error("some of the host memory is registered already")]
    AlreadyRegistered,
    #[error("the host memory is not registered")]
    NotRegistered,
    #[error("the size of a cluster is missing, or is not one block")]
    InvalidClusterSize,
    #[error("there is no such limit")]
    UnsupportedLimit,
    #[error("the object is in the wrong state for this call")]
    IllegalState,
    #[error("the answer would leave out the data of an edge")]
    LossyQuery,
    #[error(transparent)]
    Capture(#[from] CaptureError),
    /// A graph has a cycle through this node.
    #[error("the graph has a cycle")]
    Cycle(NodeHandle),
    #[error("the executable graph cannot be updated in that way")]
    UpdateFailure(Mismatch),
    /// The bytes are not a well-formed image.
    #[error("{0}")]
    InvalidImage(String),
    /// The image holds neither PTX nor code that the device can run.
    #[error("{0}")]
    NoBinary(String),
    /// The PTX is wrong, or cannot be compiled.
    #[error("{0}")]
    InvalidPtx(String),
    /// The backend's compiler refused a kernel, with this log.
    #[error("{0}")]
    Build(String),
    #[error("{0}")]
    Vendor(VendorError),
    #[error("{0} is not supported")]
    NotSupported(&'static str),
    /// A kernel failed. Its context answers with this until it is reset.
    #[error("{0}")]
    Fault(FaultKind),
}

impl From<BackendError> for Error {
    fn from(error: BackendError) -> Self {
        match error {
            BackendError::OutOfMemory => Self::OutOfMemory,
            BackendError::Unsupported(what) => Self::NotSupported(what),
            BackendError::Compile(log) => Self::Build(log),
            BackendError::Exiting => Self::Deinitialized,
            BackendError::Vendor(error) => Self::Vendor(error),
        }
    }
}

impl From<ImageError> for Error {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::NoPtx { .. } | ImageError::Compiled(_) | ImageError::Foreign(_) => {
                Self::NoBinary(error.to_string())
            }
            ImageError::File(_) => Self::OutOfMemory,
            _ => Self::InvalidImage(error.to_string()),
        }
    }
}

impl From<InterfaceError> for Error {
    fn from(error: InterfaceError) -> Self {
        match error {
            InterfaceError::Version(_) => Self::NoBinary(error.to_string()),
            _ => Self::InvalidImage(error.to_string()),
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::InvalidPtx(diagnostic.to_string())
    }
}

/// Fails with [`Error::InvalidValue`] unless `condition` holds.
pub(super) fn require(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::InvalidValue) }
}
