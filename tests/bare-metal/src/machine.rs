//! All that stands in for an operating system: a start, a heap, a serial port and an end.

use core::fmt::{self, Write};
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicU64, Ordering};

use cutover_embed::{Channel, Host};
use linked_list_allocator::LockedHeap;

#[cfg(target_arch = "x86_64")]
core::arch::global_asm!(include_str!("x86_64.s"));
#[cfg(target_arch = "aarch64")]
core::arch::global_asm!(include_str!("aarch64.s"));

/// QEMU's exit statuses. They are odd, since on x86-64 no other can be had, and not the 1 of its own failures.
const PASSED: u32 = 43;
const FAILED: u32 = 45;

unsafe extern "C" {
    safe fn serial_write(byte: u8);
    safe fn power_off(status: u32) -> !;
    static mut HEAP_START: u8;
    static mut HEAP_END: u8;
}

#[global_allocator]
static HEAP: LockedHeap = LockedHeap::empty();

#[unsafe(no_mangle)]
extern "C" fn boot() -> ! {
    let (start, end) = (&raw mut HEAP_START, &raw mut HEAP_END);
    // SAFETY: the linker script sets this range aside, and this runs once.
    unsafe { HEAP.lock().init(start, end.addr() - start.addr()) };
    crate::main();
    power_off(PASSED)
}

#[panic_handler]
fn fail(info: &PanicInfo<'_>) -> ! {
    Machine.log(format_args!("{info}"));
    power_off(FAILED)
}

pub struct Machine;

impl Write for Machine {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.print(Channel::Output, text.as_bytes());
        Ok(())
    }
}

impl Host for Machine {
    /// It has no clock, and counts the times that it is asked.
    fn now_ns(&self) -> u64 {
        static ASKED: AtomicU64 = AtomicU64::new(0);
        ASKED.fetch_add(1, Ordering::Relaxed)
    }

    fn log(&self, line: fmt::Arguments<'_>) {
        _ = writeln!(Self, "{line}");
    }

    fn print(&self, _: Channel, text: &[u8]) {
        text.iter().for_each(|&byte| serial_write(byte));
    }
}
