//! Opens device memory to the commands that touch it, and closes it when the device is idle.
//!
//! A host that reads a device address therefore crashes, as it would with a real card. A device
//! thread whose fault cannot be mended loses the device, and never runs again.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::{mem, ptr};

use libc::{PROT_NONE, PROT_READ, PROT_WRITE, SIGSEGV, siginfo_t};

use crate::memory::{self, Kind};
use crate::{engine, interpose};

struct Paging {
    running_commands: usize,
    /// The open blocks, each with the number of its opening.
    open: BTreeMap<usize, u64>,
    openings: u64,
}

static PAGING: Mutex<Paging> = Mutex::new(Paging { running_commands: 0, open: BTreeMap::new(), openings: 0 });
/// The handler that the program had.
static PREVIOUS: Mutex<Option<libc::sigaction>> = Mutex::new(None);

thread_local! {
    /// The opening that this thread's last fault found or made.
    static LAST_OPENING: Cell<u64> = const { Cell::new(0) };
}

/// Runs a command, which may touch device memory.
pub fn with_device_memory(command: impl FnOnce()) {
    install_handler();
    PAGING.lock().unwrap().running_commands += 1;
    command();
    let mut paging = PAGING.lock().unwrap();
    paging.running_commands -= 1;
    if paging.running_commands == 0 {
        let memory = memory::lock();
        for start in mem::take(&mut paging.open).into_keys() {
            if let Some(block) = memory.blocks.get(&start) {
                memory::protect(start, block.bytes, PROT_NONE);
            }
        }
    }
}

/// What commands may do with a kind of memory that the host may not touch.
fn protection(kind: Kind) -> Option<c_int> {
    match kind {
        Kind::Device => Some(PROT_READ | PROT_WRITE),
        Kind::Mapped { protection, .. } => Some(protection),
        Kind::Host | Kind::Shared | Kind::Imported => None,
    }
}

/// Forgets that a block was open, since a new one may get its address.
pub fn forget(start: usize) {
    PAGING.lock().unwrap().open.remove(&start);
}

/// Opens the block at an address. Returns whether that may help this thread.
fn open(address: usize) -> bool {
    let paging = &mut *PAGING.lock().unwrap();
    let memory = memory::lock();
    let Some((start, block)) = memory.block_at(address) else { return false };
    let Some(protection) = protection(block.kind) else { return false };
    let opening = *paging.open.entry(start).or_insert_with(|| {
        memory::protect(start, block.bytes, protection);
        paging.openings += 1;
        paging.openings
    });
    LAST_OPENING.replace(opening) != opening
}

/// Takes the place of whichever handler the program or OpenCL has installed since the last command.
fn install_handler() {
    let mut previous = PREVIOUS.lock().unwrap();
    // SAFETY: zeros are a valid action, and the handler has the signature that its flags claim.
    unsafe {
        let (mut ours, mut old): (libc::sigaction, libc::sigaction) = mem::zeroed();
        ours.sa_sigaction = on_fault as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(SIGSEGV, &raw const ours, &raw mut old);
        if old.sa_sigaction != ours.sa_sigaction {
            *previous = Some(old);
        }
    }
}

/// It may take locks, since a command that faults holds none.
extern "C" fn on_fault(_signal: c_int, information: &siginfo_t, _context: *mut c_void) {
    if !interpose::on_device_thread() || PAGING.lock().unwrap().running_commands == 0 {
        let previous = PREVIOUS.lock().unwrap().expect("a handler was replaced");
        // SAFETY: the action was installed before. The access faults again, and reaches it.
        unsafe { libc::sigaction(SIGSEGV, &raw const previous, ptr::null_mut()) };
        return;
    }
    // SAFETY: this signal comes with an address.
    if !open(unsafe { information.si_addr() }.addr()) {
        engine::lose_device();
        loop {
            // SAFETY: it only sleeps.
            unsafe { libc::pause() };
        }
    }
}
