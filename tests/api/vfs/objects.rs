//! What the tree shows.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use cutover_core::vfs::Kind;
use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, ok, synchronize};

use super::{entries, files, kernel, list, number, read, write};
use crate::callbacks::hold;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        our_test(objects_come_and_go),
        our_test(every_allocation_is_listed_once).only_on(ONCE),
        our_test(streams_show_their_state),
        our_test(launches_are_counted_when_they_are_queued),
        our_test(a_kernels_time_is_the_time_that_it_ran).only_on(&Backend::OURS_HOSTED),
        our_test(kernels_have_names_that_a_file_can_have).only_on(ONCE),
        our_test(a_context_shows_its_fault).only_on(ONCE),
        our_test(it_can_be_read_while_threads_create_and_destroy).env("CUTOVER_DEVICES", "2"),
    ]
}

fn objects_come_and_go() {
    const BLOCKING_SYNC: u32 = 4;
    start();
    assert!(list("contexts").is_empty());
    let context = Context(get!(u64, cuCtxCreate_v2(BLOCKING_SYNC, 0)));
    let (handle, own) = (format!("{:#x}", context.0), list("contexts").remove(0));
    let shown = files(&own, ["handle", "flags", "primary", "fault", "limits/stack", "device"]);
    assert_eq!(shown, [&handle, "0x4", "0", "none", "1K", "../../devices/0"]);

    let address = get!(u64, cuMemAlloc_v2(3 << 20));
    let shown = files(&list("allocations")[0], ["address", "size", "kind", "context/handle", "device/memory/used"]);
    assert_eq!(shown, [&format!("{address:#x}"), "3M", "device", &handle, "3M"]);
    assert_eq!(files("devices/0", ["compute_capability", "pci_bus"]), ["8.6", "0x1"]);

    let pooled = get!(u64, cuMemAllocAsync(1536, 0));
    let shown = files(&list("allocations")[0], ["size", "pool/used", "pool/limit", "pool/release_threshold"]);
    assert_eq!(shown, ["1536", "1536", "inf", "0"]);
    ok!(cuMemFreeAsync(pooled, 0));
    assert_eq!(list("allocations").len(), 1);

    Module::new(KERNELS).function("count");
    assert_eq!(files(&list(&format!("{own}/modules"))[0], ["source", "kernel_count"]), ["ptx", "7"]);
    assert_eq!(list(&kernel("")), [kernel("count")]);
    assert_eq!(read(&format!("{}/kind", list("allocations")[0])), "variables");

    drop(context);
    for directory in ["contexts", "streams", "allocations", "modules"] {
        assert_eq!(list(directory), [""; 0]);
    }
}

/// They are more than the driver copies at a time.
fn every_allocation_is_listed_once() {
    let _context = Context::new();
    let mut made: Vec<_> = (0..1100).map(|_| format!("{:#x}", get!(u64, cuMemAlloc_v2(8)))).collect();
    made.reverse();
    let all = entries("allocations", 2).unwrap();
    assert!(all.iter().filter(|entry| entry.name() == "address").map(|entry| &entry.text).eq(&made));
}

fn streams_show_their_state() {
    let _context = Context::new();
    let stream = get!(u64, cuStreamCreateWithPriority(NON_BLOCKING, -3));
    let own = list("streams").remove(0);
    let shown = files(&own, ["handle", "kind", "flags", "priority", "state"]);
    assert_eq!(shown, [&format!("{stream:#x}"), "created", "0x1", "-3", "idle"]);
    assert_eq!(list(&format!("{own}/context/streams")).len(), 1);

    let held = hold(stream);
    assert_eq!(files(&own, ["state"]), ["busy"]);
    drop(held);
    ok!(cuStreamBeginCapture_v2(stream, 0));
    assert_eq!(files(&own, ["state"]), ["capturing"]);
    ok!(cuStreamEndCapture(stream, &mut 0u64));
    ok!(cuStreamDestroy_v2(stream));
    assert_eq!(list("streams"), [""; 0]);
}

