//! What a dispatch packet and a kernel descriptor ask for, and the state in which they make a wave start.
//!
//! The layouts are those of LLVM's "User Guide for AMDGPU Backend", under "Kernel Descriptor" and "Initial Kernel
//! Execution State".

use std::array;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::memory::Host;
use crate::wave::{EXEC, JUNK, Mode, Wave, field};
use crate::{Chip, Error};

const MOST_WORK_ITEMS: u32 = 1024;
const MOST_LDS_BYTES: u32 = 64 << 10;
const LDS_GRANULE: usize = 512;
/// A kernel with preloaded arguments begins with this much code that loads them, for firmware that does not.
const PRELOAD_PROLOGUE_BYTES: u64 = 256;

/// `hsa_kernel_dispatch_packet_t`.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
#[allow(missing_docs, reason = "the fields are those of the HSA specification")]
pub struct Packet {
    pub header: u16,
    pub setup: u16,
    pub workgroup_size: [u16; 3],
    pub reserved0: u16,
    pub grid_size: [u32; 3],
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    pub reserved2: u64,
    pub completion_signal: u64,
}

/// A packet, and what the command processor adds to it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch {
    /// The packet's contents.
    pub packet: Packet,
    /// Where the packet lies. Kernels read it there, so it must stay until the dispatch is over.
    pub packet_address: u64,
    /// Where the queue's `amd_queue_t` lies.
    pub queue_address: u64,
    /// The packet's index in its queue.
    pub dispatch_id: u64,
    /// Whether all the work-groups must be alive at once.
    pub cooperative: bool,
}

#[derive(FromBytes)]
#[repr(C)]
struct Descriptor {
    group_segment_fixed_size: u32,
    private_segment_fixed_size: u32,
    _kernarg_size: [u32; 2],
    kernel_code_entry_byte_offset: i64,
    _reserved: [u32; 5],
    rsrc3: u32,
    rsrc1: u32,
    rsrc2: u32,
    properties: u16,
    kernarg_preload: u16,
    _padding: u32,
}

/// A launch that has been checked.
pub(crate) struct Kernel {
    packet: Packet,
    /// What all waves have in common at the start.
    first_state: Wave,
    /// The scalar registers that receive the work-group's coordinates.
    group_id_registers: [Option<usize>; 3],
    /// The bits of `v0` that receive the work-item's coordinates.
    item_id_bits: u32,
}

fn invalid(what: impl ToString) -> Error {
    Error::InvalidDispatch(what.to_string())
}

impl Kernel {
    pub fn new(chip: Chip, launch: &Launch, host: &mut Host) -> Result<Self, Error> {
        let packet = launch.packet;
        let mut words = [0; 16];
        host.load(packet.kernel_object, 64, &mut words).map_err(|fault| invalid(format!("descriptor: {fault}")))?;
        let descriptor: Descriptor = zerocopy::transmute!(words);
        check_sizes(&packet, &descriptor)?;
        let Descriptor { rsrc1, rsrc2, rsrc3, .. } = descriptor;

        let wave32 = field(descriptor.properties.into(), 10, 1) == 1;
        let (lanes, granule) = match (chip, wave32) {
            (Chip::Gfx1100, true) => (32, 8),
            (Chip::Gfx1100, false) => (64, 4),
            (Chip::Gfx942, false) => (64, 8),
            (Chip::Gfx942, true) => return Err(invalid("gfx942 has no waves of 32 lanes")),
        };
        let mut wave = Wave::new(lanes, (field(rsrc1, 0, 6) as usize + 1) * granule);
        wave.first_accumulator = (field(rsrc3, 0, 6) as usize + 1) * 4;
        wave.mode =
            Mode::new(field(rsrc1, 12, 8) | field(rsrc1, 21, 1) << 8 | field(rsrc1, 23, 1) << 9).map_err(invalid)?;
        wave.scratch.limit = if field(rsrc2, 0, 1) == 1 { packet.private_segment_size.into() } else { 0 };
        wave.pc = packet.kernel_object.wrapping_add_signed(descriptor.kernel_code_entry_byte_offset);
        if field(descriptor.kernarg_preload.into(), 0, 7) != 0 {
            wave.pc += PRELOAD_PROLOGUE_BYTES;
        }

        let user = user_registers(launch, &descriptor, host)?;
        let mut next = field(rsrc2, 1, 5) as usize;
        if user.len() > next {
            return Err(invalid(format!("{} user registers are enabled, but only {next} are counted", user.len())));
        }
        wave.scalars[..user.len()].copy_from_slice(&user);
        let group_id_registers = [7, 8, 9].map(|bit| {
            (field(rsrc2, bit, 1) == 1).then(|| {
                next += 1;
                next - 1
            })
        });
        let item_id_bits = u32::MAX >> (22 - 10 * field(rsrc2, 11, 2).min(2));
        Ok(Self { packet, first_state: wave, group_id_registers, item_id_bits })
    }

