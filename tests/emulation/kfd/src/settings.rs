//! What `tests/emulate` tells this library through the environment.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::LazyLock;

use cutover_amdgpu_emulator::Chip;

const MOST_GPUS: usize = 8;

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::read);

pub struct Settings {
    pub chip: Chip,
    pub gpus: usize,
    /// The library whose disassembler the interpreter uses.
    pub comgr: PathBuf,
    /// The folder of the files that processes share.
    pub cache: PathBuf,
}

impl Settings {
    fn read() -> Self {
        let required = |name| env::var_os(name).unwrap_or_else(|| fatal!("{name} is not set: use tests/emulate"));
        let chip = required("CUTOVER_EMULATED_CHIP");
        let chip = chip.to_str().and_then(Chip::from_name).unwrap_or_else(|| fatal!("{chip:?} is not emulated"));
        let gpus = env::var("CUTOVER_EMULATED_GPUS").map_or(Some(1), |count| count.parse().ok());
        let gpus = gpus.filter(|count| (1..=MOST_GPUS).contains(count));
        Self {
            chip,
            gpus: gpus.unwrap_or_else(|| fatal!("CUTOVER_EMULATED_GPUS must be from 1 to {MOST_GPUS}")),
            comgr: required("CUTOVER_EMULATION_COMGR").into(),
            cache: required("CUTOVER_EMULATION_CACHE").into(),
        }
    }

    /// The place in the cache of what depends on nothing but `inputs`.
    pub fn cached(&self, kind: &str, inputs: impl Hash) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        inputs.hash(&mut hasher);
        self.cache.join(format!("{kind}-{:016x}", hasher.finish()))
    }
}
