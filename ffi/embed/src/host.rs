//! The program's callbacks, as a host, a reader and a writer.

use alloc::string::ToString;
use core::ffi::{c_char, c_void};
use core::fmt;
#[cfg(feature = "std")]
use core::sync::atomic::AtomicU32;

use cutover_embed::Channel;
use cutover_embed::embedded_io::{ErrorKind, ErrorType, Read};

/// Takes some bytes of text, which have no NUL at their end.
pub type Writer = Option<unsafe extern "C" fn(context: *mut c_void, text: *const c_char, bytes: usize)>;

/// Fills the start of a buffer and says how many bytes that is: 0 at the end, and less after a failure.
pub type Reader = Option<unsafe extern "C" fn(context: *mut c_void, buffer: *mut c_void, bytes: usize) -> isize>;

/// Clock and output. Any function may be null. With the backend `CPU`, other threads call `now_ns` too.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Host {
    /// What each function is given first.
    pub context: *mut c_void,
    /// Nanoseconds on a clock that never goes back. Without it, kernels see time stand still.
    pub now_ns: Option<unsafe extern "C" fn(context: *mut c_void) -> u64>,
    /// Takes one line about the driver itself, with no line end.
    pub log: Writer,
    /// Takes what kernels write with `printf`, which can be any bytes.
    pub print: Writer,
    /// Takes the messages of failed assertions, which can be any bytes too.
    pub print_error: Writer,
}

/// A host whose maker has promised that its functions can be called for as long as its driver lives.
pub(crate) struct Vouched(pub Host);

// SAFETY: the header says on which threads the functions are called, and the context is only passed to them.
unsafe impl Send for Vouched {}
// SAFETY: as above.
unsafe impl Sync for Vouched {}

/// A function of the program's with its context, which is valid for the present call.
pub(crate) struct Bound<F>(pub F, pub *mut c_void);

impl Bound<Writer> {
    fn write(&self, text: &[u8]) {
        if let Some(write) = self.0 {
            // SAFETY: the function is valid, and the text has that many bytes.
            unsafe { write(self.1, text.as_ptr().cast(), text.len()) }
        }
    }
}

impl fmt::Write for Bound<Writer> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.write(text.as_bytes());
        Ok(())
    }
}

impl ErrorType for Bound<Reader> {
    type Error = ErrorKind;
}

impl Read for Bound<Reader> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        let read = self.0.ok_or(ErrorKind::InvalidInput)?;
        // SAFETY: the function is valid, and the buffer has that many bytes.
        let bytes = unsafe { read(self.1, buffer.as_mut_ptr().cast(), buffer.len()) };
        usize::try_from(bytes).ok().filter(|&bytes| bytes <= buffer.len()).ok_or(ErrorKind::Other)
    }
}

impl cutover_embed::Host for Vouched {
    fn now_ns(&self) -> u64 {
        // SAFETY: the function is valid while the driver lives.
        self.0.now_ns.map_or(0, |now_ns| unsafe { now_ns(self.0.context) })
    }

    #[cfg(feature = "std")]
    fn wait(&self, word: &AtomicU32, expected: u32) {
        cutover_embed::StdHost.wait(word, expected);
    }

    #[cfg(feature = "std")]
    fn wake_all(&self, word: &AtomicU32) {
        cutover_embed::StdHost.wake_all(word);
    }

    fn log(&self, line: fmt::Arguments<'_>) {
        Bound(self.0.log, self.0.context).write(line.to_string().as_bytes());
    }

    fn print(&self, channel: Channel, text: &[u8]) {
        Bound(if channel == Channel::Output { self.0.print } else { self.0.print_error }, self.0.context).write(text);
    }
}
