//! Intel's OpenCL runtime for CPUs, whose kernels can reach all of the process's memory.
//!
//! It starts with the first module, and only device threads call it: see [`interpose`].

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};
use std::{ptr, thread};

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_CPU, Device, get_all_devices};
use opencl3::kernel::set_kernel_arg;
use opencl3::program::Program as ClProgram;
use tempfile::NamedTempFile;
use twox_hash::XxHash3_64;

use crate::settings::SETTINGS;
use crate::{interpose, races};

static CONTEXT: LazyLock<Context> = LazyLock::new(|| {
    let devices = get_all_devices(CL_DEVICE_TYPE_CPU).expect("the OpenCL loader opens");
    let device = *devices.first().expect("Intel's OpenCL runtime for CPUs is installed");
    Context::from_device(&Device::new(device)).expect("OpenCL makes a context")
});
/// Queues that no launch is using.
static QUEUES: Mutex<Vec<CommandQueue>> = Mutex::new(Vec::new());
/// All that has been built, by digest. The runtime does not give back all that a program took, so none is built twice.
static PROGRAMS: Mutex<BTreeMap<u64, Arc<Program>>> = Mutex::new(BTreeMap::new());

fn on_device_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    // The runtime's compiler gives its thread a signal stack from the heap, which AddressSanitizer would unmap at its end.
    let work = || {
        let mut own = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
        // SAFETY: it writes only the structure.
        unsafe { libc::sigaltstack(ptr::null(), &raw mut own) };
        let result = work();
        // SAFETY: that stack was this thread's all along.
        unsafe { libc::sigaltstack(&raw const own, ptr::null_mut()) };
        result
    };
    thread::scope(|scope| interpose::device_thread().spawn_scoped(scope, work).unwrap().join().unwrap())
}

/// All that a build depends on.
#[derive(Clone, Hash)]
pub struct Source<'a> {
    pub spirv: &'a [u8],
    pub options: &'a str,
    /// The ids and values of specialisation constants.
    pub constants: Vec<(u32, u32)>,
}

impl Source<'_> {
    fn digest(&self) -> u64 {
        let mut hasher = XxHash3_64::new();
        (self, Device::new(CONTEXT.default_device()).driver_version().ok()).hash(&mut hasher);
        hasher.finish()
    }

    /// Where its binary is kept. Each test is a process, and many build the same few kernels.
    fn cache_file(&self) -> Option<PathBuf> {
        Some(SETTINGS.cache.as_ref()?.join(format!("{:016x}", self.digest())))
    }

    fn recall(&self) -> Option<ClProgram> {
        let binary = fs::read(self.cache_file()?).ok()?;
        // SAFETY: there is a binary for the context's one device.
        let mut program = unsafe { ClProgram::create_from_binary(&CONTEXT, CONTEXT.devices(), &[&binary]) }.ok()?;
        program.build(CONTEXT.devices(), self.options).ok()?;
        Some(program)
    }

    fn remember(&self, program: &ClProgram) -> Option<()> {
        let path = self.cache_file()?;
        let mut file = NamedTempFile::new_in(path.parent()?).ok()?;
        file.write_all(program.get_binaries().ok()?.first()?).ok()?;
        file.persist(path).ok().map(drop)
    }

    fn compile(&self) -> Result<ClProgram, String> {
        let mut program = ClProgram::create_from_il(&CONTEXT, self.spirv)?;
        for (id, value) in &self.constants {
            // SAFETY: the value has the size that is given.
            unsafe { program.set_specialization_constant(*id, size_of_val(value), ptr::from_ref(value).cast()) }?;
        }
        if program.build(CONTEXT.devices(), self.options).is_err() {
            return Err(program.get_build_log(CONTEXT.default_device())?);
        }
        self.remember(&program);
        Ok(program)
    }
}

pub struct Program {
    kernels: Mutex<HashMap<String, Arc<Kernel>>>,
    program: ClProgram,
}

impl Program {
    /// Fails with the build log.
    pub fn build(source: &Source<'_>) -> Result<Arc<Self>, String> {
        let source = Source { spirv: &races::keep_loads_apart(source.spirv)?, ..source.clone() };
        on_device_thread(|| {
            let mut programs = PROGRAMS.lock().unwrap();
            if let Some(program) = programs.get(&source.digest()) {
                return Ok(program.clone());
            }
            let program = source.recall().map_or_else(|| source.compile(), Ok)?;
            Ok(programs.entry(source.digest()).or_insert(Arc::new(Self { kernels: Mutex::default(), program })).clone())
        })
    }

    pub fn kernel(&self, name: &str) -> Option<Arc<Kernel>> {
        let mut kernels = self.kernels.lock().unwrap();
        if !kernels.contains_key(name) {
            let kernel = on_device_thread(|| {
                let kernel = opencl3::kernel::Kernel::create(&self.program, name).ok()?;
                Some(Kernel { argument_count: kernel.num_args().ok()? as usize, kernel: Mutex::new(kernel) })
            })?;
            kernels.insert(name.into(), kernel.into());
        }
        kernels.get(name).cloned()
    }
}

#[derive(Clone)]
pub enum Argument {
    /// So many bytes of the work-group's memory.
    Shared(usize),
    Value(Vec<u8>),
}

pub struct Kernel {
    kernel: Mutex<opencl3::kernel::Kernel>,
    pub argument_count: usize,
}

impl Kernel {
    /// Runs it to its end, from a device thread.
    ///
    /// # Safety
    ///
    /// The kernel may touch any memory of the process.
    pub unsafe fn run(&self, arguments: &[Argument], group: [u32; 3], groups: [u32; 3]) -> opencl3::Result<()> {
        let spare = QUEUES.lock().unwrap().pop();
        let queue = spare.map_or_else(|| CommandQueue::create_default_with_properties(&CONTEXT, 0, 0), Ok)?;
        let local = group.map(|size| size as usize);
        let global = [0, 1, 2].map(|axis| local[axis] * groups[axis] as usize);
        let kernel = self.kernel.lock().unwrap();
        // SAFETY: each value has the size that is given, and both ranges have three axes.
        unsafe {
            for (index, argument) in (0..).zip(arguments) {
                match argument {
                    Argument::Shared(bytes) => kernel.set_arg_local_buffer(index, *bytes)?,
                    Argument::Value(bytes) => set_kernel_arg(kernel.get(), index, bytes.len(), bytes.as_ptr().cast())?,
                }
            }
            queue.enqueue_nd_range_kernel(kernel.get(), 3, ptr::null(), global.as_ptr(), local.as_ptr(), &[])?;
        }
        drop(kernel);
        queue.finish()?;
        QUEUES.lock().unwrap().push(queue);
        Ok(())
    }
}
