//! Copies and fills.

use std::sync::{Arc, Mutex};

use cutover_core::backend::{Access, Backend, Command, MemoryKind, Rows, Transfer};
use cutover_core::ir::Type;
use cutover_gpu::Gpu;

use crate::bench::{Bench, Pageable, STEP, launch};
use crate::mock::{Mock, Remote};

#[test]
fn every_kind_of_memory_starts_as_zeros() {
    let bench = Bench::new();
    for kind in [MemoryKind::Device, MemoryKind::Host, MemoryKind::Managed] {
        assert_eq!(bench.read(Rows::linear(bench.gpu.allocate(1001, kind).unwrap(), 1001)), [0; 1001]);
    }
}

/// Rows that fit in `bytes` at `base` or up to as much further on, and whose edges are multiples of `unit`.
fn random_rows(random: &mut fastrand::Rng, base: u64, bytes: u64, unit: u64) -> Rows {
    let depth = [1, 1, 3, 150][random.usize(..4)];
    let slice_rows = random.u64(1..=[1, 5, 300][random.clone().usize(..3)]);
    let pitch = random.u64(1..=(bytes / depth / slice_rows / unit).max(1));
    let (width, height, start) = (random.u64(1..=pitch), random.u64(1..=slice_rows), random.u64(..bytes / unit));
    let slice_pitch = slice_rows * pitch * unit;
    Rows { start: base + start * unit, width: width * unit, height, depth, pitch: pitch * unit, slice_pitch }
}

#[test]
fn transfers_of_any_shape_and_overlap_match_a_byte_array() {
    // More than two staging buffers, and room for the largest rows at the last start.
    const BYTES: u64 = 5 << 19;
    let (bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(5));
    let base = bench.allocate(2 * BYTES);
    let mut model = vec![0; 2 * BYTES as usize];
    let gather = |model: &[u8], rows: Rows| {
        let row = |(_, address)| &model[(address - base) as usize..][..rows.width as usize];
        rows.each().map(row).collect::<Vec<_>>().concat()
    };
    for turn in 0..240 {
        let width = [1, 2, 4][random.usize(..3)];
        let to = random_rows(&mut random, base, BYTES, width.into());
        let (transfer, written) = match turn % 4 {
            0 => {
                let mut bytes = vec![0; to.bytes() as usize];
                random.fill(&mut bytes);
                (Transfer::Upload { to, from: Box::new(bytes.clone()) }, bytes)
            }
            1 => {
                let pattern = random.u32(..);
                let bytes = pattern.to_le_bytes()[..width.into()].repeat(to.bytes() as usize / usize::from(width));
                (Transfer::Fill { to, pattern, width }, bytes)
            }
            2 => {
                let reach = [to.width, 2 * to.pitch, BYTES][random.usize(..3)];
                let start = (to.start + random.u64(..=2 * reach)).saturating_sub(reach).clamp(base, base + BYTES);
                (Transfer::Copy { to, from: Rows { start, ..to } }, gather(&model, Rows { start, ..to }))
            }
            _ => {
                assert!(bench.read(to) == gather(&model, to), "turn {turn}: {to:?}");
                continue;
            }
        };
        bench.submit(transfer);
        for ((_, address), row) in to.each().zip(written.chunks(to.width as usize)) {
            model[(address - base) as usize..][..row.len()].copy_from_slice(row);
        }
    }
    assert!(bench.read(Rows::linear(base, 2 * BYTES)) == model);
}

#[test]
fn many_rows_take_few_calls() {
    let bench = Bench::new();
    let left = Rows { width: 6, height: 1000, pitch: 16, ..Rows::linear(bench.allocate(16_000), 0) };
    bench.submit(Transfer::Fill { to: left, pattern: 0x0201, width: 2 });
    assert_eq!(["copy", "copy_rows"].map(|call| bench.count(call)), [1, 9]);
    bench.submit(Transfer::Copy { to: Rows { start: left.start + 8, ..left }, from: left });
    assert_eq!(["copy", "copy_rows"].map(|call| bench.count(call)), [1, 10]);
    assert_eq!(bench.read(Rows::linear(left.start, 16_000)), [1, 2, 1, 2, 1, 2, 0, 0].repeat(2000));
}

