//! The driver, its devices and their contexts.

use std::ffi::{CStr, c_char};
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use level_zero_sys::*;

use crate::findings::{Outcome, failure, require};
use crate::handles::{Handle, Table};
use crate::settings::{self, Chip, Defect, SETTINGS};
use crate::{engine, exit, kernels, memory};

pub const MEMORY_BYTES: usize = 8 << 30;
/// The largest allocation, unless its descriptor relaxes the limit.
pub const ALLOCATION_BYTES: usize = 2 << 30;
pub const GROUP_SIZE: u32 = 1024;
/// How many work-groups of any size are sure to run at once.
pub const CORES: u32 = 8;
/// The queue group that runs kernels. The other only copies, and comes first, as the specification allows.
pub const COMPUTE_GROUP: u32 = 1;
/// The largest pattern that each group fills with.
pub const PATTERN_BYTES: [usize; 2] = [1, 128];

const DRIVER: Handle = 0x100;
const FIRST_DEVICE: Handle = 0x200;
const TICKS_PER_SECOND: u64 = 19_200_000;
const TIMESTAMP_BITS: u32 = 36;

static CONTEXTS: Mutex<Table<()>> = Mutex::new(Table::new("context"));
static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn shared_memory_bytes() -> usize {
    if SETTINGS.chip == Chip::AcmG10 { 64 << 10 } else { 128 << 10 }
}

/// The device's clock, which wraps 50 ms after it is first read.
pub fn ticks() -> u64 {
    let elapsed = STARTED.elapsed().as_nanos() * u128::from(TICKS_PER_SECOND) / 1_000_000_000;
    (elapsed as u64).wrapping_sub(TICKS_PER_SECOND / 20) % (1 << TIMESTAMP_BITS)
}

pub fn check(device: Handle) -> Outcome {
    require!((FIRST_DEVICE..FIRST_DEVICE + SETTINGS.devices).contains(&device), "a handle is not that of a device");
    Ok(())
}

pub fn check_context(context: Handle) -> Outcome {
    CONTEXTS.lock().unwrap().get(context).map(drop)
}

/// Answers a call that asks first for a count, and then for so many items.
fn list<T>(count: &mut u32, items: *mut T, length: usize, fill: impl Fn(usize, &mut T)) -> Outcome {
    if *count == 0 || items.is_null() {
        *count = length as u32;
        return Ok(());
    }
    *count = (*count).min(length as u32);
    // SAFETY: the caller has room for as many items as it asked for.
    let items = unsafe { std::slice::from_raw_parts_mut(items, *count as usize) };
    items.iter_mut().enumerate().for_each(|(index, item)| fill(index, item));
    Ok(())
}

fn set_name(field: &mut [c_char], name: &CStr) {
    field.iter_mut().zip(name.to_bytes_with_nul()).for_each(|(to, &from)| *to = from as c_char);
}

pub extern "C" fn init(_flags: ze_init_flags_t) -> Outcome {
    exit::start();
    // As Intel's does, also when it may not open the device's file.
    if SETTINGS.devices == 0 { failure(ZE_RESULT_ERROR_UNINITIALIZED) } else { Ok(()) }
}

pub extern "C" fn drivers(count: &mut u32, drivers: *mut Handle) -> Outcome {
    list(count, drivers, 1, |_, driver| *driver = DRIVER)
}

pub extern "C" fn driver_properties(_driver: Handle, properties: &mut ze_driver_properties_t) -> Outcome {
    let build = match SETTINGS.defect {
        Some(Defect::OldDriver) => 24_595,
        Some(Defect::Unnumbered) => 0,
        _ => 35_000,
    };
    properties.driverVersion = 0x0103_0000 + build;
    Ok(())
}

pub extern "C" fn extensions(_driver: Handle, count: &mut u32, all: *mut ze_driver_extension_properties_t) -> Outcome {
    list(count, all, 1, |_, extension| {
        set_name(&mut extension.name, ZE_EXTERNAL_MEMORY_MAPPING_EXT_NAME);
        extension.version = 1 << 16;
    })
}

pub extern "C" fn devices(_driver: Handle, count: &mut u32, devices: *mut Handle) -> Outcome {
    list(count, devices, SETTINGS.devices, |index, device| *device = FIRST_DEVICE + index)
}

