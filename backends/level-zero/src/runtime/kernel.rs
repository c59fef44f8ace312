//! Modules and their kernels.
//!
//! A thread finds its place in a block by division, unless the module is built for the block's
//! shape. One build serves all flat blocks, and is made when a module is loaded. Each other shape gets
//! a build of its own, up to a limit, after which one more serves them all.

use std::collections::hash_map::{Entry, HashMap};
use std::ffi::CString;
use std::ptr::{self, null_mut};
use std::sync::{Arc, Mutex};

use cutover_core::backend::{BackendError, VendorError};
use cutover_core::ir::WARP_LANES;
use cutover_gpu::{Dispatch, Result};
use level_zero_sys::*;

use super::device::Device;
use super::stream::Stream;
use crate::api::{self, Owned, call, structure};
use crate::spirv::{self, Argument, Call};

/// What a build is for, with 0 on an axis of any size.
type Shape = [u32; 3];
const FLAT: Shape = [0, 1, 1];
const ANY: Shape = [0; 3];
const MOST_SHAPES: usize = 8;

const SPIRV_MAGIC: [u8; 4] = rspirv::spirv::MAGIC_NUMBER.to_le_bytes();
/// `CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE`.
const TOO_MANY_BLOCKS: u32 = 720;

type Build = Owned<_ze_module_handle_t>;

pub struct Module {
    builds: Mutex<HashMap<Shape, Arc<Build>>>,
    /// SPIR-V, or a binary of the driver's.
    bytes: Vec<u8>,
    device: Arc<Device>,
}

impl Module {
    pub fn load(device: &Arc<Device>, bytes: &[u8]) -> Result<Arc<Self>> {
        let module = Self { builds: Mutex::default(), bytes: bytes.into(), device: device.clone() };
        module.build_for([1; 3])?;
        Ok(Arc::new(module))
    }

    fn is_spirv(&self) -> bool {
        self.bytes.starts_with(&SPIRV_MAGIC)
    }

    /// The build that serves blocks of some size.
    fn build_for(&self, block: [u32; 3]) -> Result<(Shape, Arc<Build>)> {
        let mut builds = self.builds.lock().unwrap();
        let shape = match block {
            _ if !self.is_spirv() => ANY,
            [_, 1, 1] => FLAT,
            _ if builds.len() < MOST_SHAPES || builds.contains_key(&block) => block,
            _ => ANY,
        };
        if let Entry::Vacant(entry) = builds.entry(shape) {
            entry.insert(Arc::new(self.build(shape)?));
        }
        Ok((shape, builds[&shape].clone()))
    }

    fn build(&self, shape: Shape) -> Result<Build> {
        let Device { loader, context, handle, has_doubles, .. } = &*self.device;
        let options = CString::new(spirv::build_options(*has_doubles)).expect("options have no zero");
        let constants = spirv::shape_constants(shape);
        let ids = constants.map(|(id, _)| id);
        let mut values = constants.each_ref().map(|(_, value)| ptr::from_ref(value).cast());
        let constants = ze_module_constants_t {
            numConstants: ids.len() as u32,
            pConstantIds: ids.as_ptr(),
            pConstantValues: values.as_mut_ptr(),
        };
        let description = structure!(
            ze_module_desc_t,
            ZE_STRUCTURE_TYPE_MODULE_DESC,
            format: if self.is_spirv() { ZE_MODULE_FORMAT_IL_SPIRV } else { ZE_MODULE_FORMAT_NATIVE },
            inputSize: self.bytes.len(),
            pInputModule: self.bytes.as_ptr(),
            pBuildFlags: options.as_ptr(),
            pConstants: if self.is_spirv() { &raw const constants } else { ptr::null() },
        );
        let mut log = null_mut();
        // SAFETY: the descriptor is whole, each kernel keeps its build alive, and the log is the call's own.
        unsafe {
            Owned::new(loader.zeModuleDestroy, |made| {
                let result = loader.zeModuleCreate(context.get(), handle.0, &description, made, &mut log);
                let log = take_log(loader, log);
                api::check("zeModuleCreate", result).map_err(|error| match result {
                    ZE_RESULT_ERROR_MODULE_BUILD_FAILURE | ZE_RESULT_ERROR_INVALID_NATIVE_BINARY => {
                        BackendError::Compile(format!("{error}\n{log}").trim_end().into())
                    }
                    _ => error,
                })
            })
        }
    }
}

/// Reads a build log, if there is one, and destroys it.
///
/// # Safety
///
/// It must be null or live.
unsafe fn take_log(loader: &Loader, log: ze_module_build_log_handle_t) -> String {
    let (mut size, mut characters) = (0, Vec::new());
    if !log.is_null() {
        // SAFETY: the caller's promise, and there is room for as much as the driver asked for.
        unsafe {
            loader.zeModuleBuildLogGetString(log, &mut size, null_mut());
            characters.resize(size + 1, 0);
            loader.zeModuleBuildLogGetString(log, &mut size, characters.as_mut_ptr());
            loader.zeModuleBuildLogDestroy(log);
        }
    }
    api::text(&characters)
}

/// A kernel of one build. The fields are dropped in this order.
struct Kernel {
    handle: Owned<_ze_kernel_handle_t>,
    _build: Arc<Build>,
    /// Its registers may allow fewer than the device does.
    most_threads: u32,
}

