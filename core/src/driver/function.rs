//! Functions, which are kernels in one context, and the attributes of both.

use alloc::string::{String, ToString};
use alloc::sync::Arc;
use core::array;

use hashbrown::HashSet;

use super::codes::codes;
use super::compile::{Compiled, LazyKernel, Target};
use super::error::require;
use super::library::Libraries;
use super::limits::check_cache_preference;
use super::module::Addresses;
use super::stepwise::Steps;
use super::{ContextHandle, Driver, Error, FunctionHandle, KernelHandle, ModuleHandle, Result};

/// What every kernel is said to use, as the backends have no register file. NVIDIA's compiler raises any
/// lower limit to this, so it keeps to them all, and the device's registers never limit a launch.
const NOMINAL_REGISTERS: u32 = 24;

/// `CU_SHAREDMEM_CARVEOUT_DEFAULT`, which leaves the choice to the driver.
const NO_CARVEOUT: i32 = -1;

/// Whose attribute is meant.
#[derive(Clone, Copy, Debug)]
pub enum Subject {
    /// A function, or a kernel's function in the current context.
    Function(FunctionHandle),
    /// A kernel, in all the contexts of a device.
    Kernel(KernelHandle, i32),
}

codes! {
    /// `CUfunction_attribute`.
    pub enum FunctionAttribute {
        MaxThreadsPerBlock = 0,
        SharedSizeBytes = 1,
        ConstSizeBytes = 2,
        LocalSizeBytes = 3,
        NumRegs = 4,
        PtxVersion = 5,
        BinaryVersion = 6,
        CacheModeCa = 7,
        MaxDynamicSharedSizeBytes = 8,
        PreferredSharedMemoryCarveout = 9,
        ClusterSizeMustBeSet = 10,
        RequiredClusterWidth = 11,
        RequiredClusterHeight = 12,
        RequiredClusterDepth = 13,
        NonPortableClusterSizeAllowed = 14,
        ClusterSchedulingPolicyPreference = 15,
        DeviceNodeUpdateSupported = 16,
        SharedMemoryMode = 17,
    }
}

impl FunctionAttribute {
    const COUNT: usize = Self::SharedMemoryMode as usize + 1;
    const CLUSTER_AXES: [Self; 3] =
        [Self::RequiredClusterWidth, Self::RequiredClusterHeight, Self::RequiredClusterDepth];
}

codes! {
    /// `CUclusterSchedulingPolicy`.
    pub(super) enum ClusterPolicy {
        Default = 0,
        Spread = 1,
        LoadBalancing = 2,
    }
}

codes! {
    /// `CUsharedMemoryMode`: how much dynamic shared memory a launch may ask for.
    pub enum SharedMemoryMode {
        Default = 0,
        RequirePortable = 1,
        AllowNonPortable = 2,
        AllowOversizedSharedMemory = 3,
        PreferOversizedSharedMemory = 4,
    }
}

/// Checks the share of the cache, in percent, that is wanted for shared memory. It is a hint.
pub(super) fn check_carveout(percent: i32) -> Result<()> {
    require((NO_CARVEOUT..=100).contains(&percent))
}

/// The attributes that have been set. A function's come before its kernel's.
#[derive(Clone, Copy, Default)]
pub(super) struct Settings([Option<i32>; FunctionAttribute::COUNT]);

impl Settings {
    fn or(self, other: Self) -> Self {
        Self(array::from_fn(|index| self.0[index].or(other.0[index])))
    }

    fn get(&self, attribute: FunctionAttribute) -> Option<u32> {
        self.0[attribute as usize].map(i32::cast_unsigned)
    }

    /// The most dynamic shared memory for a launch, whose own `mode` comes before the function's.
    pub fn dynamic_shared_limit(&self, compiled: &Compiled, mode: SharedMemoryMode) -> u32 {
        let own_mode = self.get(FunctionAttribute::SharedMemoryMode).and_then(|code| code.try_into().ok());
        let portable = compiled.default_dynamic_shared_bytes;
        match own_mode.filter(|_| mode == SharedMemoryMode::Default).unwrap_or(mode) {
            SharedMemoryMode::Default => self.get(FunctionAttribute::MaxDynamicSharedSizeBytes).unwrap_or(portable),
            SharedMemoryMode::RequirePortable => portable,
            // The device has no oversized configuration.
            _ => compiled.limits.dynamic_shared_bytes,
        }
    }
}

