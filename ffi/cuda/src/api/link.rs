//! Linking at run time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cutover_core::driver::{Error, LinkHandle, Result};

use super::image::{self, JitOptions};
use crate::args::{Out, Text, array};

/// The options that each link was created with, whose reports go on until it is destroyed.
static REPORTS: Mutex<BTreeMap<u64, Arc<Mutex<JitOptions>>>> = Mutex::new(BTreeMap::new());

api! {
    fn cuLinkCreate[5050] | cuLinkCreate_v2[6050]: (
        driver, count: u32, options: *const u32, values: *mut usize, link: Out<LinkHandle>
    ) {
        // SAFETY: the caller's arrays have `count` items, and it keeps the values until the link is destroyed.
        let mut reports = unsafe { JitOptions::new(count, options, values) }?;
        link.fill(|| {
            let handle = reports.report(|| driver.create_link())?;
            lock(&REPORTS).insert(handle.0, Arc::new(Mutex::new(reports)));
            Ok(handle)
        })
    }

    fn cuLinkAddData[5050] | cuLinkAddData_v2[6050]: (
        driver, link: LinkHandle, kind: u32, start: *const u8, bytes: usize, name: Text,
        count: u32, options: *const u32, values: *mut usize
    ) {
        // SAFETY: the caller's data and arrays have the lengths that it gives.
        let (data, options) = unsafe { (array(start, bytes)?, JitOptions::new(count, options, values)?) };
        if data.is_empty() {
            return Err(Error::InvalidValue);
        }
        add(link, options, || driver.add_to_link(link, kind.try_into()?, data, label(&name).as_deref()))
    }

    fn cuLinkAddFile[5050] | cuLinkAddFile_v2[6050]: (
        driver, link: LinkHandle, kind: u32, path: Text, count: u32, options: *const u32, values: *mut usize
    ) {
        // SAFETY: the caller's arrays have `count` items.
        let options = unsafe { JitOptions::new(count, options, values) }?;
        add(link, options, || {
            driver.add_to_link(link, kind.try_into()?, &image::read(&path, &driver)?, label(&path).as_deref())
        })
    }

    fn cuLinkComplete[5050]: (driver, link: LinkHandle, start: Out<*const u8>, bytes: Out<usize>) {
        start.fill(|| {
            let image = report(link, || driver.complete_link(link))?;
            bytes.offer(image.len());
            Ok(image.cast())
        })
    }

    fn cuLinkDestroy[5050]: (driver, link: LinkHandle) {
        lock(&REPORTS).remove(&link.0);
        driver.destroy_link(link)
    }
}

/// Adds an input. An error log of its own takes the place of the link's.
fn add(link: LinkHandle, mut options: JitOptions, work: impl FnOnce() -> Result<()>) -> Result<()> {
    if options.has_error_log() { options.report(work) } else { report(link, work) }
}

fn report<T>(link: LinkHandle, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let reports = lock(&REPORTS).get(&link.0).cloned().ok_or(Error::InvalidHandle)?;
    lock(&reports).report(work)
}

/// What messages call an input.
fn label(name: &Text) -> Option<String> {
    name.bytes().ok().filter(|name| !name.is_empty()).map(|name| String::from_utf8_lossy(name).into())
}

/// A panic has been reported as an error already, and leaves nothing here half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
