//! A queue of AQL packets (HSA Platform System Architecture 1.2, section 2.9), run one after another.
//!
//! The offsets are those of `amd_queue_t` and `amd_signal_t` in the runtime's headers.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use cutover_amdgpu_emulator::{Dispatch, Emulator, Error, Launch, Packet, Progress};

use crate::events::Events;
use crate::memory::PageTable;
use crate::processor::clocks;
use crate::requests::CreateQueue;
use crate::topology::Gpu;

/// About a millisecond, for which the other queues and the driver's requests wait.
const SLICE_INSTRUCTIONS: u64 = 20_000;
const PACKET_BYTES: u64 = 64;

mod packet {
    pub const VENDOR: u8 = 0;
    pub const INVALID: u8 = 1;
    pub const DISPATCH: u8 = 2;
    pub const BARRIER_AND: u8 = 3;
    pub const BARRIER_OR: u8 = 5;
    /// AMD's formats of the vendor's packet.
    pub const PM4: u8 = 1;
    pub const BARRIER_VALUE: u8 = 2;
}

mod queue_field {
    pub const READ_INDEX: u64 = 128;
    pub const SCRATCH_PER_LANE_OF_64: u64 = 176;
    pub const PROPERTIES: u64 = 180;
    pub const INACTIVE_SIGNAL: u64 = 192;
}

mod signal_field {
    pub const VALUE: u64 = 8;
    pub const MAILBOX: u64 = 16;
    pub const EVENT: u64 = 24;
    pub const START_TIME: u64 = 32;
    pub const END_TIME: u64 = 40;
}

/// What the queue's inactive signal asks of the runtime, which answers by clearing it.
mod request {
    pub const SCRATCH_FOR_WAVE64: u64 = 0x1;
    pub const TAKE_SCRATCH_BACK: u64 = 0x200;
    pub const SCRATCH_FOR_WAVE32: u64 = 0x400;
}

/// The property of a queue whose scratch is too large to keep after a dispatch.
const USE_SCRATCH_ONCE: u32 = 1 << 4;

/// KFD's `EC_QUEUE_WAVE_*`.
#[derive(Clone, Copy)]
pub enum Exception {
    Trap = 2,
    ApertureViolation = 6,
}

/// What a queue did with its turn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// It is empty, or waits for a signal.
    Idle,
    /// Its waves poll.
    Sleeping,
    Busy,
}

enum State {
    Ready,
    AwaitingScratch,
    Running { dispatch: Box<Dispatch>, started: u64 },
    ReturningScratch,
    Halted,
}

pub struct Queue {
    pub gpu: Gpu,
    pub suspended: bool,
    pub cooperative: bool,
    ring: u64,
    ring_bytes: u64,
    /// The address of its `amd_queue_t`.
    descriptor: u64,
    write_index: u64,
    save_area: u64,
    state: State,
}

/// What a queue works with.
pub struct Context<'a> {
    pub table: &'a PageTable,
    pub emulator: &'a Emulator,
    pub events: &'a Events,
}

impl Queue {
    pub fn new(gpu: Gpu, request: &CreateQueue) -> Self {
        Self {
            gpu,
            suspended: false,
            cooperative: false,
            ring: request.ring,
            ring_bytes: request.ring_bytes.into(),
            descriptor: request.read_index - queue_field::READ_INDEX,
            write_index: request.write_index,
            save_area: request.save_area,
            state: State::Ready,
        }
    }

    pub fn halt(&mut self) {
        self.state = State::Halted;
    }

    /// Halts, and tells the runtime through the word and the event that the header of the save area names.
    pub fn raise(&mut self, exception: Exception, context: &Context) {
        const REASON: u64 = 24;
        const EVENT: u64 = 32;
        self.halt();
        let reason = context.table.double_word(self.save_area + REASON).load(Acquire);
        context.table.double_word(reason).fetch_or(1 << (exception as u32 - 1), AcqRel);
        context.interrupt(context.table.word(self.save_area + EVENT).load(Acquire));
    }

    pub fn advance(&mut self, context: &Context) -> Result<Activity, Error> {
        let descriptor = self.descriptor;
        let uses_scratch_once =
            || context.table.word(descriptor + queue_field::PROPERTIES).load(Acquire) & USE_SCRATCH_ONCE != 0;
        match &mut self.state {
            _ if self.suspended => return Ok(Activity::Idle),
            State::Halted => return Ok(Activity::Idle),
            State::Ready => return self.start_packet(context),
            State::AwaitingScratch | State::ReturningScratch => {
                let answered = context.value(self.inactive_signal(context)) == 0;
                if !answered || matches!(self.state, State::ReturningScratch) && uses_scratch_once() {
                    return Ok(Activity::Idle);
                }
                self.state = State::Ready;
            }
            State::Running { dispatch, started } => match dispatch.run(context.table, SLICE_INSTRUCTIONS)? {
                Progress::Running => {}
                Progress::Sleeping => return Ok(Activity::Sleeping),
                Progress::Done => {
                    let started = *started;
                    self.state = State::Ready;
                    if uses_scratch_once() {
                        self.ask(request::TAKE_SCRATCH_BACK, State::ReturningScratch, context);
                    }
                    self.finish_packet(started, context);
                }
            },
        }
        Ok(Activity::Busy)
    }

