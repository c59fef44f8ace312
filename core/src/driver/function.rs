//! Functions, which are kernels in one context, and the attributes of both.

use alloc::string::{String, ToString};
use alloc::sync::Arc;

use hashbrown::HashSet;

use super::attributes::{DEFAULT_BLOCK_SHARED_BYTES, MAX_BLOCK_SHARED_BYTES};
use super::compile::{Compiled, LazyKernel, Target};
use super::error::require;
use super::library::Libraries;
use super::limits::check_cache_preference;
use super::module::Addresses;
use super::{ContextHandle, Driver, Error, FunctionHandle, KernelHandle, ModuleHandle, Result};

/// What a kernel is said to use. The backends have no register file, and with this many the
/// device's does not limit a launch.
const NOMINAL_REGISTERS: u32 = 32;

/// Whose attribute is meant.
#[derive(Clone, Copy, Debug)]
pub enum Subject {
    /// A function, or a kernel's function in the current context.
    Function(FunctionHandle),
    /// A kernel, in all the contexts of a device.
    Kernel(KernelHandle, i32),
}

/// `CUfunction_attribute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionAttribute {
    MaxThreadsPerBlock,
    SharedSizeBytes,
    ConstSizeBytes,
    LocalSizeBytes,
    NumRegs,
    PtxVersion,
    BinaryVersion,
    MaxDynamicSharedSizeBytes,
    PreferredSharedMemoryCarveout,
    /// One that is always 0 on this device: those of clusters, and the like.
    Absent,
}

impl TryFrom<u32> for FunctionAttribute {
    type Error = Error;

    fn try_from(code: u32) -> Result<Self> {
        Ok(match code {
            0 => Self::MaxThreadsPerBlock,
            1 => Self::SharedSizeBytes,
            2 => Self::ConstSizeBytes,
            3 => Self::LocalSizeBytes,
            4 => Self::NumRegs,
            5 => Self::PtxVersion,
            6 => Self::BinaryVersion,
            8 => Self::MaxDynamicSharedSizeBytes,
            9 => Self::PreferredSharedMemoryCarveout,
            7 | 10..=17 => Self::Absent,
            _ => return Err(Error::InvalidValue),
        })
    }
}

/// The attributes that have been set. A function's come before its kernel's.
#[derive(Clone, Copy, Default)]
pub(super) struct Settings {
    max_dynamic_shared_bytes: Option<u32>,
    carveout_percent: Option<i32>,
}

impl Settings {
    fn or(self, other: Self) -> Self {
        Self {
            max_dynamic_shared_bytes: self.max_dynamic_shared_bytes.or(other.max_dynamic_shared_bytes),
            carveout_percent: self.carveout_percent.or(other.carveout_percent),
        }
    }

    pub fn dynamic_shared_limit(self, compiled: &Compiled) -> u32 {
        self.max_dynamic_shared_bytes.unwrap_or(DEFAULT_BLOCK_SHARED_BYTES.saturating_sub(compiled.shared_bytes))
    }
}

pub(super) struct Function {
    pub handle: FunctionHandle,
    pub kernel: KernelHandle,
    pub module: ModuleHandle,
    pub lazy: Arc<LazyKernel>,
    pub addresses: Arc<Addresses>,
    pub ready: Option<Ready>,
    settings: Settings,
}

/// What lets a function be launched with no compiling.
pub(super) struct Ready {
    pub compiled: Arc<Compiled>,
    pub stack_bytes: u32,
    pub blocks: HashSet<[u32; 3]>,
}

impl Function {
    pub fn settings(&self, libraries: &mut Libraries, device: usize) -> Result<Settings> {
        Ok(self.settings.or(libraries.kernel(self.kernel)?.settings.get(&device).copied().unwrap_or_default()))
    }
}

/// A subject as it was at one moment, for use outside the lock.
pub(super) struct View {
    pub lazy: Arc<LazyKernel>,
    pub target: Target,
    pub settings: Settings,
}

impl Driver {
    /// A kernel's function in the current context.
    pub fn kernel_function(&self, kernel: KernelHandle) -> Result<FunctionHandle> {
        self.function_in(self.usable_context()?, kernel)
    }

    /// The kernel that a function is an instance of.
    pub fn function_kernel(&self, function: FunctionHandle) -> Result<KernelHandle> {
        self.with_function(function, |function, _, _| Ok(function.kernel))
    }

    /// The mangled name of a function or a kernel. Unlike the other queries, this loads nothing.
    pub fn function_name(&self, handle: FunctionHandle) -> Option<String> {
        let state = &mut *self.lock();
        let owner = state.contexts.iter_mut().find_map(|context| context.resources.modules.function(handle));
        let kernel = owner.map_or(KernelHandle(handle.0), |function| function.kernel);
        Some(state.libraries.kernel(kernel).ok()?.lazy.entry().name.to_string())
    }

    /// The module that a function is in.
    pub fn function_module(&self, function: FunctionHandle) -> Result<ModuleHandle> {
        self.with_function(function, |function, _, _| Ok(function.module))
    }

