//! The messages, and the frames around them.
//!
//! Postcard numbers variants by their order and writes fields in theirs. Within a version nothing here may move or
//! change, and only variants may be added, at the end.

use alloc::borrow::Cow;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use cutover_core::backend::{self, BackendError, FaultKind, Rows, VendorError};
use cutover_core::ir::Trap;
use cutover_core::memfile;
use serde::{Deserialize, Serialize, Serializer};

/// The first word of a connection.
pub const MAGIC: [u8; 4] = *b"CUTO";
/// The version of the format, which takes in the IR's text.
pub const VERSION: u32 = 1;

/// A frame is its payload's length as a little-endian `u32`, and then that payload.
pub const HEADER_BYTES: usize = size_of::<u32>();
/// The most bytes that one request moves, and the most that a launch's parameters take.
pub const CHUNK_BYTES: u64 = 256 << 10;
/// The most rows that one request moves.
pub const CHUNK_ROWS: u64 = 4096;
/// The most launches that may run at once. Backends look through them all at each turn.
pub const MAX_LAUNCHES: usize = 128;
/// The longest payload but for a kernel's text, which may add [`Device::text_bytes`].
pub const MAX_PAYLOAD_BYTES: u64 = CHUNK_BYTES + 1024;
/// Longer names and messages are cut.
const MAX_TEXT_BYTES: usize = 64 << 10;

/// Rows of bytes in one allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Area {
    /// The address of the first.
    pub start: u64,
    /// Bytes in a row.
    pub width: u64,
    /// How many there are.
    pub height: u64,
    /// The distance between them.
    pub pitch: u64,
}

impl Area {
    /// One row.
    pub fn linear(start: u64, width: u64) -> Self {
        Self { start, width, height: 1, pitch: width }
    }

    /// Its rows, if they are well formed and few enough for one request.
    pub fn rows(self) -> Option<Rows> {
        let Self { start, width, height, .. } = self;
        let pitch = if height == 1 { width } else { self.pitch };
        let slice_pitch = pitch.checked_mul(height).filter(|&span| start.checked_add(span).is_some())?;
        let fits = height <= CHUNK_ROWS && pitch >= width && (1..=CHUNK_BYTES).contains(&(width * height));
        fits.then_some(Rows { start, width, height, depth: 1, pitch, slice_pitch })
    }
}

/// What a guest asks for. Each request has one [`Reply`], which comes before the next request is read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Request<'m> {
    /// The first request, and the same in every version. It is answered with [`Reply::Device`].
    Hello { magic: [u8; 4], version: u32 },
    /// Zeroed memory, at a chosen address if there is one. [`Reply::Number`] has the address.
    Allocate { bytes: u64, at: Option<u64> },
    /// Frees an allocation.
    Free { address: u64 },
    /// Sets an area, whose rows follow each other in `bytes`.
    Write {
        to: Area,
        #[serde(serialize_with = "whole")]
        bytes: &'m [u8],
    },
    /// Is answered with [`Reply::Bytes`].
    Read { from: Area },
    /// Copies between areas of one width and height.
    Copy { to: Area, from: Area },
    /// Repeats the low `width` bytes of a pattern.
    Fill { to: Area, pattern: u32, width: u8 },
    /// Compiles the IR's text. [`Reply::Number`] names the code.
    Compile { text: &'m str },
    /// Forgets code, once its launches have ended.
    Release { code: u64 },
    /// Starts a launch, which is ordered with no other. [`Reply::Number`] names it.
    Start {
        code: u64,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        cooperative: bool,
        #[serde(serialize_with = "whole")]
        params: &'m [u8],
    },
    /// Lets the launches run for a while. Unless the reply is [`Reply::Running`], this one has ended and is forgotten.
    Run { launch: u64 },
    /// Ends a launch at once.
    Cancel { launch: u64 },
}

/// The host's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the requests say what these mean")]
pub enum Reply<'m> {
    /// The first variant in every version, so that a guest can always be told of a version that the host lacks.
    Refused(Refusal),
    Device(Device),
    Done,
    Number(u64),
    Bytes(#[serde(borrow, serialize_with = "whole")] Cow<'m, [u8]>),
    Running,
    Faulted {
        kind: Fault,
        kernel: String,
        line: Option<u32>,
    },
}

/// Why a request was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// The `CUresult` that is nearest in meaning.
    pub code: u32,
    /// The cause, or nothing for a plain lack of memory.
    pub message: String,
}

