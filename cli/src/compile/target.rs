//! The values of `--target`.

use std::str::FromStr;

use anyhow::{Error, Result, bail};

/// What to make. A build has those of its backends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Ir,
    #[cfg(feature = "cpu")]
    Native,
    #[cfg(feature = "hip")]
    Amdgpu(cutover_hip::Chip),
    #[cfg(feature = "level-zero")]
    Spirv,
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "ir" => Self::Ir,
            #[cfg(feature = "cpu")]
            "native" => Self::Native,
            #[cfg(not(feature = "cpu"))]
            "native" => bail!("this build lacks the feature `cpu`"),
            #[cfg(feature = "level-zero")]
            "spirv" => Self::Spirv,
            #[cfg(not(feature = "level-zero"))]
            "spirv" => bail!("this build lacks the feature `level-zero`"),
            #[cfg(feature = "hip")]
            _ if name.starts_with("gfx") => Self::Amdgpu(name.parse()?),
            #[cfg(not(feature = "hip"))]
            _ if name.starts_with("gfx") => bail!("this build lacks the feature `hip`"),
            _ => bail!("expected ir, native, spirv, or an AMD GPU's name such as gfx1100"),
        })
    }
}
