//! Reading the driver's error log. It works before `cuInit`, whose failure it explains.

use std::ffi::{OsStr, c_void};
use std::fs;
use std::os::unix::ffi::OsStrExt;

use cutover_core::driver::Error;

use crate::args::{InOut, Out, Text, reserved, write_text};
use crate::log::{self, Level, Position};

/// `CUlogsCallback`.
type Callback = Option<extern "C" fn(data: usize, Level, message: *mut u8, len: usize)>;

api! {
    fn cuLogsCurrent[12090]: (position: Out<Position>, flags: u32) {
        reserved(flags)?;
        position.fill(log::end)
    }

    fn cuLogsDumpToMemory[12090]: (position: InOut<Position>, buffer: *mut u8, bytes: InOut<usize>, flags: u32) {
        reserved(flags)?;
        let capacity = bytes.read().filter(|_| !buffer.is_null()).ok_or(Error::InvalidValue)?;
        bytes.write(0);
        let (text, end) = log::dump(position.read().unwrap_or(0), capacity.saturating_sub(1))?;
        if capacity > 0 {
            // SAFETY: the caller's buffer has that capacity.
            bytes.write(unsafe { write_text(buffer, capacity, &text) }?);
        }
        position.write(end);
        Ok(())
    }

    fn cuLogsDumpToFile[12090]: (position: InOut<Position>, path: Text, flags: u32) {
        reserved(flags)?;
        let (text, end) = log::dump(position.read().unwrap_or(0), log::DUMP_BYTES)?;
        fs::write(OsStr::from_bytes(path.bytes()?), text).map_err(|_| Error::InvalidValue)?;
        position.write(end);
        Ok(())
    }

    fn cuLogsRegisterCallback[12090]: (callback: Callback, data: *mut c_void, handle: Out<usize>) {
        let (callback, data) = (callback.ok_or(Error::InvalidValue)?, data.expose_provenance());
        handle.offer(log::listen(Box::new(move |level, line| {
            callback(data, level, [line.as_bytes(), b"\0"].concat().as_mut_ptr(), line.len());
        }))?);
        Ok(())
    }

    fn cuLogsUnregisterCallback[12090]: (handle: usize) {
        log::stop_listening(handle)
    }
}
