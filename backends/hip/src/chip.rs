//! The AMD GPUs that we write code for, and how they differ.

use std::fmt;
use std::str::FromStr;

use cutover_core::ir::Native;
use cutover_core::ir::simt::Hardware;

/// The oldest chip with waves of 32 lanes and the dot products that we use.
const OLDEST_RDNA: u32 = 0x1030;
const RDNA_3: u32 = 0x1100;
const RDNA_4: u32 = 0x1200;
const GFX90A: u32 = 0x90a;
const GFX942: u32 = 0x942;

/// A chip that the code generator can serve. Whether the installed comgr knows it is another matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Chip {
    /// The digits after `gfx`, read as hexadecimal.
    number: u32,
}

/// A name that is not that of a [`Chip`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the chip `{0}` is not supported: Cutover compiles for gfx90a, gfx942, and gfx1030 and later")]
pub struct UnknownChip(String);

impl FromStr for Chip {
    type Err = UnknownChip;

    /// Reads a name such as `gfx1100`, or a target id such as `gfx90a:sramecc+:xnack-`. Our code runs with
    /// those two features on or off.
    fn from_str(name: &str) -> Result<Self, UnknownChip> {
        let mut parts = name.split(':');
        let processor = parts.next().unwrap_or_default();
        let is_feature = |part: &str| matches!(part.strip_suffix(['+', '-']), Some("sramecc" | "xnack"));
        let number = processor.strip_prefix("gfx").and_then(|digits| u32::from_str_radix(digits, 16).ok());
        number
            .filter(|number| matches!(*number, GFX90A | GFX942 | OLDEST_RDNA..=0x9999))
            .map(|number| Self { number })
            .filter(|chip| chip.to_string() == processor && parts.all(is_feature))
            .ok_or_else(|| UnknownChip(name.to_owned()))
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gfx{:x}", self.number)
    }
}

impl Chip {
    /// The lanes of a wave in our code: one warp's, or two warps'.
    pub fn wave_lanes(&self) -> u32 {
        if self.number < OLDEST_RDNA { 64 } else { 32 }
    }

    /// What to rewrite kernels for. A barrier counts only the waves that have not ended.
    pub fn hardware(&self) -> Hardware {
        Hardware { exits_leave_barriers: true }
    }

    /// The richer operations that it has.
    pub fn native(&self) -> &'static [Native] {
        Native::ALL
    }

    /// Whether its `dot4` takes each operand's sign as a flag, in place of an instruction for signed bytes.
    pub(crate) fn has_mixed_sign_dot_product(&self) -> bool {
        self.number >= RDNA_3
    }

    /// Whether every atomic of device scope works on the host's memory and on a peer's.
    pub(crate) fn has_device_atomics_on_remote_memory(&self) -> bool {
        self.number == GFX942 || self.number >= RDNA_4
    }

    /// Whether a message gets its real-time counter, in place of an instruction.
    pub(crate) fn reads_time_by_message(&self) -> bool {
        self.number >= RDNA_3
    }

    /// The period of its real-time counter.
    pub(crate) fn nanoseconds_per_tick(&self) -> u64 {
        if self.number == GFX90A { 40 } else { 10 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_target_ids_are_read() {
        for (name, shown, lanes) in [
            ("gfx90a:sramecc+:xnack-", "gfx90a", 64),
            ("gfx942", "gfx942", 64),
            ("gfx1030", "gfx1030", 32),
            ("gfx1151", "gfx1151", 32),
            ("gfx1201", "gfx1201", 32),
        ] {
            let chip: Chip = name.parse().unwrap();
            assert_eq!((chip.to_string().as_str(), chip.wave_lanes()), (shown, lanes));
        }
    }

    #[test]
    fn other_names_are_refused_with_those_that_would_do() {
        let names = ["", "gfx", "gfx906", "gfx1010", "gfx90A", "gfx+942", "gfx01100", "gfx11-generic", "gfx942:fast"];
        for name in names {
            let message = name.parse::<Chip>().unwrap_err().to_string();
            assert!(message.contains(&format!("`{name}`")) && message.contains("gfx1030 and later"), "{message}");
        }
    }
}
