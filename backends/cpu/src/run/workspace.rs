//! The memory that a thread needs in order to run blocks.

use std::io;

use cutover_core::ir::scheduler::Scheduler;

use super::recover::Recovery;
use super::{Compiled, Site, Stop, arch, now_ns};
use crate::abi::{Frame, SCRATCH_SLACK, Status};
use crate::memory::Mapping;

const STACK_BYTES: usize = 8 << 20;
/// Covers a signed 32-bit offset, and the lanes of a vector beyond it.
const OFFSET_GUARD_BYTES: usize = (1 << 31) + Mapping::GUARD_BYTES;

/// A load waits for an earlier store to the same place in another page, and regions copy between state and shared memory.
const STATE_SKEW: usize = 2048;

/// A mapping that is made when first needed, and replaced when outgrown.
#[derive(Default)]
struct Scratch(Option<Mapping>);

impl Scratch {
    fn at_least(&mut self, bytes: usize, guard_bytes: usize) -> io::Result<&Mapping> {
        let mapping = self.0.take().filter(|mapping| mapping.addresses().len() >= bytes);
        Ok(self.0.insert(mapping.map_or_else(|| Mapping::new(bytes, guard_bytes), Ok)?))
    }

    /// Memory that starts `skew` bytes into a page.
    fn with_slack(&mut self, bytes: usize, skew: usize, guard_bytes: usize) -> io::Result<*mut u8> {
        let (before, after) = (SCRATCH_SLACK + skew, bytes.saturating_add(SCRATCH_SLACK));
        let start = self.at_least(after.saturating_add(before), guard_bytes)?.start().wrapping_add(before);
        // A masked access takes hundreds of cycles if it reaches a page that has never been written.
        for edge in [start.wrapping_sub(1), start.wrapping_add(after - 1), start.wrapping_add(bytes)] {
            // SAFETY: the byte is slack, inside a mapping that belongs to this thread.
            unsafe { edge.write_volatile(0) };
        }
        Ok(start)
    }
}

/// One thread's memory, kept from launch to launch.
#[derive(Default)]
pub(crate) struct Workspace {
    stack: Scratch,
    shared: Scratch,
    local: Scratch,
    state: Scratch,
    scheduler: Box<Scheduler>,
    /// The share of a grid that its thread usually starts on.
    pub(super) share: usize,
}

impl Workspace {
    /// Readies the workspace and the calling thread for a launch.
    pub(super) fn prepare<'a>(
        &'a mut self,
        compiled: &'a Compiled,
        params: &'a [u128],
        grid: [u32; 3],
        dynamic_shared_bytes: u32,
    ) -> io::Result<(Entry<'a>, &'a mut Scheduler)> {
        let shared_bytes = compiled.shared_bytes as usize + dynamic_shared_bytes as usize;
        let frame = Frame {
            params: params.as_ptr().cast(),
            shared: self.shared.with_slack(shared_bytes, 0, OFFSET_GUARD_BYTES)?,
            local: self.local.with_slack(compiled.layout.local_bytes, 0, OFFSET_GUARD_BYTES)?,
            state: self.state.with_slack(compiled.layout.state_bytes, STATE_SKEW, Mapping::GUARD_BYTES)?,
            clock: now_ns,
            grid,
            dynamic_shared_bytes,
            helper_line: 0.into(),
        };
        let stack = self.stack.at_least(STACK_BYTES, Mapping::GUARD_BYTES)?;
        arch::see_new_code();
        Ok((Entry { compiled, frame, stack, recovery: Recovery::prepare()? }, &mut self.scheduler))
    }
}

/// A kernel that this thread is ready to call.
pub(super) struct Entry<'a> {
    compiled: &'a Compiled,
    frame: Frame,
    stack: &'a Mapping,
    recovery: Recovery,
}

impl Entry<'_> {
    /// The start of the block's state.
    pub(super) fn state(&self) -> *mut u8 {
        self.frame.state
    }

    /// Calls the code with the frame and the further arguments of its mode.
    pub(super) fn call(&self, [a, b, c, d]: [u64; 4]) -> Result<(), Stop> {
        let frame = (&raw const self.frame).expose_provenance() as u64;
        // SAFETY: the frame has the sizes that the code asked for, and the workspace is borrowed by
        // this thread alone. Whoever made the backend answers for what the kernel does.
        let (result, trapped_at) = unsafe { self.recovery.call(&self.compiled.code, self.stack, [frame, a, b, c, d]) };
        if result == 0 {
            return Ok(());
        }
        let (kind, line) = Status::decode(result);
        let line = line.or(Some(self.frame.helper_line.get()).filter(|&line| line != 0));
        Err(Stop { kind, site: line.map(Site::Line).or(trapped_at.map(Site::Instruction)) })
    }
}
