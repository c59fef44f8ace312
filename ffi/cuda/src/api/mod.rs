//! The Driver API. Each function is declared once, in an [`api!`] block, which gives its
//! exported symbol, its row in the table that `cuGetProcAddress` searches, and its tracing.

/// Declares C functions.
///
/// `fn a[2000] | b[3020]: (driver, x: T) { .. }` exports the symbols `a` and `b` with one body, whose
/// value is a `Result<()>`. The number is the CUDA version that brought the symbol's ABI. With a first
/// parameter that has no type, the body gets a [`Call`], and does not run before `cuInit`. A trace
/// shows the parameters by their names and `Debug`.
macro_rules! api {
    ($(fn $($symbol:ident[$version:literal])|+: $parameters:tt $body:block)*) => {
        $($(api!(@define $symbol $parameters $body);)+)*

        pub(in $crate::api) const EXPORTS: &[$crate::api::Export] =
            &[$($($crate::api::Export::new(stringify!($symbol), $version, true, || $symbol as *const ()),)+)*];
    };
    (@define $symbol:ident ($call:ident $(, $name:ident: $type:ty)* $(,)?) $body:block) => {
        api!(@define $symbol ($($name: $type),*) {
            let $call = $crate::api::Call::begin(const { $crate::api::is_per_thread(stringify!($symbol)) })?;
            $body
        });
    };
    (@define $symbol:ident ($($name:ident: $type:ty),* $(,)?) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol($($name: $type),*) -> $crate::status::Status {
            let run = |$($name: $type),*| $crate::process::status(stringify!($symbol), || $body);
            if !$crate::trace::is_on() {
                return run($($name),*);
            }
            let trace = $crate::trace::Trace::begin();
            // SAFETY: an argument from C is plain data that owns nothing, so it can be duplicated.
            let status = run($(unsafe { std::ptr::read(&raw const $name) }),*);
            trace.finish(stringify!($symbol), &[$((stringify!($name), &$name)),*], status);
            status
        }
    };
}

mod batch;
mod callback;
mod context;
mod device;
mod entry;
mod function;
mod graph;
pub mod image;
mod launch;
mod link;
mod location;
mod logs;
mod managed;
mod mapping;
mod memory;
mod module;
mod peer;
mod pool;
mod reference;
mod stepwise;
mod stream;
mod stream_attributes;
mod texture;
mod transfer;
mod unsupported;
mod value;

use std::fmt;
use std::ops::Deref;

use cutover_core::driver::{Driver, Result, StreamHandle};

use crate::process;

/// One exported symbol.
#[derive(Debug)]
pub struct Export {
    /// Its whole name, such as `cuMemcpyHtoD_v2_ptds`.
    pub symbol: &'static str,
    /// The CUDA version that brought its ABI, or 0 if `cuGetProcAddress` does not offer it.
    pub version: u32,
    /// Whether it does its work, rather than return `CUDA_ERROR_NOT_SUPPORTED`.
    pub implemented: bool,
    address: fn() -> *const (),
}

impl Export {
    const fn new(symbol: &'static str, version: u32, implemented: bool, address: fn() -> *const ()) -> Self {
        Self { symbol, version, implemented, address }
    }

    /// The name that `cuGetProcAddress` knows it by.
    pub fn name(&self) -> &'static str {
        self.symbol.split_once('_').map_or(self.symbol, |(name, _)| name)
    }

    /// Whether its null stream is the calling thread's own.
    pub fn is_per_thread(&self) -> bool {
        is_per_thread(self.symbol)
    }
}

/// A heading in the manual, and the tables under it.
type Topic = (&'static str, &'static [&'static [Export]]);

const TOPICS: &[Topic] = &[
    ("Start-up and errors", &[entry::EXPORTS, logs::EXPORTS]),
    ("Devices and peers", &[device::EXPORTS, peer::EXPORTS]),
    ("Contexts", &[context::EXPORTS]),
    ("Modules, libraries and links", &[module::EXPORTS, link::EXPORTS]),
    ("Functions and occupancy", &[function::EXPORTS]),
    ("Launches", &[launch::EXPORTS, stepwise::EXPORTS]),
    ("Memory", &[memory::EXPORTS, managed::EXPORTS, pool::EXPORTS, mapping::EXPORTS]),
    ("Copies and fills", &[transfer::EXPORTS, batch::EXPORTS]),
    ("Arrays, textures and surfaces", &[texture::EXPORTS, reference::EXPORTS]),
    ("Streams and events", &[stream::EXPORTS, stream_attributes::EXPORTS, callback::EXPORTS, value::EXPORTS]),
    ("Graphs", &[graph::EXPORTS, graph::exec::EXPORTS, graph::memory::EXPORTS]),
    ("Graph nodes and edges", &[graph::nodes::EXPORTS, graph::edges::EXPORTS]),
    ("Stream capture", &[graph::capture::EXPORTS]),
];

/// Every symbol that the library exports, with its topic.
pub fn exports_by_topic() -> impl Iterator<Item = (&'static str, &'static Export)> {
    let topics = TOPICS.iter().chain(unsupported::TOPICS);
    topics.flat_map(|&(topic, tables)| tables.iter().copied().flatten().map(move |export| (topic, export)))
}

/// Every symbol that the library exports.
pub fn exports() -> impl Iterator<Item = &'static Export> {
    exports_by_topic().map(|(_, export)| export)
}

const fn is_per_thread(symbol: &str) -> bool {
    matches!(symbol.as_bytes().last_chunk(), Some(b"_ptsz" | b"_ptds"))
}

/// The driver, as one C function sees it.
struct Call {
    driver: &'static Driver,
    /// What the null stream means in this variant of the function.
    default_stream: StreamHandle,
}

impl Call {
    fn begin(per_thread: bool) -> Result<Self> {
        let default_stream = if per_thread { StreamHandle::PER_THREAD } else { StreamHandle::LEGACY };
        Ok(Self { driver: process::driver()?, default_stream })
    }

    /// The stream that a caller means.
    fn stream(&self, stream: Stream) -> StreamHandle {
        if stream.0 == StreamHandle::NULL { self.default_stream } else { stream.0 }
    }
}

impl Deref for Call {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.driver
    }
}

/// A `CUstream` argument, whose meaning only [`Call::stream`] can tell.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Stream(StreamHandle);

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A `CUdevice`.
type Device = i32;