fn launches_are_counted_when_they_are_queued() {
    let (_context, module) = (Context::new(), Module::new(KERNELS));
    let (count, stream) = (module.function("count"), get!(u64, cuStreamCreate(0)));
    let shown = files(&kernel("count"), ["launches", "time_ns", "compile_ns", "max_threads", "parameter_bytes"]);
    assert_eq!(shown, ["0", "0", "0", "128", "0"]);

    assert_eq!(count.launch(ONE, ONE, 0, stream, &[]), Status::SUCCESS);
    assert_eq!(count.launch(ONE, [129, 1, 1], 0, stream, &[]), Status::INVALID_VALUE);
    let compile_ns = number(&kernel("count/compile_ns"));
    ok!(cuStreamBeginCapture_v2(stream, 0));
    assert_eq!(count.launch(ONE, ONE, 0, stream, &[]), Status::SUCCESS);
    let mut graph = 0u64;
    ok!(cuStreamEndCapture(stream, &mut graph));
    assert!(compile_ns > 0 && number(&kernel("count/launches")) == 1);

    let exec = get!(u64, cuGraphInstantiateWithFlags(graph, 0));
    (0..2).for_each(|_| ok!(cuGraphLaunch(exec, stream)));
    assert_eq!(number(&kernel("count/launches")), 3);
    assert_eq!(files(list("streams").last().unwrap(), ["launches"]), ["3"]);
    assert_eq!(module.variable("counter").read::<u32>(), [5 + 3]);
    let is_unmeasured = read(&kernel("count/time_ns")) == "unmeasured";
    assert_eq!(is_unmeasured, Backend::current().unwrap().is_gpu());
}

/// Says that it runs, then waits to be let go.
const HANDSHAKE: &str = ".entry handshake(.param .u64 words) { .reg .u32 r; .reg .u64 a; .reg .pred p;
    ld.param.u64 a, [words]; st.volatile.global.u32 [a], 1;
    again: ld.volatile.global.u32 r, [a + 4]; setp.eq.u32 p, r, 0; @p bra again; }";

/// The bounds hold however slow the machine is.
fn a_kernels_time_is_the_time_that_it_ran() {
    const SPAN: Duration = Duration::from_millis(30);
    let (_context, backend) = (Context::new(), Backend::current().unwrap());
    let handshake = Module::new(format!("{HEADER}{HANDSHAKE}")).function("handshake");
    let ((flags, words), stream) = (pinned(2), get!(u64, cuStreamCreate(0)));
    let time = || Duration::from_nanos(number(&kernel("handshake/time_ns")));
    assert_eq!(write("devices/0/time_kernels", "1").is_ok(), backend.is_gpu());

    let mut before = Duration::ZERO;
    for round in 1..=2 {
        words.iter().for_each(|word| word.store(0, Ordering::SeqCst));
        let held = hold(stream);
        assert_eq!(handshake.launch([2, 1, 1], ONE, 0, stream, &[&flags.argument()]), Status::SUCCESS);
        thread::sleep(SPAN);
        let released = Instant::now();
        drop(held);
        // The interpreter counts as it goes, and leaves out the gaps between its slices.
        while words[0].load(Ordering::SeqCst) == 0 || backend == Backend::Interp && time() < before + SPAN {
            thread::sleep(SPAN / 10);
        }
        thread::sleep(SPAN);
        words[1].store(1, Ordering::SeqCst);
        ok!(cuStreamSynchronize(stream));
        let (most, total) = (released.elapsed(), time());
        assert!((SPAN..=most).contains(&(total - before)), "{:?} of {most:?}", total - before);
        assert!(!backend.is_gpu() || number(&kernel("handshake/timed_launches")) == round);
        before = total;
    }
}

