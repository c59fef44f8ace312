//! From a kernel to callable code, once for each block shape that it is launched with.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs};

use cutover_cache::{Cache, Entry};
use cutover_core::backend::BackendError;
use cutover_core::host::Host;
use cutover_core::ir::Kernel;
use cutover_llvm::{Code, Job, Llvm, Machine, Output};

use crate::abi::{ENTRY, Layout};
use crate::codegen::{self, Form, Generated, Target};
use crate::lines::Origin;
use crate::run::{self, Compiled};
use crate::{Cpu, Error, lock, stored};

/// Mangled names can be longer than a file's name may be.
const DUMP_NAME_CHARS: usize = 200;

/// The compiler for this processor.
#[derive(Clone)]
pub(crate) struct Jit {
    llvm: &'static Llvm,
    machine: Machine,
    pub(crate) target: Target,
    /// The debugging setting `CUTOVER_DUMP`: a folder for each stage of each kernel.
    dump_folder: Option<PathBuf>,
    cache: Cache,
}

impl Cpu {
    /// Keeps compiled kernels on disk. Embedders go without, since their guests would share the files.
    #[doc(hidden)]
    pub fn with_cache(mut self, cache: &Cache) -> Self {
        self.jit.cache = cache.for_compiler((self.jit.llvm.version(), &self.jit.machine), &["libLLVM"]);
        self
    }
}

impl Jit {
    pub(crate) fn new() -> Result<Self, Error> {
        if !run::IS_SUPPORTED {
            return Err(Error::Architecture);
        }
        let llvm = Llvm::get()?;
        let machine = llvm.host()?;
        let dump_folder = env::var_os("CUTOVER_DUMP").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Ok(Self { llvm, target: Target::new(&machine), machine, dump_folder, cache: Cache::default() })
    }

    fn job(&self, text: String, passes: &'static str) -> Job {
        Job { text, passes, machine: self.machine.clone(), rename: None }
    }

    pub(crate) fn emit(
        &self,
        modules: Vec<String>,
        passes: &'static str,
        output: Output,
    ) -> Result<Vec<Vec<u8>>, cutover_llvm::Error> {
        self.llvm.compile_all(modules.into_iter().map(|text| self.job(text, passes)).collect(), output)
    }

    pub(crate) fn object(&self, kernel: &Kernel, block: [u32; 3]) -> Result<Vec<u8>, Error> {
        let Generated { modules, passes, .. } = codegen::generate(kernel, block, &self.target, Form::Whole);
        let job = Job { rename: Some((ENTRY, kernel.name().to_owned())), ..self.job(modules.concat(), passes) };
        Ok(self.llvm.compile(job, Output::Object)?)
    }

    fn compile(&self, kernel: &Arc<Kernel>, block: [u32; 3], host: &dyn Host) -> Result<Compiled, BackendError> {
        let generate = |form| codegen::generate(kernel, block, &self.target, form);
        if let Some(folder) = &self.dump_folder
            && let Err(error) = self.dump(folder, kernel, block, &generate(Form::Whole))
        {
            host.log(format_args!("CUTOVER_DUMP={}: {error}", folder.display()));
        }
        let origin = Origin { jit: self.clone(), kernel: kernel.clone(), block };
        let entry = self.cache.entry(&origin);
        let (code, layout) = stored::read(&entry).map_or_else(|| self.build(generate(Form::InParts), &entry), Ok)?;
        Ok(Compiled::new(kernel.name().to_owned(), code, layout, kernel.shared_bytes()).with_origin(origin))
    }

    fn build(&self, generated: Generated, entry: &Entry<'_>) -> Result<(Code, Layout), BackendError> {
        let Generated { modules, passes, layout } = generated;
        let load = |objects: Vec<_>| Code::load(&objects, ENTRY).inspect(|_| stored::write(entry, &objects, &layout));
        let code = self.emit(modules, passes, Output::Object).and_then(load).map_err(|error| match error {
            cutover_llvm::Error::Exiting => BackendError::Exiting,
            _ => BackendError::Compile(error.to_string()),
        })?;
        Ok((code, layout))
    }

    #[cfg(test)]
    pub(crate) fn load(&self, name: &str, shared_bytes: u32, generated: Generated) -> Result<Compiled, BackendError> {
        let (code, layout) = self.build(generated, &Cache::default().entry(()))?;
        Ok(Compiled::new(name.to_owned(), code, layout, shared_bytes))
    }