pub(super) struct Function {
    pub handle: FunctionHandle,
    pub kernel: KernelHandle,
    pub module: ModuleHandle,
    pub lazy: Arc<LazyKernel>,
    pub addresses: Arc<Addresses>,
    pub ready: Option<Ready>,
    pub steps: Steps,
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

impl View {
    /// The size that its clusters must have, from the PTX or as it has been set.
    pub fn required_cluster(&self) -> Option<[u32; 3]> {
        let set = FunctionAttribute::CLUSTER_AXES.map(|axis| self.settings.get(axis).unwrap_or(0));
        self.lazy.entry().required_cluster.or((!set.contains(&0)).then_some(set))
    }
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

    /// Compiles a function, unless that has been done.
    pub fn load_function(&self, function: FunctionHandle) -> Result<()> {
        let View { lazy, target, .. } = self.view(Subject::Function(function))?;
        lazy.compiled(&target, &*self.host).map(drop)
    }

    /// Whether a function has been compiled.
    pub fn is_function_loaded(&self, function: FunctionHandle) -> Result<bool> {
        let View { lazy, target, .. } = self.view(Subject::Function(function))?;
        Ok(lazy.is_compiled(&target, &*self.host))
    }

    /// An attribute's value. Those that depend on the code compile it.
    pub fn function_attribute(&self, subject: Subject, attribute: FunctionAttribute) -> Result<i32> {
        use FunctionAttribute::*;
        let View { lazy, target, settings } = self.view(subject)?;
        let compiled = || lazy.compiled(&target, &*self.host);
        let set = settings.0[attribute as usize];
        let cluster = |axis: usize| lazy.entry().required_cluster.map(|size| size[axis]).or(settings.get(attribute));
        let value = match attribute {
            MaxThreadsPerBlock if target.device.properties.vendor_compiler => compiled()?.limits.block_threads,
            MaxThreadsPerBlock => lazy.max_threads(target.limits()),
            SharedSizeBytes => compiled()?.frame.shared_bytes,
            ConstSizeBytes => {
                let constants = lazy.program.globals().values().filter(|global| global.constant);
                constants.map(|global| global.bytes).fold(0, u64::saturating_add).try_into().unwrap_or(u32::MAX)
            }
            LocalSizeBytes => compiled()?.frame.local_bytes,
            NumRegs => NOMINAL_REGISTERS,
            // CUB picks its launch shapes by this, so it is the module's own target.
            PtxVersion => lazy.entry().target,
            BinaryVersion => self.config.compute_capability,
            MaxDynamicSharedSizeBytes => settings.dynamic_shared_limit(&*compiled()?, self::SharedMemoryMode::Default),
            PreferredSharedMemoryCarveout => return Ok(set.unwrap_or(NO_CARVEOUT)),
            ClusterSizeMustBeSet => lazy.entry().explicit_cluster.into(),
            RequiredClusterWidth => cluster(0).unwrap_or(0),
            RequiredClusterHeight => cluster(1).unwrap_or(0),
            RequiredClusterDepth => cluster(2).unwrap_or(0),
            NonPortableClusterSizeAllowed | ClusterSchedulingPolicyPreference | SharedMemoryMode => {
                return Ok(set.unwrap_or(0));
            }
            CacheModeCa | DeviceNodeUpdateSupported => 0,
        };
        Ok(i32::try_from(value).unwrap_or(i32::MAX))
    }

    /// Sets one of the attributes that are not read-only.
    pub fn set_function_attribute(&self, subject: Subject, attribute: FunctionAttribute, value: i32) -> Result<()> {
        use FunctionAttribute::*;
        let View { lazy, target, .. } = self.view(subject)?;
        let number = value.cast_unsigned();
        match attribute {
            MaxDynamicSharedSizeBytes => {
                require(number <= lazy.compiled(&target, &*self.host)?.limits.dynamic_shared_bytes)?;
            }
            PreferredSharedMemoryCarveout => check_carveout(value)?,
            RequiredClusterWidth | RequiredClusterHeight | RequiredClusterDepth => match value {
                _ if lazy.entry().required_cluster.is_some() => return Err(Error::NotPermitted),
                2.. => return Err(Error::NotSupported("a cluster of several blocks")),
                _ => require(value >= 0)?,
            },
            NonPortableClusterSizeAllowed => require(number <= 1)?,
            ClusterSchedulingPolicyPreference => _ = ClusterPolicy::try_from(number)?,
            SharedMemoryMode => _ = self::SharedMemoryMode::try_from(number)?,
            _ => return Err(Error::InvalidValue),
        }
        let apply = |settings: &mut Settings| settings.0[attribute as usize] = Some(value);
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
            steps: Steps::default(),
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
