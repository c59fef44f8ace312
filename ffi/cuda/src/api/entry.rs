//! What works before `cuInit`: versions, error names and the look-up of functions and tables.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::LazyLock;

use cutover_core::driver::{Error, Result};

use super::{Export, exports};
use crate::args::{In, Out, Text, reserved};
use crate::status::Status;
use crate::tables::TABLES;
use crate::{process, settings};

api! {
    fn cuInit[2000]: (flags: u32) {
        reserved(flags)?;
        process::initialize()
    }

    fn cuDriverGetVersion[2020]: (version: Out<u32>) {
        version.set(settings::config()?.driver_version)
    }

    fn cuGetErrorName[6000]: (status: Status, name: Out<*const c_char>) {
        set_or_null(name, status.describe().map(|(name, _)| name))
    }

    fn cuGetErrorString[6000]: (status: Status, meaning: Out<*const c_char>) {
        set_or_null(meaning, status.describe().map(|(_, meaning)| meaning))
    }

    // CUDA 11's runtime refuses to start if a missing function is reported with success.
    fn cuGetProcAddress[11030]: (name: Text, function: Out<*const ()>, version: u32, flags: u64) {
        let found = look_up(&name, function, version, flags)?;
        if found == Query::Success { Ok(()) } else { Err(Error::NotFound) }
    }

    fn cuGetProcAddress_v2[12000]: (name: Text, function: Out<*const ()>, version: u32, flags: u64, found: Out<Query>) {
        found.offer(look_up(&name, function, version, flags)?);
        Ok(())
    }

    fn cuGetExportTable[3000]: (table: Out<*const c_void>, uuid: In<[u8; 16]>) {
        let found = TABLES.find(uuid.get()?);
        table.set(found.unwrap_or(ptr::null()))?;
        found.map(drop).ok_or(Error::InvalidValue)
    }
}

fn set_or_null(out: Out<*const c_char>, text: Option<&'static CStr>) -> Result<()> {
    out.set(text.map_or(ptr::null(), CStr::as_ptr))?;
    text.map(drop).ok_or(Error::InvalidValue)
}

/// `CUdriverProcAddressQueryResult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
enum Query {
    Success = 0,
    SymbolNotFound = 1,
    VersionNotSufficient = 2,
}

/// `CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM`, the last of the flags.
const PER_THREAD: u64 = 2;

/// Stores the newest variant of a function that `version` has, or null.
fn look_up(name: &Text, function: Out<*const ()>, version: u32, flags: u64) -> Result<Query> {
    static BY_NAME: LazyLock<HashMap<&[u8], Vec<&Export>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for export in exports().filter(|export| export.version != 0) {
            by_name.entry(export.name().as_bytes()).or_default().push(export);
        }
        by_name
    });

    if flags > PER_THREAD || version > settings::config()?.driver_version {
        return Err(Error::InvalidValue);
    }
    let variants = BY_NAME.get(name.bytes()?);
    let best = variants
        .into_iter()
        .flatten()
        .filter(|export| export.version <= version && (flags == PER_THREAD || !export.is_per_thread()))
        .max_by_key(|export| (export.version, export.is_per_thread()));
    function.set(best.map_or(ptr::null(), |export| (export.address)()))?;
    Ok(match (best, variants) {
        (Some(_), _) => Query::Success,
        (None, Some(_)) => Query::VersionNotSufficient,
        (None, None) => Query::SymbolNotFound,
    })
}
