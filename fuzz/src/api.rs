//! Two guests make any calls with their own, each other's and stale numbers. Each call succeeds just if a model says
//! so, memory holds what the model does, the backend's rules are kept, and nothing is left behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arbitrary::{Result, Unstructured};
use cutover_embed::{Driver, Error, ErrorKind, Function, Module, Progress, Shape};
use cutover_embedding_tests::{Held, KERNELS, Recorder, Spy};

use crate::{contained, small_limits};

const NAMES: [&str; 5] = ["increment", "greet", "spin", "recurse", "absent"];

/// The most device memory that the printf buffer and modules take.
const OTHER_BYTES: u64 = 9 << 10;

/// Takes the calls and their arguments.
pub fn check(bytes: &[u8]) {
    contained(|| {
        let spies = [Spy::new(), Spy::new()];
        let mut guests = spies.each_ref().map(Guest::new);
        let mut script = Script { input: Unstructured::new(bytes), numbers: vec![0] };
        while !script.input.is_empty() {
            let Ok(kind) = script.input.arbitrary::<u8>() else { break };
            _ = guests[usize::from(kind / 128)].call(kind % 16, &mut script);
        }
        guests.into_iter().for_each(Guest::check_memory);
        assert!(spies.iter().all(|spy| spy.held() == Held::default()));
    });
}

struct Script<'a> {
    input: Unstructured<'a>,
    /// Every handle and address that either guest has had.
    numbers: Vec<u64>,
}

impl Script<'_> {
    fn size(&mut self) -> Result<u64> {
        Ok(match self.input.arbitrary::<u8>()? {
            255 => self.input.arbitrary()?,
            254 => self.input.arbitrary::<u16>()?.into(),
            small => small.into(),
        })
    }

    fn number(&mut self) -> Result<u64> {
        Ok(self.numbers[self.numbers.len() - 1 - usize::from(self.input.arbitrary::<u8>()?) % self.numbers.len()])
    }

    fn address(&mut self) -> Result<u64> {
        // Much further on it could reach the printf buffer or a module's variables, which the model leaves out.
        Ok(self.number()?.wrapping_add_signed(self.input.arbitrary::<i8>()?.into()))
    }
}

struct Guest {
    driver: Driver,
    model: Model,
}

#[derive(Default)]
struct Model {
    memory: BTreeMap<u64, Vec<u8>>,
    modules: BTreeSet<Module>,
    functions: BTreeMap<Function, (Module, &'static str)>,
    /// Each may keep a handle.
    failed_functions: usize,
    unfinished: usize,
    /// Whether some unfinished launch must end with an error.
    is_doomed: bool,
    has_faulted: bool,
}

impl Model {
    fn range(&mut self, address: u64, bytes: u64) -> Option<&mut [u8]> {
        if bytes == 0 {
            return Some(&mut []);
        }
        let (start, allocation) = self.memory.range_mut(..=address).next_back()?;
        allocation.get_mut((address - start) as usize..)?.get_mut(..bytes as usize)
    }

    fn is_idle(&self) -> bool {
        self.unfinished == 0 && !self.has_faulted
    }

    fn idle_range(&mut self, address: u64, bytes: u64) -> Option<&mut [u8]> {
        if self.is_idle() { self.range(address, bytes) } else { None }
    }

    /// Checks a call that takes a handle and about so much memory. Beside being wrong, it may be past a limit.
    fn granted<T>(&self, outcome: std::result::Result<T, Error>, is_valid: bool, bytes: u64) -> Option<T> {
        let limits = small_limits();
        let handles = self.memory.len() + self.modules.len() + self.functions.len() + self.failed_functions;
        let used: u64 = self.memory.values().map(|allocation| allocation.len() as u64).sum();
        let is_at_limit = |error: &Error| match error.kind() {
            ErrorKind::OverLimit if error.to_string().contains("handles") => {
                handles + self.unfinished >= limits.handles as usize
            }
            ErrorKind::OverLimit => !self.modules.is_empty(),
            // A running block can take all the working memory.
            ErrorKind::OutOfMemory => {
                bytes.saturating_add(used + OTHER_BYTES) > limits.memory_bytes || self.unfinished > 0
            }
            _ => false,
        };
        assert!(outcome.is_ok() == is_valid || outcome.as_ref().is_err_and(is_at_limit), "{:?}", outcome.err());
        outcome.ok()
    }

    fn finish(&mut self, has_failed: bool) {
        assert_eq!(has_failed, self.is_doomed || self.has_faulted);
        (self.unfinished, self.is_doomed, self.has_faulted) = (0, false, has_failed);
    }
}

impl Guest {
    fn new(spy: &Arc<Spy>) -> Self {
        let driver = Driver::new(spy.clone(), Arc::new(Recorder::default()), small_limits()).unwrap();
        Self { driver, model: Model::default() }
    }

