//! What the environment asks for. docs/level-zero.md lists the variables.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

pub struct Settings {
    /// Whether the chip is like an Arc A770, and not a Data Center GPU Max.
    pub is_arc: bool,
    pub devices: usize,
    pub defect: Option<Defect>,
    /// How long a command that nothing demands is held back.
    pub patience: Duration,
    /// The folder of built modules.
    pub cache: Option<PathBuf>,
    /// The file that findings are added to.
    pub findings: Option<PathBuf>,
}

/// Something wrong with the machine.
#[derive(Clone, Copy, PartialEq)]
pub enum Defect {
    /// No sub-group has 32 lanes.
    Narrow,
    /// The driver is Debian 12's.
    OldDriver,
    /// Every build fails.
    Compiler,
    /// The first kernel loses the device.
    Lost,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    is_arc: choice("CUTOVER_ZE_CHIP", [("pvc", false), ("acm-g10", true)]).unwrap_or(false),
    devices: number("CUTOVER_ZE_DEVICES").unwrap_or(1) as usize,
    defect: choice(
        "CUTOVER_ZE_DEFECT",
        [
            ("narrow", Defect::Narrow),
            ("old-driver", Defect::OldDriver),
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