impl Kernel {
    fn new(loader: &Loader, build: Arc<Build>, name: &CString) -> Result<Self> {
        let description = structure!(ze_kernel_desc_t, ZE_STRUCTURE_TYPE_KERNEL_DESC, pKernelName: name.as_ptr());
        // Addresses travel as integers, so the driver cannot tell which memory must be resident.
        let all_memory = ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
        let mut built = structure!(ze_kernel_properties_t, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
        // SAFETY: the descriptors are whole, and by the rules of `Runtime` a function outlives its launches.
        let handle = unsafe {
            let create = |made: &mut _| call!(loader, zeKernelCreate(build.get(), &description, made));
            let handle = Owned::new(loader.zeKernelDestroy, create)?;
            call!(loader, zeKernelSetIndirectAccess(handle.get(), all_memory))?;
            call!(loader, zeKernelGetProperties(handle.get(), &mut built))?;
            handle
        };
        // An old compiler gives 16 with no warning, where it emulates many operations on doubles.
        let lanes = built.maxSubgroupSize;
        if lanes as usize != WARP_LANES {
            let cause = format!("Intel's compiler gave it sub-groups of {lanes} in place of 32: install a newer one");
            return Err(BackendError::Compile(cause));
        }
        Ok(Self { handle, _build: build, most_threads: built.maxNumSubgroups.saturating_mul(lanes) })
    }

    fn set(&mut self, loader: &Loader, threads: u32, arguments: &[Argument]) -> Result<()> {
        // SAFETY: the kernel is this thread's alone, and each value has the size that is given.
        unsafe {
            call!(loader, zeKernelSetGroupSize(self.handle.get(), threads, 1, 1))?;
            (0..).zip(arguments).try_for_each(|(index, argument)| {
                let (size, value) = match argument {
                    Argument::Shared(bytes) => (*bytes as usize, ptr::null()),
                    Argument::Word(word) => (size_of_val(word), ptr::from_ref(word).cast()),
                };
                call!(loader, zeKernelSetArgumentValue(self.handle.get(), index, size, value))
            })
        }
    }

    /// How many work-groups the device keeps alive at once, with the size and shared memory that are set.
    fn resident_groups(&mut self, loader: &Loader) -> Result<u32> {
        let mut groups = 0;
        // SAFETY: the kernel is this thread's alone.
        unsafe { call!(loader, zeKernelSuggestMaxCooperativeGroupCount(self.handle.get(), &mut groups)) }?;
        Ok(groups)
    }
}

/// A kernel's arguments are its state until it is appended, so it is locked from the first of them until then.
pub struct Function {
    kernels: Mutex<HashMap<Shape, Kernel>>,
    name: CString,
    module: Arc<Module>,
}

impl Function {
    pub fn new(module: &Arc<Module>, name: &str) -> Result<Self> {
        let name = CString::new(name).map_err(|_| BackendError::Compile("a kernel's name holds a zero".into()))?;
        let function = Self { kernels: Mutex::default(), name, module: module.clone() };
        function.specialise([1; 3])?;
        Ok(function)
    }

    pub fn specialise(&self, block: [u32; 3]) -> Result<()> {
        let (shape, build) = self.module.build_for(block)?;
        if let Entry::Vacant(entry) = self.kernels.lock().unwrap().entry(shape) {
            entry.insert(Kernel::new(self.module.device.loader, build, &self.name)?);
        }
        Ok(())
    }

    pub fn most_threads(&self) -> Option<u32> {
        self.kernels.lock().unwrap().values().map(|kernel| kernel.most_threads).min()
    }

    /// Builds may differ in their registers, so this is the least of them.
    pub fn resident_blocks(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        let Device { loader, properties, .. } = &*self.module.device;
        let arguments = Call { params: &[], shared_bytes, block: [threads, 1, 1], clock: 0 }.arguments(None);
        let groups = self.kernels.lock().unwrap().values_mut().try_fold(u32::MAX, |least, kernel| {
            kernel.set(loader, threads, &arguments)?;
            kernel.resident_groups(loader).map(|groups| groups.min(least))
        })?;
        // One block fits a processor, even where the driver keeps some of them from cooperative launches.
        Ok((groups / properties.processors.max(1)).max(1))
    }

    pub fn launch(&self, stream: &Stream, dispatch: Dispatch<'_>, clock: u64) -> Result<()> {
        let Dispatch { grid: [x, y, z], block, shared_bytes, params, .. } = dispatch;
        let (loader, list) = (self.module.device.loader, stream.compute_list()?);
        let call = Call { params, shared_bytes, block, clock };
        let arguments = call.arguments(call.needs_copy().then(dispatch.pin_params).transpose()?);

        let mut kernels = self.kernels.lock().unwrap();
        let serves = |shape: &Shape| shape.iter().zip(block).all(|(&fixed, size)| fixed == 0 || fixed == size);
        let best = kernels.iter_mut().filter(|(shape, _)| serves(shape)).max_by_key(|(shape, _)| **shape);
        let (_, kernel) = best.expect("a shape is specialised before it is launched");
        kernel.set(loader, block.iter().product(), &arguments)?;
        if dispatch.cooperative && x * y * z > kernel.resident_groups(loader)? {
            let message = "Intel's driver cannot keep so many blocks alive at once".into();
            return Err(BackendError::Vendor(VendorError { code: TOO_MANY_BLOCKS, message }));
        }
        let (kernel, grid) = (kernel.handle.get(), ze_group_count_t { groupCountX: x, groupCountY: y, groupCountZ: z });
        // SAFETY: the kernel has all its arguments, and the program answers for the addresses among them.
        unsafe {
            if dispatch.cooperative {
                call!(
                    loader,
                    zeCommandListAppendLaunchCooperativeKernel(list, kernel, &grid, null_mut(), 0, null_mut())
                )
            } else {
                call!(loader, zeCommandListAppendLaunchKernel(list, kernel, &grid, null_mut(), 0, null_mut()))
            }
        }
    }
}
