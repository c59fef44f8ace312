//! What `tests/emulate` tells this library through the environment.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::LazyLock;

use cutover_amdgpu_emulator::Chip;

use crate::Errno;

const MOST_GPUS: usize = 8;

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::read);

pub struct Settings {
    pub chip: Chip,
    pub gpus: usize,
    /// Another chip's number, for the GPUs to claim. No kernel can run then.
    pub claimed_target: Option<u64>,
    /// A device file that is not there, and one that the user may not open.
    pub missing_file: Option<String>,
    pub denied_file: Option<String>,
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
            claimed_target: env::var("CUTOVER_EMULATED_TARGET").ok().map(|number| {
                number.parse().unwrap_or_else(|_| fatal!("CUTOVER_EMULATED_TARGET must be a number such as 90006"))
            }),
            missing_file: env::var("CUTOVER_EMULATED_MISSING").ok(),
            denied_file: env::var("CUTOVER_EMULATED_DENIED").ok(),
            comgr: required("CUTOVER_EMULATION_COMGR").into(),
            cache: required("CUTOVER_EMULATION_CACHE").into(),
        }
    }

    /// Whether a device file opens.
    pub fn allow(&self, file: &str) -> Result<(), Errno> {
        let refusals = [(&self.missing_file, libc::ENOENT), (&self.denied_file, libc::EACCES)];
        refusals.into_iter().find(|(refused, _)| refused.as_deref() == Some(file)).map_or(Ok(()), |(_, why)| Err(why))
    }

    /// The place in the cache of what depends on nothing but `inputs`.
    pub fn cached(&self, kind: &str, inputs: impl Hash) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        inputs.hash(&mut hasher);
        self.cache.join(format!("{kind}-{:016x}", hasher.finish()))
    }
}
