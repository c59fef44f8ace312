//! Loaded kernels, and launching them.

use std::sync::Arc;

use cutover_core::backend::{BackendError, CodeId, CodeLimits, Launch};
use cutover_core::ir::simt::Layout;

use crate::lane::Port;
use crate::{Dispatch, Result, Runtime};

pub struct Kernel<R: Runtime> {
    // Before its module, so that it is dropped first.
    pub function: R::Function,
    _module: Arc<R::Module>,
    pub name: String,
    pub layout: Layout,
    pub limits: CodeLimits,
}

impl<R: Runtime> Kernel<R> {
    /// Loads a module and finds its kernels, on a device whose blocks have `shared_bytes` of shared memory.
    pub fn load_all(runtime: &R, file: &[u8], kernels: &[(&str, Layout)], shared_bytes: u32) -> Result<Vec<Self>> {
        let module = Arc::new(runtime.load(file)?);
        let find = |&(name, layout): &(&str, Layout)| {
            let dynamic_shared_bytes = room(layout, shared_bytes)?;
            let function = runtime.function(&module, name, layout)?;
            let block_threads = runtime.max_threads(&function).unwrap_or(u32::MAX);
            let limits = CodeLimits { block_threads, dynamic_shared_bytes };
            Ok(Self { function, _module: module.clone(), name: name.into(), layout, limits })
        };
        kernels.iter().map(find).collect()
    }

    pub fn launch(&self, port: &mut Port<'_, R>, launch: &Launch) -> Result<()> {
        let params = self.layout.params(launch, port.status_address, launch.code.0 as u32);
        let (runtime, stream) = (port.runtime, port.stream_for_launch(params.len() as u64));
        let dispatch = Dispatch {
            grid: launch.grid,
            block: launch.block,
            shared_bytes: self.layout.shared_bytes(launch.dynamic_shared_bytes),
            cooperative: launch.cooperative,
            reaches_remote_memory: port.memory.has_remote(),
            params: &params,
            pin_params: &mut || port.stage_with(params.len() as u64, |copy| copy.copy_from_slice(&params)),
        };
        runtime.launch(stream, &self.function, dispatch)
    }
}

/// The kernel whose launch had a tag. Tags repeat only after 2^32 kernels.
pub fn has_tag(code: CodeId, tag: u32) -> bool {
    code.0 as u32 == tag
}

/// The most dynamic shared memory that a kernel can have. Vendors do not all check the sum.
fn room(layout: Layout, shared_bytes: u32) -> Result<u32> {
    let most = shared_bytes.saturating_sub(layout.static_shared_bytes);
    let candidates = most.saturating_sub(Layout::EXTRA_SHARED_BYTES)..=most;
    candidates.rev().find(|&dynamic| layout.shared_bytes(dynamic) <= shared_bytes).ok_or_else(|| {
        let needed = layout.shared_bytes(0);
        BackendError::Compile(format!("it needs {needed} bytes of shared memory, and the device has {shared_bytes}"))
    })
}