    fn dump(
        &self,
        folder: &Path,
        kernel: &Kernel,
        [x, y, z]: [u32; 3],
        generated: &Generated,
    ) -> Result<(), Box<dyn StdError>> {
        let name: String = kernel.name().chars().filter(|&letter| letter != '/').take(DUMP_NAME_CHARS).collect();
        let write = |extension, bytes: &[u8]| fs::write(folder.join(format!("{name}.{x}x{y}x{z}.{extension}")), bytes);
        fs::create_dir_all(folder)?;
        write("ir", kernel.to_string().as_bytes())?;
        write("ll", generated.modules.concat().as_bytes())?;
        for (extension, output) in [("opt.ll", Output::Optimised), ("s", Output::Assembly)] {
            write(extension, &self.emit(generated.modules.clone(), generated.passes, output)?.concat())?;
        }
        Ok(())
    }
}

type Attempt = OnceLock<Result<Arc<Compiled>, BackendError>>;

/// A kernel, and its code for the block shapes seen so far.
pub(crate) struct Program {
    kernel: Arc<Kernel>,
    shapes: Mutex<BTreeMap<[u32; 3], Arc<Attempt>>>,
}

impl Program {
    pub(crate) fn new(kernel: Kernel) -> Self {
        Self { kernel: Arc::new(kernel), shapes: Mutex::default() }
    }

    /// Compiles at most once for each shape, and holds up only those who need that very code.
    pub(crate) fn compiled_for(
        &self,
        block: [u32; 3],
        jit: &Jit,
        host: &dyn Host,
    ) -> Result<Arc<Compiled>, BackendError> {
        let attempt = lock(&self.shapes).entry(block).or_default().clone();
        attempt.get_or_init(|| jit.compile(&self.kernel, block, host).map(Arc::new)).clone()
    }

    /// The time of its finished launches, with any shape.
    pub(crate) fn run_ns(&self) -> u64 {
        lock(&self.shapes).values().filter_map(|attempt| Some(attempt.get()?.as_ref().ok()?.run_ns())).sum()
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use cutover_core::ir;
    use cutover_test_host::YieldingHost;

    use super::*;

    fn kernel() -> Kernel {
        let text = r#"
            module params 8
            function "mark" {
            entry:
              out: b64 = load.param [0]
              store.global [out], 12345:b32
              exit
            }"#;
        ir::prepare(ir::text::parse(text).unwrap(), &ir::Options::default()).unwrap()
    }

    #[test]
    fn each_shape_is_compiled_once() {
        let (jit, program) = (Jit::new().unwrap(), Program::new(kernel()));
        let [first, other, again] =
            [[32, 1, 1], [8, 4, 1], [32, 1, 1]].map(|block| program.compiled_for(block, &jit, &YieldingHost).unwrap());
        assert!(Arc::ptr_eq(&first, &again) && !Arc::ptr_eq(&first, &other));
    }

    #[test]
    fn a_strong_load_is_not_moved_past_a_later_one() {
        let text = r#"
            module params 8
            function "ordered" {
            entry:
              out: b64 = load.param [0]
              first: b32 = load.global.relaxed [out+1000]
              second: b32 = load.global.relaxed [out+2000]
              wanted: b1 = ne second, 0
              branch wanted, write, end
            write:
              store.global [out], first
              exit
            end:
              exit
            }"#;
        let kernel = ir::prepare(ir::text::parse(text).unwrap(), &ir::Options::default()).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let jit = Jit { dump_folder: Some(folder.path().into()), ..Jit::new().unwrap() };
        jit.compile(&Arc::new(kernel), [1; 3], &YieldingHost).unwrap();
        let assembly = fs::read_to_string(folder.path().join("ordered.1x1x1.s")).unwrap();
        assert!(assembly.find("1000(").unwrap() < assembly.find("2000(").unwrap(), "{assembly}");
    }

    #[test]
    fn every_stage_is_dumped() {
        let folder = tempfile::tempdir().unwrap();
        let jit = Jit { dump_folder: Some(folder.path().join("new")), ..Jit::new().unwrap() };
        jit.compile(&Arc::new(kernel()), [8, 4, 1], &YieldingHost).unwrap();
        for (extension, part) in
            [("ir", "store.global"), ("ll", "12345"), ("opt.ll", "12345"), ("s", "cutover_kernel:")]
        {
            let text = fs::read_to_string(folder.path().join(format!("new/mark.8x4x1.{extension}"))).unwrap();
            assert!(text.contains(part), "{text}");
        }
    }

    #[test]
    fn an_object_has_the_kernels_name_in_place_of_ours() {
        let object = [crate::compile_object(&kernel(), [32, 1, 1]).unwrap()];
        assert!(Code::load(&object, "mark").is_ok() && Code::load(&object, ENTRY).is_err());
    }
}