/// The device, as far as one guest may use it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are those of `Properties`")]
pub struct Device {
    pub name: String,
    pub memory_bytes: u64,
    pub processors: u32,
    pub block_threads: u32,
    pub shared_bytes: u32,
    pub local_bytes: u32,
    pub cooperative: bool,
    pub procedures: bool,
    pub allocates_at: bool,
    /// The longest text of a kernel.
    pub text_bytes: u64,
}

/// Why a kernel stopped early.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are those of `FaultKind`")]
pub enum Fault {
    IllegalAddress,
    MisalignedAddress,
    Deadlock,
    OutOfSteps,
    /// With its word in the IR's text.
    Trap(String),
    Vendor(Refusal),
    Other(String),
}

/// Writes bytes in one piece, where serde would hand them over one by one. The format is the same.
fn whole<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// A message in its frame, unless there is no memory for that.
pub fn frame(message: &impl Serialize) -> Option<Vec<u8>> {
    let length: usize = postcard::serialize_with_flavor(message, postcard::ser_flavors::Size::default()).ok()?;
    let mut frame = memfile::zeroed(HEADER_BYTES + length).ok()?;
    frame[..HEADER_BYTES].copy_from_slice(&u32::try_from(length).ok()?.to_le_bytes());
    postcard::to_slice(message, &mut frame[HEADER_BYTES..]).ok()?;
    Some(frame)
}

/// The message that is all of a payload.
pub fn parse<'m, T: Deserialize<'m>>(payload: &'m [u8]) -> Option<T> {
    postcard::take_from_bytes(payload).ok().and_then(|(message, rest)| rest.is_empty().then_some(message))
}

fn short(text: impl ToString) -> String {
    let mut text = text.to_string();
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text
}

impl Refusal {
    /// `CUDA_ERROR_INVALID_VALUE`: the request breaks the rules.
    pub const INVALID: u32 = 1;
    /// `CUDA_ERROR_OUT_OF_MEMORY`, also for the limit on handles.
    pub const OUT_OF_MEMORY: u32 = 2;
    /// `CUDA_ERROR_DEVICE_UNAVAILABLE`.
    pub const UNAVAILABLE: u32 = 46;
    /// `CUDA_ERROR_INVALID_PTX`.
    pub const BAD_CODE: u32 = 218;
    /// `CUDA_ERROR_NOT_SUPPORTED`.
    pub const UNSUPPORTED: u32 = 801;

    pub(crate) fn new(code: u32, message: impl ToString) -> Self {
        Self { code, message: short(message) }
    }
}

impl From<BackendError> for Refusal {
    fn from(error: BackendError) -> Self {
        match error {
            BackendError::OutOfMemory => Self::new(Self::OUT_OF_MEMORY, ""),
            BackendError::Compile(log) => Self::new(Self::BAD_CODE, log),
            BackendError::Vendor(VendorError { code, message }) => Self::new(code, message),
            BackendError::Unsupported(_) => Self::new(Self::UNSUPPORTED, error),
            _ => Self::new(Self::UNAVAILABLE, error),
        }
    }
}

impl From<Refusal> for BackendError {
    fn from(Refusal { code, message }: Refusal) -> Self {
        match code {
            Refusal::OUT_OF_MEMORY if message.is_empty() => Self::OutOfMemory,
            Refusal::BAD_CODE => Self::Compile(message),
            _ => Self::Vendor(VendorError { code, message }),
        }
    }
}

impl From<backend::Fault> for Reply<'_> {
    fn from(backend::Fault { kind, kernel, line }: backend::Fault) -> Self {
        let kind = match kind {
            FaultKind::IllegalAddress => Fault::IllegalAddress,
            FaultKind::MisalignedAddress => Fault::MisalignedAddress,
            FaultKind::Deadlock => Fault::Deadlock,
            FaultKind::OutOfSteps => Fault::OutOfSteps,
            FaultKind::Trap(trap) => Fault::Trap(trap.word().into()),
            FaultKind::Vendor(VendorError { code, message }) => Fault::Vendor(Refusal::new(code, message)),
            other => Fault::Other(short(other)),
        };
        Self::Faulted { kind, kernel: short(kernel), line }
    }
}

impl From<Fault> for FaultKind {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::IllegalAddress => Self::IllegalAddress,
            Fault::MisalignedAddress => Self::MisalignedAddress,
            Fault::Deadlock => Self::Deadlock,
            Fault::OutOfSteps => Self::OutOfSteps,
            Fault::Trap(word) => Trap::from_word(&word).map_or(Self::Backend(word), Self::Trap),
            Fault::Vendor(Refusal { code, message }) => Self::Vendor(VendorError { code, message }),
            Fault::Other(message) => Self::Backend(message),
        }
    }
}