#[test]
fn a_large_copy_needs_little_pinned_memory() {
    const BYTES: u64 = 32 << 20;
    let bench = Bench::new();
    let (at, bytes) =
        (bench.allocate(BYTES), (0..BYTES / 4).flat_map(|word| (word as u32).to_le_bytes()).collect::<Vec<_>>());
    bench.submit(Transfer::upload(at, bytes.clone()));
    assert!(bench.read(Rows::linear(at, BYTES)) == bytes);
    assert!(bench.remote.get().allocations.values().sum::<u64>() < BYTES + (6 << 20));
}

#[test]
fn only_an_aligned_word_is_one_store() {
    let bench = Bench::new();
    let at = bench.allocate(32);
    for (offset, bytes, stores) in [(0, 8, 1), (8, 4, 2), (12, 8, 2), (21, 4, 2), (26, 2, 2)] {
        bench.submit(Transfer::upload(at + offset, vec![9; bytes]));
        assert_eq!(bench.count("store"), stores);
    }
    assert_eq!(bench.read(Rows::linear(at + 19, 10)), [9, 0, 9, 9, 9, 9, 0, 9, 9, 0]);
}

#[test]
fn borrowed_memory_is_read_and_written_in_the_streams_order() {
    let (bench, memory) = (Bench::new(), Pageable(Arc::new(Mutex::new(vec![0; 4]))));
    let (first, second) = (Rows::linear(bench.allocate(4), 4), Rows::linear(bench.allocate(4), 4));
    let (code, other) = (bench.compile(STEP), bench.gpu.create_stream().unwrap());
    bench.remote.get().is_stuck = true;
    bench.gpu.submit(other, launch(code, second.start)).unwrap();
    bench.gpu.submit(other, Transfer::Upload { to: first, from: Box::new(memory.clone()) }.into()).unwrap();
    bench.gpu.submit(other, launch(code, first.start)).unwrap();
    bench.gpu.submit(other, Transfer::Download { to: Box::new(memory.clone()), from: first }.into()).unwrap();
    bench.submit(Command::Wait(bench.gpu.record(other).unwrap()));
    bench.submit(Transfer::Upload { to: second, from: Box::new(memory.clone()) });
    memory.0.lock().unwrap()[0] = 10;
    bench.remote.get().is_stuck = false;
    assert_eq!(bench.word(second.start), 21);
}

#[test]
fn memory_can_be_cleared_and_peeked_at_behind_a_kernel_that_does_not_end() {
    let (bench, registered) = (Bench::new(), Box::new(0x0102_0304_0506_0708_u64));
    let (code, address) = (bench.compile(STEP), (&raw const *registered).expose_provenance() as u64);
    let word = bench.allocate(8);
    bench.submit(Transfer::upload(word, vec![1, 2, 3, 4, 5, 6, 7, 8]));
    bench.gpu.synchronize(bench.stream);
    bench.remote.get().is_stuck = true;
    bench.submit(launch(code, word));

    bench.gpu.register(address, 8, Access::Read).unwrap();
    assert_eq!(bench.gpu.peek(address, Type::B32), Some(0x0506_0708));
    assert_eq!(bench.count("copy"), 0);
    assert_eq!(bench.gpu.peek(word, Type::B64), Some(0x0807_0605_0403_0201));
    assert_eq!(bench.gpu.peek(bench.allocate(4), Type::B32), Some(0));
    assert!(!bench.gpu.is_idle(bench.stream));
    bench.remote.get().is_stuck = false;
    bench.gpu.unregister(address);
}

#[test]
fn a_launch_is_told_of_the_host_memory_that_any_related_device_has() {
    let (bench, other) = (Bench::new(), Remote::default());
    other.get().remote_allocations = bench.remote.get().remote_allocations.clone();
    // SAFETY: it runs nothing.
    let other = unsafe { Gpu::new(Mock::new(&other)) };
    let (code, word) = (bench.compile(STEP), bench.allocate(4));
    let is_told = || {
        bench.submit(launch(code, word));
        bench.word(word);
        bench.remote.get().reached_remote_memory
    };
    assert_eq!([is_told(), is_told()], [false; 2], "staging buffers do not count");
    for gpu in [&bench.gpu, &other] {
        let pinned = gpu.allocate(4, MemoryKind::Host).unwrap();
        assert!(is_told());
        gpu.free(pinned);
        assert!(!is_told());
    }
}