pub extern "C" fn properties(device: Handle, properties: &mut ze_device_properties_t) -> Outcome {
    check(device)?;
    let in_cycles = properties.stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
    *properties = ze_device_properties_t {
        stype: properties.stype,
        pNext: properties.pNext,
        type_: ZE_DEVICE_TYPE_GPU,
        vendorId: 0x8086,
        coreClockRate: 1600,
        maxMemAllocSize: ALLOCATION_BYTES as u64,
        numThreadsPerEU: 8,
        physicalEUSimdWidth: if SETTINGS.chip == Chip::AcmG10 { 8 } else { 16 },
        numEUsPerSubslice: 4,
        numSubslicesPerSlice: CORES / 2,
        numSlices: 2,
        timerResolution: if in_cycles { TICKS_PER_SECOND } else { 1_000_000_000 / TICKS_PER_SECOND },
        timestampValidBits: TIMESTAMP_BITS,
        kernelTimestampValidBits: 32,
        uuid: ze_device_uuid_t { id: (device as u128).to_le_bytes() },
        ..Default::default()
    };
    let name = match SETTINGS.chip {
        Chip::Pvc => c"Emulated Intel pvc",
        Chip::AcmG10 => c"Emulated Intel acm-g10",
        Chip::BmgG21 => c"Emulated Intel bmg-g21",
    };
    set_name(&mut properties.name, name);
    Ok(())
}

pub extern "C" fn status(device: Handle) -> Outcome {
    check(device)?;
    engine::lock().check_alive()
}

pub extern "C" fn can_access_peer(device: Handle, peer: Handle, answer: &mut ze_bool_t) -> Outcome {
    check(device).and(check(peer))?;
    *answer = (device == peer || !settings::has(Defect::NoPeers)).into();
    Ok(())
}

pub extern "C" fn compute_properties(device: Handle, properties: &mut ze_device_compute_properties_t) -> Outcome {
    check(device)?;
    *properties = ze_device_compute_properties_t {
        maxTotalGroupSize: GROUP_SIZE,
        maxGroupSizeX: GROUP_SIZE,
        maxGroupSizeY: GROUP_SIZE,
        maxGroupSizeZ: GROUP_SIZE,
        maxGroupCountX: u32::MAX,
        maxGroupCountY: u32::MAX,
        maxGroupCountZ: u32::MAX,
        maxSharedLocalMemory: shared_memory_bytes() as u32,
        numSubGroupSizes: if settings::has(Defect::Narrow) { 2 } else { 3 },
        subGroupSizes: [8, 16, 32, 0, 0, 0, 0, 0],
        ..*properties
    };
    Ok(())
}

pub extern "C" fn module_properties(device: Handle, properties: &mut ze_device_module_properties_t) -> Outcome {
    check(device)?;
    let doubles = if SETTINGS.chip == Chip::AcmG10 { 0 } else { ZE_DEVICE_MODULE_FLAG_FP64 };
    properties.flags = ZE_DEVICE_MODULE_FLAG_FP16 | ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS | doubles;
    properties.spirvVersionSupported = 1 << 16 | 3;
    properties.maxArgumentsSize = kernels::ARGUMENT_BYTES as u32;
    Ok(())
}

pub extern "C" fn queue_groups(
    device: Handle,
    count: &mut u32,
    groups: *mut ze_command_queue_group_properties_t,
) -> Outcome {
    check(device)?;
    list(count, groups, PATTERN_BYTES.len(), |index, group| {
        group.flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
        if index == COMPUTE_GROUP as usize {
            group.flags |= ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
            group.flags |= ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS;
        }
        (group.maxMemoryFillPatternSize, group.numQueues) = (PATTERN_BYTES[index], 1);
    })
}

pub extern "C" fn memories(device: Handle, count: &mut u32, memories: *mut ze_device_memory_properties_t) -> Outcome {
    check(device)?;
    list(count, memories, 1, |_, memory| memory.totalSize = MEMORY_BYTES as u64)
}

pub extern "C" fn memory_access(device: Handle, properties: &mut ze_device_memory_access_properties_t) -> Outcome {
    check(device)?;
    let usual = ZE_MEMORY_ACCESS_CAP_FLAG_RW | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC;
    properties.deviceAllocCapabilities = usual;
    properties.sharedSingleDeviceAllocCapabilities = usual;
    properties.hostAllocCapabilities = if SETTINGS.chip == Chip::BmgG21 { usual } else { ZE_MEMORY_ACCESS_CAP_FLAG_RW };
    Ok(())
}

pub extern "C" fn create_context(_driver: Handle, _description: &ze_context_desc_t, context: &mut Handle) -> Outcome {
    *context = CONTEXTS.lock().unwrap().insert(());
    Ok(())
}

pub extern "C" fn destroy_context(context: Handle) -> Outcome {
    let in_use = memory::belongs_to(context) || engine::belongs_to(context) || kernels::belongs_to(context);
    require!(!in_use, "a context is destroyed before its objects");
    CONTEXTS.lock().unwrap().remove(context)
}
