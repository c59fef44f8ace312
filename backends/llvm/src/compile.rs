//! One compilation: parse, verify, optimise, emit.
//!
//! Each runs on a thread of its own. LLVM needs a deeper stack than a caller may have, and it
//! answers code that it cannot generate by ending the process, unless its handler never returns.

use std::cell::{OnceCell, RefCell};
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{mem, slice, thread};

use crate::api::{self, Api, Ref};
use crate::{Error, Llvm, Machine, exit};

const STACK_BYTES: usize = 64 << 20;

/// What to make of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// A position-independent ELF object.
    Object,
    /// Assembly text.
    Assembly,
    /// LLVM text, as the passes left it.
    Optimised,
}

/// A module and how to compile it.
#[derive(Clone, Debug)]
pub struct Job {
    /// The module. Its target triple and data layout are set from the machine.
    pub text: String,
    /// A pipeline as `opt -passes` takes it, or nothing.
    pub passes: &'static str,
    /// The processor.
    pub machine: Machine,
    /// A function's name in the text, and the name to give it instead.
    pub rename: Option<(&'static str, String)>,
}

type Answer = Result<Vec<u8>, Error>;

thread_local! {
    /// On a compiling thread, the way back to the caller.
    static CALLER: OnceCell<Sender<Answer>> = const { OnceCell::new() };
}

impl Llvm {
    /// Compiles a module. All that LLVM allocated for it is freed again.
    pub fn compile(&'static self, job: Job, output: Output) -> Result<Vec<u8>, Error> {
        self.compile_all(vec![job], output).map(|mut outputs| outputs.remove(0))
    }

    /// Compiles several modules at once.
    pub fn compile_all(&'static self, jobs: Vec<Job>, output: Output) -> Result<Vec<Vec<u8>>, Error> {
        let start = |job| {
            let (caller, answer) = mpsc::channel();
            let work = move || {
                CALLER.with(|cell| cell.get_or_init(|| caller).send(compile(&self.api, job, output)).ok());
            };
            let thread = thread::Builder::new().name("cutover-llvm".into()).stack_size(STACK_BYTES).spawn(work);
            thread.map(|_| answer).map_err(|error| Error::Failed(format!("no thread to compile on: {error}")))
        };
        let wait = |started: Result<Receiver<Answer>, Error>| {
            started?.recv().unwrap_or_else(|_| Err(Error::Failed("the compiling thread panicked".into())))
        };
        exit::unless_exiting(|| {
            // All must end before this does, even if one fails.
            let started: Vec<_> = jobs.into_iter().map(start).collect();
            let answers: Vec<Answer> = started.into_iter().map(wait).collect();
            answers.into_iter().collect()
        })
    }
}

/// Makes a fatal error fail its compilation alone, at the price of that thread and its memory.
pub(crate) fn catch_fatal_errors(api: &Api) {
    extern "C" fn on_fatal_error(reason: *const c_char) {
        // SAFETY: LLVM passes a C string.
        let reason = unsafe { api::copy_text(reason) };
        let Some(caller) = CALLER.with(|cell| cell.get().cloned()) else {
            // Some other user of the same library: do as LLVM does without a handler.
            return eprintln!("LLVM ERROR: {reason}");
        };
        caller.send(Err(Error::Failed(reason))).ok();
        loop {
            thread::park();
        }
    }
    // SAFETY: the handler has the declared type and does not unwind.
    unsafe { (api.LLVMInstallFatalErrorHandler)(on_fatal_error) };
}

/// An object of LLVM's, with the function that disposes of it.
struct Owned(Ref, unsafe extern "C" fn(Ref));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: every `Owned` is made from a new object and its own disposer, and is declared
        // after the objects that it depends on.
        unsafe { (self.1)(self.0) };
    }
}

/// Collects the errors that LLVM would otherwise print before it exits.
struct Diagnostics<'a> {
    api: &'a Api,
    errors: RefCell<Vec<String>>,
}

extern "C" fn on_diagnostic(info: Ref, diagnostics: *mut c_void) {
    // SAFETY: `compile` registers `Diagnostics` that outlive the context, and `info` is live.
    unsafe {
        let Diagnostics { api, errors } = &*diagnostics.cast::<Diagnostics<'_>>();
        if (api.LLVMGetDiagInfoSeverity)(info) == api::SEVERITY_ERROR {
            errors.borrow_mut().push(api.take((api.LLVMGetDiagInfoDescription)(info)));
        }
    }
}

fn compile(api: &Api, job: Job, output: Output) -> Answer {
    let diagnostics = Diagnostics { api, errors: RefCell::default() };
    // SAFETY: the context is new, and is dropped before the diagnostics.
    let context = unsafe {
        let context = Owned((api.LLVMContextCreate)(), api.LLVMContextDispose);
        (api.LLVMContextSetDiagnosticHandler)(context.0, on_diagnostic, (&raw const diagnostics).cast_mut().cast());
        context
    };
    let machine = target_machine(api, &job.machine)?;
    let unit = Unit { api, module: parse(api, &context, job.text)?, machine: &machine };
    unit.verify()?;
    unit.set_target(job.machine.architecture.triple());
    if let Some((old, new)) = &job.rename {
        unit.rename(old, new)?;
    }
    if !job.passes.is_empty() {
        unit.run_passes(job.passes)?;
    }
    let bytes = unit.emit(output)?;
    let errors = diagnostics.errors.take();
    if errors.is_empty() { Ok(bytes) } else { Err(Error::Failed(errors.join("; "))) }
}

fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|_| Error::Failed(format!("{text:?} holds a NUL")))
}

fn target_machine(api: &Api, machine: &Machine) -> Result<Owned, Error> {
    api.start(machine.architecture).map_err(|why| Error::Failed(why.to_string()))?;
    let triple = machine.architecture.triple();
    let (cpu, features) = (c_string(&machine.cpu)?, c_string(&machine.features)?);
    let (mut target, mut message) = (null_mut(), null_mut());
    // SAFETY: the strings end in NUL, and `target` is used only once it has been set.
    unsafe {
        if (api.LLVMGetTargetFromTriple)(triple.as_ptr(), &mut target, &mut message) != 0 {
            return Err(Error::Failed(api.take(message)));
        }
        let machine = (api.LLVMCreateTargetMachine)(
            target,
            triple.as_ptr(),
            cpu.as_ptr(),
            features.as_ptr(),
            api::CODE_GEN_LEVEL_DEFAULT,
            api::RELOC_PIC,
            api::CODE_MODEL_SMALL,
        );
        Ok(Owned(machine, api.LLVMDisposeTargetMachine))
    }
}

fn parse(api: &Api, context: &Owned, text: String) -> Result<Owned, Error> {
    let (mut module, mut message) = (null_mut(), null_mut());
    // SAFETY: the buffer is a copy of the text, and has one owner whichever parser is called.
    unsafe {
        let buffer =
            (api.LLVMCreateMemoryBufferWithMemoryRangeCopy)(text.as_ptr().cast(), text.len(), c"text".as_ptr());
        let buffer = Owned(buffer, api.LLVMDisposeMemoryBuffer);
        drop(text);
        let failed = (api.parse)(context.0, buffer.0, &mut module, &mut message) != 0;
        if api.parse_takes_buffer {
            mem::forget(buffer);
        }
        if failed { Err(Error::Invalid(api.take(message))) } else { Ok(Owned(module, api.LLVMDisposeModule)) }
    }
}

/// A live module and the live target machine that it is meant for.
struct Unit<'a> {
    api: &'a Api,
    module: Owned,
    machine: &'a Owned,
}

impl Unit<'_> {
    fn verify(&self) -> Result<(), Error> {
        let mut message = null_mut();
        // SAFETY: the module is live, and the message is ours whether or not it is broken.
        let (broken, message) = unsafe {
            let broken = (self.api.LLVMVerifyModule)(self.module.0, api::RETURN_STATUS_ACTION, &mut message) != 0;
            (broken, self.api.take(message))
        };
        if broken { Err(Error::Invalid(message)) } else { Ok(()) }
    }

    fn set_target(&self, triple: &CStr) {
        // SAFETY: the module and the machine are live, and the module copies what it is given.
        unsafe {
            let layout = Owned((self.api.LLVMCreateTargetDataLayout)(self.machine.0), self.api.LLVMDisposeTargetData);
            (self.api.LLVMSetModuleDataLayout)(self.module.0, layout.0);
            (self.api.LLVMSetTarget)(self.module.0, triple.as_ptr());
        }
    }

    fn rename(&self, old: &str, new: &str) -> Result<(), Error> {
        // SAFETY: the module is live, and the name ends in NUL.
        let function = unsafe { (self.api.LLVMGetNamedFunction)(self.module.0, c_string(old)?.as_ptr()) };
        if function.is_null() {
            return Err(Error::Invalid(format!("there is no function {old}")));
        }
        // SAFETY: the function is live, and the name has the given length.
        unsafe { (self.api.LLVMSetValueName2)(function, c_string(new)?.as_ptr(), new.len()) };
        Ok(())
    }

    fn run_passes(&self, passes: &str) -> Result<(), Error> {
        let (api, passes) = (self.api, c_string(passes)?);
        // SAFETY: the module is live and verified. Asking an error for its message consumes it.
        unsafe {
            let options = Owned((api.LLVMCreatePassBuilderOptions)(), api.LLVMDisposePassBuilderOptions);
            let error = (api.LLVMRunPasses)(self.module.0, passes.as_ptr(), self.machine.0, options.0);
            if error.is_null() {
                return Ok(());
            }
            let message = (api.LLVMGetErrorMessage)(error);
            let text = api::copy_text(message);
            (api.LLVMDisposeErrorMessage)(message);
            Err(Error::Failed(text))
        }
    }

    fn emit(&self, output: Output) -> Answer {
        let (api, module) = (self.api, self.module.0);
        let file_type = match output {
            Output::Assembly => api::ASSEMBLY_FILE,
            Output::Object => api::OBJECT_FILE,
            // SAFETY: the module is live, and the text is ours.
            Output::Optimised => return Ok(unsafe { api.take((api.LLVMPrintModuleToString)(module)) }.into_bytes()),
        };
        let (mut buffer, mut message) = (null_mut(), null_mut());
        // SAFETY: the module is live and verified. The buffer is read only if it was set.
        unsafe {
            if (api.LLVMTargetMachineEmitToMemoryBuffer)(self.machine.0, module, file_type, &mut message, &mut buffer)
                != 0
            {
                return Err(Error::Failed(api.take(message)));
            }
            let buffer = Owned(buffer, api.LLVMDisposeMemoryBuffer);
            Ok(slice::from_raw_parts((api.LLVMGetBufferStart)(buffer.0).cast(), (api.LLVMGetBufferSize)(buffer.0))
                .to_vec())
        }
    }
}