    fn call(&mut self, kind: u8, script: &mut Script<'_>) -> Result<()> {
        let Self { driver, model } = self;
        match kind {
            0 => {
                let bytes = script.size()?;
                if let Some(address) = model.granted(driver.allocate(bytes), bytes > 0 && !model.has_faulted, bytes) {
                    assert!(model.memory.insert(address, vec![0; bytes as usize]).is_none());
                    script.numbers.push(address);
                }
            }
            1 => {
                let address = script.number()?;
                assert_eq!(driver.free(address).is_ok(), model.is_idle() && model.memory.remove(&address).is_some());
            }
            2..=5 => return self.move_bytes(kind, script),
            6 => {
                if let Some(module) = model.granted(driver.load(KERNELS.as_bytes()), model.is_idle(), 0) {
                    assert!(model.modules.insert(module));
                    script.numbers.push(module.0);
                }
            }
            7 => {
                let module = Module(script.number()?);
                assert_eq!(driver.unload(module).is_ok(), model.is_idle() && model.modules.remove(&module));
                model.functions.retain(|_, (owner, _)| model.modules.contains(owner));
            }
            8 => {
                let (module, name) = (Module(script.number()?), *script.input.choose(&NAMES)?);
                let is_valid = !model.has_faulted && model.modules.contains(&module) && name != "absent";
                if let Some(function) = model.granted(driver.function(module, name), is_valid, 0) {
                    model.functions.insert(function, (module, name));
                    script.numbers.push(function.0);
                } else {
                    model.failed_functions += usize::from(is_valid);
                }
            }
            9 | 10 => return self.launch(script),
            11 => match driver.poll(script.size()?) {
                Ok(Progress::Running) => assert!(model.unfinished > 0),
                outcome => model.finish(outcome.is_err()),
            },
            12 => model.finish(driver.wait().is_err()),
            13 => {
                driver.cancel().unwrap();
                // The launches may have ended in the last poll, with nothing left to cancel.
                let outcome = driver.wait();
                model.is_doomed |=
                    model.unfinished > 0 && outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled);
                model.finish(outcome.is_err());
            }
            14 => {
                driver.reset().unwrap();
                *model = Model::default();
            }
            _ => driver.describe(&mut String::new()).unwrap(),
        }
        Ok(())
    }

    fn move_bytes(&mut self, kind: u8, script: &mut Script<'_>) -> Result<()> {
        let Self { driver, model } = self;
        let (address, bytes, value) = (script.address()?, script.size()?, script.input.arbitrary::<u8>()?);
        let mut buffer: Vec<u8> = (0..bytes as u16).map(|index| value.wrapping_add(index as u8)).collect();
        let (outcome, expected) = match kind {
            2 => {
                let range = model.idle_range(address, buffer.len() as u64);
                (driver.write(address, &buffer), range.map(|range| range.copy_from_slice(&buffer)))
            }
            3 => {
                let outcome = driver.read(address, &mut buffer);
                (outcome, model.idle_range(address, buffer.len() as u64).map(|range| assert_eq!(range, buffer)))
            }
            4 => (driver.fill(address, value, bytes), model.idle_range(address, bytes).map(|range| range.fill(value))),
            _ => {
                let from = script.address()?;
                let source = model.idle_range(from, bytes).map(|range| range.to_vec());
                let copied =
                    source.zip(model.range(address, bytes)).map(|(source, range)| range.copy_from_slice(&source));
                (driver.copy(address, from, bytes), copied)
            }
        };
        assert_eq!(outcome.is_ok(), expected.is_some(), "{outcome:?}");
        Ok(())
    }

    fn launch(&mut self, script: &mut Script<'_>) -> Result<()> {
        let Self { driver, model } = self;
        let (function, threads, address) = (Function(script.number()?), script.size()? as u32, script.address()?);
        let name = model.functions.get(&function).map(|&(_, name)| name);
        let (bytes, endless) = (address.to_le_bytes(), u32::MAX.to_le_bytes());
        let arguments: &[&[u8]] = match name {
            Some("increment") => &[&bytes],
            Some("recurse") => &[&endless],
            _ => &[],
        };
        // More than one warp of it may or may not finish within the steps.
        let threads = if name == Some("greet") && threads <= 1024 { threads.min(2) } else { threads };
        let is_valid = name.is_some() && !model.has_faulted && (1..=1024).contains(&threads);
        if model.granted(driver.launch(function, Shape::linear(1, threads), arguments), is_valid, 0).is_some() {
            model.unfinished += 1;
            model.is_doomed |= match (name, model.range(address, threads.into())) {
                (Some("increment"), Some(range)) => {
                    range.iter_mut().for_each(|byte| *byte = byte.wrapping_add(1));
                    false
                }
                _ => name != Some("greet"),
            };
        }
        Ok(())
    }

    fn check_memory(mut self) {
        for (&address, expected) in self.model.memory.iter().filter(|_| self.model.is_idle()) {
            let mut bytes = vec![0; expected.len()];
            self.driver.read(address, &mut bytes).unwrap();
            assert_eq!(&bytes, expected);
        }
    }
}
