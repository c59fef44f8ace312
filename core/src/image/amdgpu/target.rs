//! Target ids, such as `gfx90a:sramecc+:xnack-`: a chip, and the modes that code needs it to be in.

use core::fmt;

/// The low byte of `e_flags` for the chips that ROCm has supported. Others go by the metadata alone.
pub(in crate::image) const MACHINES: [(&str, u8); 26] = [
    ("gfx803", 0x2a),
    ("gfx900", 0x2c),
    ("gfx906", 0x2f),
    ("gfx908", 0x30),
    ("gfx90a", 0x3f),
    ("gfx942", 0x4c),
    ("gfx950", 0x4f),
    ("gfx1010", 0x33),
    ("gfx1012", 0x35),
    ("gfx1030", 0x36),
    ("gfx1031", 0x37),
    ("gfx1032", 0x38),
    ("gfx1033", 0x39),
    ("gfx1034", 0x3e),
    ("gfx1035", 0x3d),
    ("gfx1036", 0x45),
    ("gfx1100", 0x41),
    ("gfx1101", 0x46),
    ("gfx1102", 0x47),
    ("gfx1103", 0x44),
    ("gfx1150", 0x43),
    ("gfx1151", 0x4a),
    ("gfx1152", 0x55),
    ("gfx1153", 0x58),
    ("gfx1200", 0x48),
    ("gfx1201", 0x4e),
];

const XNACK_SHIFT: u32 = 8;
const SRAMECC_SHIFT: u32 = 10;
const MAX_CHIP_BYTES: usize = 32;

/// What code runs on, or what a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target<'a> {
    /// Such as `gfx1100`. It holds only letters, digits and hyphens.
    pub chip: &'a str,
    /// Error correction in on-chip memory.
    pub sramecc: Feature,
    /// Retrying of accesses that fault.
    pub xnack: Feature,
}

/// The state of one of a chip's modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// Either will do, or the chip has no such mode.
    Any,
    Off,
    On,
}

impl Feature {
    fn in_flags(flags: u32, shift: u32) -> Self {
        match flags >> shift & 3 {
            2 => Self::Off,
            3 => Self::On,
            _ => Self::Any,
        }
    }
}

impl<'a> Target<'a> {
    /// Reads a target id.
    pub fn parse(id: &'a str) -> Option<Self> {
        let mut parts = id.split(':');
        let chip = parts.next().filter(|chip| chip.starts_with("gfx") && chip.len() <= MAX_CHIP_BYTES)?;
        let chip = chip.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-').then_some(chip)?;
        let mut target = Self { chip, sramecc: Feature::Any, xnack: Feature::Any };
        for part in parts {
            match part {
                "sramecc-" => target.sramecc = Feature::Off,
                "sramecc+" => target.sramecc = Feature::On,
                "xnack-" => target.xnack = Feature::Off,
                "xnack+" => target.xnack = Feature::On,
                _ => return None,
            }
        }
        Some(target)
    }

    /// Whether code for this target runs on a device.
    pub fn runs_on(&self, device: &Target<'_>) -> bool {
        let suits = |code, device| code == Feature::Any || code == device;
        self.chip == device.chip && suits(self.sramecc, device.sramecc) && suits(self.xnack, device.xnack)
    }

    /// Whether an object's `e_flags` say the same.
    pub(super) fn agrees_with(&self, flags: u32) -> bool {
        let [machine, ..] = flags.to_le_bytes();
        MACHINES.iter().all(|&(chip, number)| (chip == self.chip) == (number == machine))
            && self.sramecc == Feature::in_flags(flags, SRAMECC_SHIFT)
            && self.xnack == Feature::in_flags(flags, XNACK_SHIFT)
    }
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.chip)?;
        [("sramecc", self.sramecc), ("xnack", self.xnack)].into_iter().try_for_each(|(name, state)| match state {
            Feature::Any => Ok(()),
            Feature::Off => write!(f, ":{name}-"),
            Feature::On => write!(f, ":{name}+"),
        })
    }
}
