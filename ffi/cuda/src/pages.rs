//! What the process may do with its own memory.

use std::fs;
use std::ops::Range;

use cutover_core::backend::Access;
use cutover_core::driver::{Error, Result};

/// Fails unless the process has at least that access to all of a range.
pub fn check(start: u64, bytes: u64, wanted: Access) -> Result<()> {
    // The process's own list is empty once its first thread has ended.
    let maps =
        fs::read("/proc/thread-self/maps").map_err(|_| Error::NotSupported("registering memory without /proc"))?;
    let maps = String::from_utf8_lossy(&maps);
    // The mappings come in the order of their addresses.
    let fitting = maps.lines().filter_map(mapping).filter(|(_, access)| *access >= wanted);
    let end = fitting.fold(start, |end, (range, _)| if range.contains(&end) { range.end } else { end });
    if bytes <= end - start { Ok(()) } else { Err(Error::InvalidValue) }
}

/// Reads a line such as `7f00-7fff rw-p ...`.
fn mapping(line: &str) -> Option<(Range<u64>, Access)> {
    let (start, rest) = line.split_once('-')?;
    let (end, permissions) = rest.split_once(' ')?;
    let access = match permissions.get(..2)? {
        "rw" => Access::ReadWrite,
        "r-" => Access::Read,
        _ => Access::None,
    };
    Some((u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?, access))
}
