//! The functions of command lists and events. Every list is immediate, asynchronous and in order.

use std::slice;

use level_zero_sys::*;

use crate::engine::{self, Engine, Event, EventPool, List, Rows, Work};
use crate::findings::{Outcome, failure, require};
use crate::handles::Handle;
use crate::memory::{self, Kind};
use crate::{device, kernels};

/// Whether Intel's driver would do a copy on the host, in a list that has never waited for an event.
fn is_copied_by_host(to: usize, from: usize, size: usize) -> bool {
    let memory = memory::lock();
    match [to, from].map(|address| memory.block_at(address).map(|(_, block)| block.kind)) {
        [Some(Kind::Device), Some(Kind::Host | Kind::Imported)] => size <= 50 << 10,
        [Some(Kind::Host | Kind::Imported), Some(Kind::Device)] => size <= 128,
        _ => false,
    }
}

pub extern "C" fn create(
    context: Handle,
    device: Handle,
    description: &ze_command_queue_desc_t,
    list: &mut Handle,
) -> Outcome {
    device::check_context(context)?;
    device::check(device)?;
    require!(description.ordinal <= device::COMPUTE_GROUP && description.index == 0, "a list's queue does not exist");
    require!(description.flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0, "a list's commands would run in any order");
    require!(description.mode == ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS, "a list's commands could hold up the host");
    *list = engine::lock().create_list(context, description.ordinal);
    Ok(())
}

pub extern "C" fn destroy(list: Handle) -> Outcome {
    engine::lock().destroy_list(list)
}

pub extern "C" fn synchronize(list: Handle, nanoseconds: u64) -> Outcome {
    let mut engine = engine::lock();
    let end = engine.end_of(list)?;
    engine::wait(engine, end, nanoseconds)
}

fn append(list: Handle, work: Work, signal: Handle, count: u32, waits: *const Handle) -> Outcome {
    // SAFETY: the caller passes as many events as it says.
    let waits = if count == 0 { &[] } else { unsafe { slice::from_raw_parts(waits, count as usize) } };
    engine::lock().append(list, work, (signal != 0).then_some(signal), waits)
}

pub extern "C" fn wait_on_events(list: Handle, count: u32, waits: *const Handle) -> Outcome {
    append(list, Work::Nothing, 0, count, waits)
}

pub extern "C" fn timestamp(list: Handle, to: usize, signal: Handle, count: u32, waits: *const Handle) -> Outcome {
    require!(to.is_multiple_of(size_of::<u64>()), "a timestamp is misaligned");
    append(list, Work::Timestamp { to }, signal, count, waits)
}

pub extern "C" fn copy(
    list: Handle,
    to: usize,
    from: usize,
    size: usize,
    signal: Handle,
    count: u32,
    waits: *const Handle,
) -> Outcome {
    require!(size > 0 && to.abs_diff(from) >= size, "a copy is empty, or its ranges overlap");
    let has_waited = engine::lock().lists.get(list)?.has_waited;
    require!(has_waited || !is_copied_by_host(to, from, size), "a small copy would hold up the host");
    let [to, from] = [to, from].map(|address| Rows { address, pitch: 0, slice_pitch: 0 });
    append(list, Work::Copy { to, from, extent: [size, 1, 1] }, signal, count, waits)
}

pub extern "C" fn copy_region(
    list: Handle,
    to: usize,
    to_region: &ze_copy_region_t,
    to_pitch: u32,
    to_slice_pitch: u32,
    from: usize,
    from_region: &ze_copy_region_t,
    from_pitch: u32,
    from_slice_pitch: u32,
    signal: Handle,
    count: u32,
    waits: *const Handle,
) -> Outcome {
    let extent_of = |region: &ze_copy_region_t| [region.width, region.height, region.depth.max(1)].map(|n| n as usize);
    let rows = |base: usize, region: &ze_copy_region_t, pitch: u32, slice_pitch: u32| {
        let [x, y, z, pitch, slice_pitch] =
            [region.originX, region.originY, region.originZ, pitch, slice_pitch].map(|n| n as usize);
        Rows { address: base + x + y * pitch + z * slice_pitch, pitch, slice_pitch }
    };
    let extent = extent_of(to_region);
    require!(extent == extent_of(from_region) && !extent.contains(&0), "a copy's regions are empty, or differ");
    let group = engine::lock().lists.get(list)?.group;
    require!(group == device::COMPUTE_GROUP, "a copy engine is given a region, whose offset it may cut short");
    require!(to_pitch.min(from_pitch) >= to_region.width, "a copy's rows overlap");
    let to = rows(to, to_region, to_pitch, to_slice_pitch);
    let from = rows(from, from_region, from_pitch, from_slice_pitch);
    append(list, Work::Copy { to, from, extent }, signal, count, waits)
}

