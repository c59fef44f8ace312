//! `contexts/` and `streams/`.

use alloc::string::ToString;
use alloc::vec::Vec;

use super::{CONTEXTS, DEVICES, MODULES, STREAMS};
use crate::driver::context::Context;
use crate::driver::handle::Handles;
use crate::driver::order::{Stream, StreamKey};
use crate::driver::{ContextHandle, Driver, StreamHandle};
use crate::vfs::{Integer, Memunits, Node, Value};

pub fn all(driver: &Driver) -> Node<'_> {
    let list = move || -> Vec<_> {
        let mut state = driver.lock();
        let active = state.contexts.iter_mut().filter(|context| context.is_active());
        active.map(|found| (Handles::number(found.handle.0), context(driver, found))).collect()
    };
    Node::numbered(list, |node| node)
}

fn context<'a>(driver: &'a Driver, context: &Context) -> Node<'a> {
    let (handle, resources) = (context.handle, &context.resources);
    let limits = [
        ("stack", resources.limits.stack_bytes.into()),
        ("printf", resources.limits.messages.bytes()),
        ("heap", resources.limits.heap.bytes()),
    ];
    let streams = |context: &Context| named_streams(context).map(|(_, stream)| stream.id).collect();
    let modules = |context: &Context| context.resources.modules.libraries().map(|library| library.0).collect();
    let files = [
        ("handle", Node::value(Value::Address(handle.0))),
        ("device", Node::link(DEVICES, context.device.index as u64)),
        ("primary", Node::value(context.is_primary())),
        ("flags", Node::value(Integer::hex(context.flags.bits()))),
        ("fault", Node::value(resources.fault.as_ref().map_or("none".into(), ToString::to_string))),
        ("limits", Node::directory(move || limits.map(|(name, bytes)| (name, Node::value(Memunits(bytes)))))),
        (STREAMS, links(driver, handle, STREAMS, streams)),
        (MODULES, links(driver, handle, MODULES, modules)),
    ];
    Node::directory(|| files)
}

/// A link into `directory` for each of the handles that a context `has`.
fn links<'a>(
    driver: &'a Driver,
    context: ContextHandle,
    directory: &'static str,
    has: fn(&Context) -> Vec<u64>,
) -> Node<'a> {
    let list = move || {
        let handles = driver.lock().contexts.get(context).map(|context| has(context)).unwrap_or_default();
        handles.into_iter().map(Handles::number).map(|number| (number, number))
    };
    Node::numbered(list, move |number| Node::link(directory, number))
}

/// Those that the program can use.
fn named_streams(context: &Context) -> impl Iterator<Item = (StreamKey, &Stream)> {
    context.resources.streams.iter().filter(|(key, _)| !matches!(key, StreamKey::Retired(_)))
}

#[derive(Clone, Copy)]
struct StreamFacts {
    context: ContextHandle,
    key: StreamKey,
    id: u64,
    flags: u32,
    priority: i8,
    launches: u64,
}

pub fn streams(driver: &Driver) -> Node<'_> {
    let list = || {
        let mut all = Vec::new();
        for context in driver.lock().contexts.iter_mut() {
            all.extend(named_streams(context).map(|(key, &Stream { id, flags, attributes, launches, .. })| {
                let (flags, priority) = (flags.bits(), attributes.priority as i8);
                (Handles::number(id), StreamFacts { context: context.handle, key, id, flags, priority, launches })
            }));
        }
        all
    };
    Node::numbered(list, |facts| stream(driver, facts))
}

fn stream(driver: &Driver, StreamFacts { context, key, id, flags, priority, launches }: StreamFacts) -> Node<'_> {
    let (kind, handle) = match key {
        StreamKey::Legacy => ("legacy", StreamHandle::LEGACY),
        StreamKey::Thread(_) => ("per-thread", StreamHandle::PER_THREAD),
        StreamKey::Created(_) | StreamKey::Retired(_) => ("created", StreamHandle(id)),
    };
    let state = move || {
        let mut state = driver.lock();
        let streams = &state.contexts.get(context).ok()?.resources.streams;
        let stream = streams.find(key).filter(|stream| stream.id == id)?;
        let working = if stream.queue.is_idle() { "idle" } else { "busy" };
        Some(if streams.captures.contains(key) { "capturing" } else { working })
    };
    Node::directory(move || {
        [
            ("handle", Node::value(Value::Address(handle.0))),
            ("context", Node::link(CONTEXTS, Handles::number(context.0))),
            ("kind", Node::value(kind)),
            ("flags", Node::value(Integer::hex(flags))),
            ("priority", Node::value(priority)),
            ("launches", Node::value(launches)),
            ("state", Node::file(state)),
        ]
    })
}
