//! What tests run on.

use std::time::Duration;
use std::{env, fmt};

/// Tells a child what it runs on.
pub(crate) const CHILD_BACKEND: &str = "CUTOVER_TEST_CHILD_BACKEND";

/// What a test runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// The interpreter, with real addresses.
    Interp,
    /// The interpreter, with addresses that are not the host's, and so no pinned memory.
    InterpIsolated,
    /// Compiled code.
    Cpu,
    /// An AMD GPU, or its emulation.
    Hip,
    /// An Intel GPU, or its emulation.
    LevelZero,
    /// The system's own driver.
    Nvidia,
}

impl Backend {
    /// Cutover's backends.
    pub const OURS: [Self; 5] = [Self::Interp, Self::InterpIsolated, Self::Cpu, Self::Hip, Self::LevelZero];
    /// Those of them whose addresses are the host's.
    pub const OURS_HOSTED: [Self; 4] = [Self::Interp, Self::Cpu, Self::Hip, Self::LevelZero];
    /// Those that need a GPU, and run only when they are named.
    pub const GPUS: [Self; 2] = [Self::Hip, Self::LevelZero];

    /// Inside a test's body, the backend that it runs on.
    pub fn current() -> Option<Self> {
        env::var(CHILD_BACKEND).ok().map(|name| Self::named(&name))
    }

    /// Whether it is one of [`Self::GPUS`].
    pub fn is_gpu(self) -> bool {
        Self::GPUS.contains(&self)
    }

    /// Turns a hang into a failure. No test comes near it, even on an emulated GPU.
    pub(crate) fn patience(self) -> Duration {
        let setting = env::var("CUTOVER_TEST_TIMEOUT").ok();
        let seconds = setting.map(|text| text.parse().expect("CUTOVER_TEST_TIMEOUT is a number of seconds"));
        Duration::from_secs(seconds.unwrap_or(if self.is_gpu() { 900 } else { 300 }))
    }

    pub(crate) fn selected() -> Vec<Self> {
        match env::var("CUTOVER_TEST_BACKENDS") {
            Ok(names) => names.split(',').map(Self::named).collect(),
            Err(_) => Self::OURS.into_iter().filter(|backend| !backend.is_gpu()).collect(),
        }
    }

    fn named(name: &str) -> Self {
        let known = Self::OURS.into_iter().chain([Self::Nvidia]).find(|backend| backend.to_string() == name);
        known.unwrap_or_else(|| panic!("no backend is called {name:?}"))
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Interp => "interp",
            Self::InterpIsolated => "interp-isolated",
            Self::Cpu => "cpu",
            Self::Hip => "hip",
            Self::LevelZero => "level-zero",
            Self::Nvidia => "nvidia",
        })
    }
}