    /// The number of work-groups in each dimension.
    pub fn groups(&self) -> [u32; 3] {
        array::from_fn(|axis| self.packet.grid_size[axis].div_ceil(self.packet.workgroup_size[axis].into()))
    }

    pub fn lds_bytes(&self) -> usize {
        (self.packet.group_segment_size as usize).next_multiple_of(LDS_GRANULE)
    }

    /// Makes `waves` those of the work-group at `group`, using their memory again.
    pub fn start_waves(&self, group: [u32; 3], waves: &mut Vec<Wave>) {
        // The last work-group in a dimension may be cut short.
        let [width, height, depth] = array::from_fn(|axis| {
            let full = u32::from(self.packet.workgroup_size[axis]);
            full.min(self.packet.grid_size[axis] - group[axis] * full)
        });
        let (items, lanes) = ((width * height * depth) as usize, self.first_state.lanes);
        waves.resize_with(items.div_ceil(lanes), || self.first_state.clone());
        let [mut x, mut y, mut z] = [0; 3];
        for (index, wave) in waves.iter_mut().enumerate() {
            wave.restart_as(&self.first_state);
            for (register, id) in self.group_id_registers.into_iter().zip(group) {
                if let Some(register) = register {
                    wave.scalars[register] = id;
                }
            }
            let active = lanes.min(items - index * lanes);
            wave.set_mask(EXEC, u64::MAX >> (64 - active));
            for id in &mut wave.vector_mut(0)[..active] {
                *id = (x | y << 10 | z << 20) & self.item_id_bits;
                (x, y, z) = match (x + 1 == width, y + 1 == height) {
                    (false, _) => (x + 1, y, z),
                    (true, false) => (0, y + 1, z),
                    (true, true) => (0, 0, z + 1),
                };
            }
        }
    }
}

fn check_sizes(packet: &Packet, descriptor: &Descriptor) -> Result<(), Error> {
    let items = packet.workgroup_size.iter().map(|&size| u64::from(size)).product();
    if !(1..=u64::from(MOST_WORK_ITEMS)).contains(&items) {
        return Err(invalid(format!("a work-group of {items} work-items")));
    }
    let segments = [
        ("group", packet.group_segment_size, descriptor.group_segment_fixed_size..=MOST_LDS_BYTES),
        ("private", packet.private_segment_size, descriptor.private_segment_fixed_size..=u32::MAX),
    ];
    match segments.into_iter().find(|(_, size, allowed)| !allowed.contains(size)) {
        Some((name, size, allowed)) => Err(invalid(format!("a {name} segment of {size} bytes is not in {allowed:?}"))),
        None => Ok(()),
    }
}

/// The values of the first scalar registers.
fn user_registers(launch: &Launch, descriptor: &Descriptor, host: &mut Host) -> Result<Vec<u32>, Error> {
    let packet = &launch.packet;
    let pair = |value: u64| [value as u32, (value >> 32) as u32];
    // Both chips address scratch by themselves, and pass neither a buffer for it nor its base.
    let choices: [&[u32]; 7] = [
        &[JUNK; 4],
        &pair(launch.packet_address),
        &pair(launch.queue_address),
        &pair(packet.kernarg_address),
        &pair(launch.dispatch_id),
        &[JUNK; 2],
        &[packet.private_segment_size],
    ];
    let enabled = (0..).zip(choices).filter(|(bit, _)| descriptor.properties >> bit & 1 == 1);
    let mut values: Vec<u32> = enabled.flat_map(|(_, words)| words).copied().collect();

    let preload = descriptor.kernarg_preload.into();
    for word in (field(preload, 7, 9)..).take(field(preload, 0, 7) as usize) {
        let mut value = [0];
        host.load(packet.kernarg_address + u64::from(word) * 4, 4, &mut value)
            .map_err(|fault| invalid(format!("preloaded argument: {fault}")))?;
        values.extend(value);
    }
    Ok(values)
}
