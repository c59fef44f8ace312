//! What the environment asks for. docs/level-zero.md lists the variables.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

pub struct Settings {
    pub chip: Chip,
    pub devices: usize,
    pub defect: Option<Defect>,
    /// How long a command that nothing demands is held back.
    pub patience: Duration,
    /// The folder of built modules.
    pub cache: Option<PathBuf>,
    /// The file that findings are added to.
    pub findings: Option<PathBuf>,
}

/// The GPU whose properties it reports.
#[derive(Clone, Copy, PartialEq)]
pub enum Chip {
    /// Data Center GPU Max.
    Pvc,
    /// Arc A770.
    AcmG10,
    /// Arc B580.
    BmgG21,
}

/// Something wrong with the machine.
#[derive(Clone, Copy, PartialEq)]
pub enum Defect {
    /// No sub-group has 32 lanes.
    Narrow,
    /// The driver is Debian 12's.
    OldDriver,
    /// The driver was built from source, and has no build number.
    Unnumbered,
    /// No GPU reaches another's memory.
    NoPeers,
    /// A command on a list for kernels waits for those that other such lists are running.
    OneEngine,
    /// Kernels are built with 16 lanes, whatever they ask for.
    Simd16,
    /// Kernels have so many registers that half as many threads fit a work-group.
    LargeRegisters,
    /// Every build fails.
    Compiler,
    /// The first kernel loses the device.
    Lost,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    chip: choice("CUTOVER_ZE_CHIP", [("pvc", Chip::Pvc), ("acm-g10", Chip::AcmG10), ("bmg-g21", Chip::BmgG21)])
        .unwrap_or(Chip::Pvc),
    devices: number("CUTOVER_ZE_DEVICES").unwrap_or(1) as usize,
    defect: choice(
        "CUTOVER_ZE_DEFECT",
        [
            ("narrow", Defect::Narrow),
            ("old-driver", Defect::OldDriver),
            ("unnumbered", Defect::Unnumbered),
            ("no-peers", Defect::NoPeers),
            ("one-engine", Defect::OneEngine),
            ("simd16", Defect::Simd16),
            ("large-registers", Defect::LargeRegisters),
            ("compiler", Defect::Compiler),
            ("lost", Defect::Lost),
        ],
    ),
    patience: Duration::from_millis(number("CUTOVER_ZE_PATIENCE_MS").unwrap_or(200)),
    cache: env::var_os("CUTOVER_ZE_CACHE").map(PathBuf::from),
    findings: env::var_os("CUTOVER_ZE_FINDINGS").map(PathBuf::from),
});

pub fn has(defect: Defect) -> bool {
    SETTINGS.defect == Some(defect)
}

fn choice<T, const N: usize>(variable: &str, choices: [(&str, T); N]) -> Option<T> {
    let value = env::var(variable).ok()?;
    let chosen = choices.into_iter().find(|(name, _)| *name == value);
    Some(chosen.unwrap_or_else(|| panic!("{variable} cannot be {value:?}")).1)
}

fn number(variable: &str) -> Option<u64> {
    Some(env::var(variable).ok()?.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}
