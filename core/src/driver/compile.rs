//! Compiling a kernel when it is first needed.
//!
//! Compiled code holds no address, so all the contexts of a device share it.

use alloc::format;
use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashMap;

use super::device::Device;
use super::owned::Code;
use super::precompiled::Precompiled;
use super::usage::Usage;
use super::{Error, Result};
use crate::backend::{CodeLimits, Limits};
use crate::check::Notes;
use crate::host::Host;
use crate::ir;
use crate::ptx::{Entry, Frame, Location, Program};
use crate::sync::Mutex;

/// What a kernel is compiled for.
#[derive(Clone)]
pub(super) struct Target {
    pub device: Arc<Device>,
    /// The context's `CU_LIMIT_STACK_SIZE`, which can only add to the usual stack.
    pub stack_bytes: u32,
}

impl Target {
    pub fn limits(&self) -> Limits {
        self.device.properties.limits
    }

    fn options(&self) -> ir::Options {
        let usual = &self.device.options;
        ir::Options { stack_bytes: usual.stack_bytes.max(self.stack_bytes), ..usual.clone() }
    }
}

pub(super) struct Compiled {
    pub code: Arc<Code>,
    pub frame: Frame,
    /// The most that it can be launched with on its device.
    pub limits: CodeLimits,
    /// The dynamic shared memory that it can have without asking for more.
    pub default_dynamic_shared_bytes: u32,
}

type Outcome = Result<Arc<Compiled>>;

pub(super) struct LazyKernel {
    pub program: Arc<Program>,
    pub usage: Arc<Usage>,
    /// Where its code comes from, if not from PTX.
    precompiled: Option<Arc<Precompiled>>,
    index: usize,
    /// By device and stack size. Only threads that need this very kernel wait for the lock.
    outcomes: Mutex<HashMap<(usize, u32), Outcome>>,
}

impl LazyKernel {
    pub fn new(program: Arc<Program>, precompiled: Option<Arc<Precompiled>>, index: usize) -> Self {
        Self { program, usage: Arc::default(), precompiled, index, outcomes: Mutex::default() }
    }

    pub fn entry(&self) -> &Entry {
        &self.program.kernels()[self.index]
    }

    /// The instructions at a line of its PTX, if it has any PTX and they are no more than `most`.
    pub fn locate(&self, line: u32, most: usize) -> Vec<Location> {
        if self.precompiled.is_some() { Vec::new() } else { self.program.locate_line(self.entry(), line, most) }
    }

    /// The most threads that a block of this kernel can have, as far as is known without compiling it.
    pub fn max_threads(&self, limits: Limits) -> u32 {
        self.entry().thread_limit().unwrap_or(u32::MAX).min(limits.block_threads)
    }

    /// The kernel's code. If the PTX is at fault, the cause is logged once and the failure is kept.
    pub fn compiled(&self, target: &Target, host: &dyn Host) -> Outcome {
        let options = target.options();
        let key = (target.device.index, options.stack_bytes);

        let mut outcomes = self.outcomes.lock(host);
        if let Some(outcome) = outcomes.get(&key) {
            return outcome.clone();
        }
        let outcome = self.usage.compiling(host, || self.compile(&target.device, &options)).map(Arc::new);
        self.log_failure(&outcome, host);
        if !matches!(outcome, Err(Error::OutOfMemory | Error::Vendor(_))) {
            outcomes.insert(key, outcome.clone());
        }
        outcome
    }

    pub fn is_compiled(&self, target: &Target, host: &dyn Host) -> bool {
        let key = (target.device.index, target.options().stack_bytes);
        self.outcomes.lock(host).get(&key).is_some_and(Result::is_ok)
    }

    pub fn log_failure<T>(&self, outcome: &Result<T>, host: &dyn Host) {
        if let Err(Error::InvalidPtx(cause) | Error::Build(cause)) = outcome {
            host.log(format_args!("cannot compile kernel {}: {cause}", self.entry().name));
        }
    }

    fn compile(&self, device: &Arc<Device>, options: &ir::Options) -> Result<Compiled> {
        let allowed = device.properties.limits;
        let (code, frame) = match &self.precompiled {
            Some(file) => (file.code(&self.program, device)?[self.index].clone(), file.frame(self.index).clone()),
            None => {
                let mut lowered = self.program.lower_with(self.entry(), options).map_err(invalid)?;
                let annotations = lowered.annotations.take();
                let (kernel, frame) = lowered.prepare(options).map_err(invalid)?;
                frame.check(allowed)?;
                let code = Code::new(device, &kernel)?;
                if let Some((checker, annotations)) = device.backend.checker().zip(annotations) {
                    checker.annotate(code.id, Notes::new(self.program.clone(), annotations, kernel.call_lines.clone()));
                }
                (Arc::new(code), frame)
            }
        };
        self.usage.add_code(device, code.id);
        let dynamic_shared_bytes = allowed.max_shared_bytes() - frame.shared_bytes;
        let mut limits = CodeLimits { block_threads: self.max_threads(allowed), dynamic_shared_bytes };
        if let Some(own) = code.limits() {
            limits.block_threads = limits.block_threads.min(own.block_threads);
            limits.dynamic_shared_bytes = limits.dynamic_shared_bytes.min(own.dynamic_shared_bytes);
        }
        let portable = allowed.default_shared_bytes().saturating_sub(frame.shared_bytes);
        Ok(Compiled { code, frame, limits, default_dynamic_shared_bytes: portable.min(limits.dynamic_shared_bytes) })
    }
}

impl Frame {
    /// Refuses a kernel that needs more memory than a device gives one.
    pub fn check(&self, allowed: Limits) -> Result<()> {
        let needs = [
            ("shared", self.shared_bytes, allowed.max_shared_bytes()),
            ("local", self.local_bytes, allowed.local_bytes),
        ];
        let Some((space, bytes, limit)) = needs.into_iter().find(|(_, bytes, limit)| bytes > limit) else {
            return Ok(());
        };
        Err(invalid(format!("it has {bytes} bytes of {space} memory, and the limit is {limit}")))
    }
}

fn invalid(cause: impl ToString) -> Error {
    // It is kept for as long as its kernel, and may quote a long name.
    const MAX_CAUSE_BYTES: usize = 4096;
    let cause = cause.to_string();
    Error::InvalidPtx(cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].into())
}