    fn start_packet(&mut self, context: &Context) -> Result<Activity, Error> {
        let (index, address) = self.head(context);
        let [kind, _, format, _] = context.table.word(address).load(Acquire).to_le_bytes();
        if kind == packet::INVALID || index >= context.table.double_word(self.write_index).load(Acquire) {
            return Ok(Activity::Idle);
        }
        let words: [u64; 8] =
            std::array::from_fn(|at| context.table.double_word(address + 8 * at as u64).load(Acquire));
        let mut dependencies = words[1..6].iter().filter(|&&signal| signal != 0).map(|&signal| context.value(signal));
        let is_over = match (kind, format) {
            (packet::DISPATCH, _) => {
                let launch = Launch {
                    packet: zerocopy::transmute!(words),
                    packet_address: address,
                    queue_address: self.descriptor,
                    dispatch_id: index,
                    cooperative: self.cooperative,
                };
                return self.start_dispatch(&launch, context).map(|()| Activity::Busy);
            }
            (packet::BARRIER_AND, _) => dependencies.all(|value| value == 0),
            (packet::BARRIER_OR, _) => dependencies.any(|value| value == 0),
            (packet::VENDOR, packet::BARRIER_VALUE) => context.has_value(words),
            (packet::VENDOR, packet::PM4) => {
                context.check_commands(address);
                true
            }
            _ => fatal!("packets of type {kind} and format {format} are not emulated"),
        };
        if !is_over {
            return Ok(Activity::Idle);
        }
        self.finish_packet(clocks().gpu, context);
        Ok(Activity::Busy)
    }

    /// The interpreter has scratch of its own. The runtime is asked all the same, so that its limits apply.
    fn start_dispatch(&mut self, launch: &Launch, context: &Context) -> Result<(), Error> {
        let dispatch = Box::new(context.emulator.start(launch, context.table)?);
        let (lanes, request) = match context.is_wave32(&launch.packet) {
            true => (32, request::SCRATCH_FOR_WAVE32),
            false => (64, request::SCRATCH_FOR_WAVE64),
        };
        let granted = context.table.word(self.descriptor + queue_field::SCRATCH_PER_LANE_OF_64).load(Acquire);
        if u64::from(launch.packet.private_segment_size) * lanes > u64::from(granted) * 64 {
            self.ask(request, State::AwaitingScratch, context);
        } else {
            self.state = State::Running { dispatch, started: clocks().gpu };
        }
        Ok(())
    }

    fn finish_packet(&self, started: u64, context: &Context) {
        const COMPLETION_SIGNAL: u64 = 56;
        let (index, address) = self.head(context);
        let signal = context.table.double_word(address + COMPLETION_SIGNAL).load(Acquire);
        context.table.word(address).store(packet::INVALID.into(), Release);
        context.table.double_word(self.descriptor + queue_field::READ_INDEX).store(index + 1, Release);
        if signal != 0 {
            context.table.double_word(signal + signal_field::START_TIME).store(started, Release);
            context.table.double_word(signal + signal_field::END_TIME).store(clocks().gpu, Release);
            context.change_signal(signal, |value| _ = value.fetch_sub(1, AcqRel));
        }
    }

    fn ask(&mut self, request: u64, meanwhile: State, context: &Context) {
        self.state = meanwhile;
        context.change_signal(self.inactive_signal(context), |value| value.store(request, Release));
    }

    fn inactive_signal(&self, context: &Context) -> u64 {
        context.table.double_word(self.descriptor + queue_field::INACTIVE_SIGNAL).load(Acquire)
    }

    /// The index and the address of the first packet that has not finished.
    fn head(&self, context: &Context) -> (u64, u64) {
        let index = context.table.double_word(self.descriptor + queue_field::READ_INDEX).load(Acquire);
        (index, self.ring + index * PACKET_BYTES % self.ring_bytes)
    }
}

impl Context<'_> {
    fn value(&self, signal: u64) -> i64 {
        self.table.double_word(signal + signal_field::VALUE).load(Acquire) as i64
    }

    fn change_signal(&self, signal: u64, change: impl FnOnce(&AtomicU64)) {
        // Once the value has changed, the host may destroy the signal.
        let has_event = self.table.double_word(signal + signal_field::MAILBOX).load(Acquire) != 0;
        let event = self.table.word(signal + signal_field::EVENT).load(Acquire);
        change(self.table.double_word(signal + signal_field::VALUE));
        if has_event {
            self.interrupt(event);
        }
    }

    /// An interrupt for an event that is gone is dropped.
    fn interrupt(&self, event: u32) {
        _ = self.events.set(event);
    }

    /// Whether the condition of an `hsa_amd_barrier_value_packet_t` holds.
    fn has_value(&self, [_, signal, wanted, mask, condition, ..]: [u64; 8]) -> bool {
        if signal == 0 {
            return true;
        }
        let (value, wanted) = (self.value(signal) & mask as i64, wanted as i64);
        match condition as u32 {
            0 => value == wanted,
            1 => value != wanted,
            2 => value < wanted,
            3 => value >= wanted,
            condition => fatal!("a barrier has the unknown condition {condition}"),
        }
    }

    /// The packet jumps to a buffer of PM4 commands. Those that only flush caches have nothing to do here.
    fn check_commands(&self, packet: u64) {
        const ACQUIRE_MEM: u32 = 0x58;
        let [low, high, control] = [8, 12, 16].map(|offset| u64::from(self.table.word(packet + offset).load(Acquire)));
        let mut address = high << 32 | low;
        let end = address + 4 * (control & 0xf_ffff);
        while address < end {
            let header = self.table.word(address).load(Acquire);
            if header >> 8 & 0xff != ACQUIRE_MEM {
                fatal!("the PM4 command {header:#x} is not emulated");
            }
            address += 4 * (u64::from(header >> 16 & 0x3fff) + 2);
        }
    }

    fn is_wave32(&self, packet: &Packet) -> bool {
        const CODE_PROPERTIES: u64 = 56;
        const WAVE32: u32 = 1 << 10;
        self.table.word(packet.kernel_object + CODE_PROPERTIES).load(Acquire) & WAVE32 != 0
    }
}