pub extern "C" fn fill(
    list: Handle,
    to: usize,
    pattern: *const u8,
    pattern_size: usize,
    size: usize,
    signal: Handle,
    count: u32,
    waits: *const Handle,
) -> Outcome {
    let most = device::PATTERN_BYTES[engine::lock().lists.get(list)?.group as usize];
    require!(pattern_size.is_power_of_two() && pattern_size <= most, "a fill's pattern has {pattern_size} bytes");
    require!(size > 0 && (to | size).is_multiple_of(pattern_size), "a fill is empty or misaligned");
    // SAFETY: the caller's pattern has that size.
    let pattern = unsafe { slice::from_raw_parts(pattern, pattern_size) }.to_vec();
    append(list, Work::Fill { to: to..to + size, pattern }, signal, count, waits)
}

pub extern "C" fn launch(
    list: Handle,
    kernel: Handle,
    groups: &ze_group_count_t,
    signal: Handle,
    count: u32,
    waits: *const Handle,
) -> Outcome {
    let List { context, group, .. } = *engine::lock().lists.get(list)?;
    require!(group == device::COMPUTE_GROUP, "a copy engine is given a kernel");
    let launch = kernels::launch(context, kernel, [groups.groupCountX, groups.groupCountY, groups.groupCountZ])?;
    append(list, Work::Launch(launch), signal, count, waits)
}

pub extern "C" fn launch_cooperative(
    list: Handle,
    kernel: Handle,
    groups: &ze_group_count_t,
    signal: Handle,
    count: u32,
    waits: *const Handle,
) -> Outcome {
    let total = groups.groupCountX.saturating_mul(groups.groupCountY).saturating_mul(groups.groupCountZ);
    require!(total <= device::CORES, "a cooperative launch has more groups than can run at once");
    launch(list, kernel, groups, signal, count, waits)
}

pub extern "C" fn create_pool(
    context: Handle,
    description: &ze_event_pool_desc_t,
    _device_count: u32,
    _devices: *const Handle,
    pool: &mut Handle,
) -> Outcome {
    device::check_context(context)?;
    let is_for_host = description.flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE != 0;
    let taken = vec![false; description.count as usize];
    *pool = engine::lock().pools.insert(EventPool { context, is_for_host, taken });
    Ok(())
}

pub extern "C" fn destroy_pool(pool: Handle) -> Outcome {
    let pools = &mut engine::lock().pools;
    require!(!pools.get(pool)?.taken.contains(&true), "a pool is destroyed before its events");
    pools.remove(pool).map(drop)
}

pub extern "C" fn create_event(pool: Handle, description: &ze_event_desc_t, event: &mut Handle) -> Outcome {
    let (mut engine, index) = (engine::lock(), description.index);
    let EventPool { is_for_host, taken, .. } = engine.pools.get(pool)?;
    require!(taken.get(index as usize) == Some(&false), "an event's place in its pool is not free");
    taken[index as usize] = true;
    let is_for_host = *is_for_host && description.signal & ZE_EVENT_SCOPE_FLAG_HOST != 0;
    *event = engine.events.insert(Event { pool, index, is_for_host, is_signalled: false, signaller: None, waiters: 0 });
    Ok(())
}

/// An event that no unfinished command refers to.
fn unused_event(engine: &mut Engine, event: Handle) -> Outcome<&mut Event> {
    let event = engine.events.get(event)?;
    let is_unused = event.signaller.is_none() && event.waiters == 0;
    require!(is_unused || engine.is_lost, "an event is reset or destroyed before a command that uses it");
    Ok(event)
}

pub extern "C" fn destroy_event(event: Handle) -> Outcome {
    let mut engine = engine::lock();
    let Event { pool, index, .. } = *unused_event(&mut engine, event)?;
    engine.pools.get(pool)?.taken[index as usize] = false;
    engine.events.remove(event).map(drop)
}

pub extern "C" fn reset_event(event: Handle) -> Outcome {
    unused_event(&mut engine::lock(), event)?.is_signalled = false;
    Ok(())
}

pub extern "C" fn synchronize_event(event: Handle, nanoseconds: u64) -> Outcome {
    let mut engine = engine::lock();
    let Event { is_for_host, is_signalled, signaller, .. } = *engine.events.get(event)?;
    require!(is_for_host, "the host waits for an event that does not make memory visible to it");
    require!(
        is_signalled || signaller.is_some() || nanoseconds == 0,
        "the host waits for a signal that none will give"
    );
    match signaller {
        Some(place) => engine::wait(engine, place, nanoseconds),
        None if is_signalled => Ok(()),
        None => failure(ZE_RESULT_NOT_READY),
    }
}
