//! The modules in a file of any kind.

use anyhow::{Result, bail, ensure};
use cutover_core::image::host::{self, DeviceCode, Member};
use cutover_core::image::{ImageError, Kind};

use super::offset_in;

/// How far into a text its `.version` is looked for. Only comments can come before it.
const PTX_START_BYTES: usize = 1 << 20;

/// The bytes of one module.
pub struct Container<'f> {
    /// The name of the archive's member that it is in.
    pub member: Option<&'f [u8]>,
    pub offset: usize,
    pub bytes: &'f [u8],
    pub relocatable: bool,
    /// Present if it stands for a part of the file in which no module could be found. It then has no bytes.
    pub damage: Option<ImageError>,
}

impl<'f> Container<'f> {
    fn damaged(member: Option<&'f [u8]>, offset: usize, error: ImageError) -> Self {
        Self { member, offset, bytes: &[], relocatable: false, damage: Some(error) }
    }
}

/// There is one at least.
pub fn containers(file: &[u8]) -> Result<Vec<Container<'_>>> {
    ensure!(!file.is_empty(), "it is empty");
    let mut found = Vec::new();
    if host::is_archive(file) {
        for member in host::members(file) {
            match member {
                Ok(Member { name, file: part }) => {
                    add(&mut found, Some(name), part, offset_in(file, part).unwrap_or(0))
                }
                Err(error) => found.push(Container::damaged(None, 0, error)),
            }
        }
    } else if host::is_elf(file) || is_image(file) {
        add(&mut found, None, file, 0);
    } else {
        let magic: Vec<_> = file.iter().take(4).map(|byte| format!("{byte:02x}")).collect();
        bail!(
            "its magic number at offset 0x0, {}, is that of no file with GPU code, and it is not PTX in UTF-8 either: \
             it has no `.version`",
            magic.join(" ")
        );
    }
    ensure!(!found.is_empty(), "it holds no GPU code in a section `.nv_fatbin`, `__nv_relfatbin` or `.hip_fatbin`");
    Ok(found)
}

/// Adds the modules of a file that lies at `start`. An archive may also have files that are none of our business.
fn add<'f>(found: &mut Vec<Container<'f>>, member: Option<&'f [u8]>, file: &'f [u8], start: usize) {
    let code = match host::is_elf(file) {
        true => DeviceCode::of(file),
        false => DeviceCode { whole: is_image(file).then_some(file).into_iter().collect(), ..DeviceCode::default() },
    };
    for (parts, relocatable) in [(code.whole, false), (code.relocatable, true)] {
        let container = |bytes| Container {
            member,
            offset: start + offset_in(file, bytes).unwrap_or(0),
            bytes,
            relocatable,
            damage: None,
        };
        found.extend(parts.into_iter().map(container));
    }
    found.extend(code.damage.into_iter().map(|error| Container::damaged(member, start, error.shifted(start))));
}

fn is_image(file: &[u8]) -> bool {
    match Kind::of(file) {
        Kind::Ptx => String::from_utf8_lossy(&file[..file.len().min(PTX_START_BYTES)]).contains(".version"),
        Kind::Wrapper => false,
        _ => true,
    }
}
