//! PTX as the Level Zero backend translates and launches it, but straight on an OpenCL runtime, as its twins run.

use std::collections::HashMap;
use std::ptr;

use anyhow::{Context as _, Result, anyhow, ensure};
use cutover_core::backend::{self, CodeId};
use cutover_core::ir::{self, simt};
use cutover_core::ptx::{self, Check};
use cutover_level_zero::spirv::{self, Argument, Call};
use opencl3::device::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM;
use opencl3::kernel::Kernel;
use opencl3::program::Program;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::opencl::{Bound, OpenCl};
use super::{Device, Launch, Parameter};

/// OpenCL's name for the one of [`spirv::build_options`] that bears on a CPU.
const OPTIONS: &str = "-cl-fp32-correctly-rounded-divide-sqrt";

/// A piece of a buffer, aligned as CUDA's allocations are.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C, align(256))]
struct Piece([u8; 256]);

pub struct Spirv {
    runtime: OpenCl,
    buffers: Vec<Vec<Piece>>,
    ptx: ptx::Program,
    /// By kernel. Each has only one shape here.
    built: HashMap<String, (Program, simt::Layout)>,
}

impl Spirv {
    fn build_kernel(&self, entry: &ptx::Entry, block: [u32; 3]) -> Result<(Program, simt::Layout)> {
        let lowered = self.ptx.lower(entry)?;
        ensure!(lowered.hidden.is_empty(), "it has arguments that only the driver can give");
        let translated = simt::Program::new(&ir::prepare(lowered.module, &ir::Options::default())?, spirv::HARDWARE);
        let words = spirv::write(std::slice::from_ref(&translated), "kernels.ptx", None)?;

        let context = &self.runtime.context;
        let mut program = Program::create_from_il(context, words.as_bytes())?;
        // The backend has one build for all blocks of a single row.
        let shape = if block[1..] == [1, 1] { [0, 1, 1] } else { block };
        for (id, size) in spirv::shape_constants(shape) {
            // SAFETY: the length is the value's.
            unsafe { program.set_specialization_constant(id, size_of_val(&size), ptr::from_ref(&size).cast()) }?;
        }
        let built = program.build(context.devices(), OPTIONS);
        built.map_err(|error| {
            anyhow!("{error}: {}", program.get_build_log(context.default_device()).unwrap_or_default())
        })?;
        Ok((program, translated.layout))
    }

    fn params(&self, entry: &ptx::Entry, launch: &Launch) -> Vec<u8> {
        let mut params = Vec::new();
        for (place, parameter) in entry.parameters.iter().zip(&launch.parameters) {
            params.resize(place.offset as usize, 0);
            match *parameter {
                Parameter::Scalar(bits) => params.extend(bits.to_le_bytes()),
                Parameter::Buffer(number) => {
                    params.extend(self.buffers[number].as_ptr().expose_provenance().to_le_bytes())
                }
            }
        }
        params
    }
}

impl Device for Spirv {
    type Bound = Bound;

    fn open() -> Result<Self> {
        let runtime = OpenCl::open()?;
        let shares_memory = runtime.context.get_svm_mem_capability() & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0;
        ensure!(shares_memory, "the runtime's kernels cannot reach the host's memory");
        Ok(Self { runtime, buffers: Vec::new(), ptx: ptx::Program::default(), built: HashMap::new() })
    }

    fn allocate(&mut self, len: usize) -> Result<usize> {
        self.buffers.push((0..len.div_ceil(size_of::<Piece>())).map(|_| Piece::new_zeroed()).collect());
        Ok(self.buffers.len() - 1)
    }

    fn write(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        self.buffers[buffer].as_mut_bytes()[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, buffer: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&self.buffers[buffer].as_bytes()[offset..][..bytes.len()]);
        Ok(())
    }

    fn build(&mut self, source: &str) -> Result<()> {
        self.ptx = ptx::Program::load(source, Check::Syntax)?;
        Ok(())
    }

    fn bind(&mut self, launch: &Launch) -> Result<Bound> {
        let entry = &self.ptx.kernels()[self.ptx.find_kernel(&launch.kernel).context("the PTX has no such kernel")?];
        let [grid, block] = [launch.grid, launch.block].map(|[x, y]| [x, y, 1]);
        if !self.built.contains_key(&entry.name) {
            self.built.insert(entry.name.clone(), self.build_kernel(entry, block)?);
        }
        let (program, layout) = &self.built[&entry.name];

        let params = self.params(entry, launch);
        let run = backend::Launch { code: CodeId(0), grid, block, dynamic_shared_bytes: 0, cooperative: false, params };
        // These kernels neither trap nor read the clock, so those two addresses go unused.
        let call = Call { params: &layout.params(&run, 0, 0), shared_bytes: layout.shared_bytes(0), block, clock: 0 };
        let kernel = Kernel::create(program, &entry.name)?;
        for (index, argument) in (0..).zip(call.arguments(None)) {
            // SAFETY: these are the kernel's arguments.
            unsafe {
                match argument {
                    Argument::Shared(bytes) => kernel.set_arg_local_buffer(index, bytes as usize),
                    Argument::Word(word) => kernel.set_arg(index, &word),
                }
            }?;
        }
        let threads = block.iter().product::<u32>() as usize;
        Ok(Bound { kernel, global: [threads * grid[0] as usize, grid[1] as usize], local: [threads, 1] })
    }

    fn launch_and_wait(&self, kernel: &Bound) -> Result<()> {
        self.runtime.launch_and_wait(kernel)
    }
}