    /// An attribute's value. Those that depend on the code compile it.
    pub fn function_attribute(&self, subject: Subject, attribute: FunctionAttribute) -> Result<i32> {
        let View { lazy, target, settings } = self.view(subject)?;
        let compiled = || lazy.compiled(&target, &*self.host);
        let value = match attribute {
            FunctionAttribute::MaxThreadsPerBlock => lazy.max_threads(),
            FunctionAttribute::SharedSizeBytes => compiled()?.shared_bytes,
            FunctionAttribute::ConstSizeBytes => {
                let constants = lazy.program.globals().values().filter(|global| global.constant);
                constants.map(|global| global.bytes).fold(0, u64::saturating_add).try_into().unwrap_or(u32::MAX)
            }
            FunctionAttribute::LocalSizeBytes => compiled()?.local_bytes,
            FunctionAttribute::NumRegs => lazy.entry().max_registers.unwrap_or(u32::MAX).min(NOMINAL_REGISTERS),
            // CUB picks its launch shapes by this, so it is the module's own target.
            FunctionAttribute::PtxVersion => lazy.program.target(lazy.entry()),
            FunctionAttribute::BinaryVersion => self.config.compute_capability,
            FunctionAttribute::MaxDynamicSharedSizeBytes => settings.dynamic_shared_limit(&*compiled()?),
            FunctionAttribute::PreferredSharedMemoryCarveout => return Ok(settings.carveout_percent.unwrap_or(-1)),
            FunctionAttribute::Absent => 0,
        };
        Ok(i32::try_from(value).unwrap_or(i32::MAX))
    }

    /// Sets one of the attributes that are not read-only.
    pub fn set_function_attribute(&self, subject: Subject, attribute: FunctionAttribute, value: i32) -> Result<()> {
        let View { lazy, target, .. } = self.view(subject)?;
        let mut change = Settings::default();
        match attribute {
            FunctionAttribute::MaxDynamicSharedSizeBytes => {
                let room = MAX_BLOCK_SHARED_BYTES - lazy.compiled(&target, &*self.host)?.shared_bytes;
                let bytes = u32::try_from(value).ok().filter(|&bytes| bytes <= room);
                change.max_dynamic_shared_bytes = Some(bytes.ok_or(Error::InvalidValue)?);
            }
            FunctionAttribute::PreferredSharedMemoryCarveout => {
                require((-1..=100).contains(&value))?;
                change.carveout_percent = Some(value);
            }
            FunctionAttribute::Absent => require(value == 0)?,
            _ => return Err(Error::InvalidValue),
        }
        let apply = |settings: &mut Settings| *settings = change.or(*settings);
        match subject {
            Subject::Function(function) => self.with_function(function, |function, _, _| {
                apply(&mut function.settings);
                Ok(())
            }),
            Subject::Kernel(kernel, _) => self
                .lock()
                .libraries
                .kernel(kernel)
                .map(|kernel| apply(kernel.settings.entry(target.device.index).or_default())),
        }
    }

    /// Checks a `CUfunc_cache` for a subject. It is a hint, which no backend can use.
    pub fn hint_function_cache(&self, subject: Subject, preference: u32) -> Result<()> {
        self.view(subject).and_then(|_| check_cache_preference(preference))
    }

    /// A kernel's function in a context, which is made if there is none.
    pub(super) fn function_in(&self, context: ContextHandle, kernel: KernelHandle) -> Result<FunctionHandle> {
        let library = self.kernel_library(kernel)?;
        self.instantiate(library, context, false)?;
        let state = &mut *self.lock();
        let modules = &mut state.contexts.get(context)?.resources.modules;
        let module = modules.of_library(library)?;
        Ok(modules.add_function(Function {
            handle: FunctionHandle(self.handles.next()),
            kernel,
            module: module.handle,
            lazy: state.libraries.kernel(kernel)?.lazy.clone(),
            addresses: module.addresses.clone(),
            ready: None,
            settings: Settings::default(),
        }))
    }

    pub(super) fn view(&self, subject: Subject) -> Result<View> {
        match subject {
            Subject::Function(function) => self.with_function(function, |function, target, libraries| {
                let settings = function.settings(libraries, target.device.index)?;
                Ok(View { lazy: function.lazy.clone(), target, settings })
            }),
            Subject::Kernel(kernel, ordinal) => {
                let device = self.device(ordinal)?.clone();
                let mut state = self.lock();
                let kernel = state.libraries.kernel(kernel)?;
                let settings = kernel.settings.get(&device.index).copied().unwrap_or_default();
                Ok(View { lazy: kernel.lazy.clone(), target: Target { device, stack_bytes: 0 }, settings })
            }
        }
    }

    /// Runs `action` under the lock on a function, or on a kernel's function in the current context.
    pub(super) fn with_function<T>(
        &self,
        handle: FunctionHandle,
        action: impl FnOnce(&mut Function, Target, &mut Libraries) -> Result<T>,
    ) -> Result<T> {
        let is_kernel = self.kernel_library(KernelHandle(handle.0)).is_ok();
        let handle = if is_kernel { self.kernel_function(KernelHandle(handle.0))? } else { handle };
        let state = &mut *self.lock();
        let context = state.contexts.owner(|resources| resources.modules.has_function(handle))?;
        let target = Target { device: context.device.clone(), stack_bytes: context.resources.limits.stack_bytes };
        action(context.resources.modules.function(handle).ok_or(Error::InvalidHandle)?, target, &mut state.libraries)
    }
}