fn kernels_have_names_that_a_file_can_have() {
    let _context = Context::new();
    let [long, twin] = ["a", "b"].map(|last| format!("_Z300{}{last}v", "k".repeat(299)));
    let names = ["_Z5saxpyifPfS_", "%odd", &long, &twin];
    let module = Module::new(names.iter().fold(HEADER.to_owned(), |ptx, name| ptx + &format!(".entry {name}() {{}}")));
    names.iter().for_each(|name| _ = module.function(name));

    let shown = [&format!("{}~3", &twin[..200]), &format!("{}~2", &long[..200]), "_odd~1", names[0]];
    assert_eq!(list(&kernel("")), shown.map(kernel));
    assert_eq!(files(&kernel(names[0]), ["name", "max_threads"]), ["saxpy(int, float, float*, float*)", "auto"]);
    assert_eq!(files(&kernel(shown[0]), ["name"]), [format!("{}b()", "k".repeat(299))]);
    assert_eq!(files(&kernel(shown[2]), ["name"]), ["%odd"]);
}

fn a_context_shows_its_fault() {
    let _context = Context::new();
    let hold = Module::new(KERNELS).function("hold");
    assert_eq!(hold.launch(ONE, ONE, 0, 0, &[&16u64.to_le_bytes()]), Status::SUCCESS);
    assert_eq!(synchronize(), Status::ILLEGAL_ADDRESS);
    assert_eq!(files(&list("contexts")[0], ["fault"]), ["illegal address"]);
}

/// Makes one of everything in a new context, and leaves some of it for the context to take with it.
fn round(seed: u32) {
    let (_context, module) = (Context::on(seed as i32 % 2), Module::new(KERNELS));
    let (values, stream) = (Buffer::from_slice(&[seed]), get!(u64, cuStreamCreate(0)));
    let pooled = get!(u64, cuMemAllocAsync(4, stream));
    multiply_add(module, stream, values, 2, 1);
    ok!(cuMemFreeAsync(pooled, stream));
    assert_eq!(values.read::<u32>(), [2 * seed + 1]);
    if seed.is_multiple_of(3) {
        ok!(cuStreamDestroy_v2(stream));
        ok!(cuMemFree_v2(values.address));
        ok!(cuModuleUnload(module.0));
    }
}

fn it_can_be_read_while_threads_create_and_destroy() {
    let (_lasting, is_over, rounds) = (Context::new(), AtomicBool::new(false), AtomicU32::new(0));
    let lasting = format!("{:#x}", get!(u64, cuMemAlloc_v2(4)));
    let churn = || {
        while !is_over.load(Ordering::Relaxed) {
            round(rounds.fetch_add(1, Ordering::Relaxed));
        }
    };
    // A reader goes on until it has caught that many different kernels alive.
    let wanted = if Backend::current() == Some(Backend::Interp) { 100 } else { 12 };
    let watch = || {
        let mut kernels = BTreeSet::new();
        while kernels.len() < wanted && !is_over.load(Ordering::Relaxed) {
            let all = entries("", u32::MAX).unwrap();
            assert_eq!(all.iter().map(|entry| &entry.path).collect::<BTreeSet<_>>().len(), all.len());
            assert_eq!(all.iter().filter(|entry| entry.text == lasting).count(), 1);
            for entry in all.into_iter().filter(|entry| entry.kind == Kind::File && entry.path.contains("/kernels/")) {
                match entry.name() {
                    "name" => {
                        assert_eq!(entry.text, "multiply_add");
                        kernels.insert(entry.path);
                    }
                    "launches" => assert!(["0", "1"].contains(&&*entry.text), "{entry}"),
                    _ => {}
                }
            }
        }
    };
    thread::scope(|scope| {
        let (makers, readers) = ([(); 3].map(|()| scope.spawn(churn)), [(); 2].map(|()| scope.spawn(watch)));
        // A maker ends early only if it fails.
        while !readers.iter().all(|each| each.is_finished()) && !makers.iter().any(|each| each.is_finished()) {
            thread::sleep(Duration::from_millis(5));
        }
        is_over.store(true, Ordering::Relaxed);
    });
    assert_eq!(["contexts", "allocations", "streams", "modules"].map(|directory| list(directory).len()), [1, 1, 0, 0]);
}
