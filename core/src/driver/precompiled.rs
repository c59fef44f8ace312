//! Libraries that `cutover compile` wrote. They have an interface in place of PTX, and a backend loads their code.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashMap;

use super::device::Device;
use super::owned::Code;
use super::{Error, Result};
use crate::image::bundle::Bundle;
use crate::image::precompiled::Object;
use crate::image::{ImageError, Kind, Limits};
use crate::ir::simt::Layout;
use crate::memfile::MemFile;
use crate::ptx::{Entry, Frame, Interface, Program};
use crate::sync::Mutex;

/// How many of a bundle's targets a message lists.
const LISTED_TARGETS: usize = 8;

/// The code of each of a file's kernels on one device.
type Codes = Arc<[Arc<Code>]>;

/// One file, for one target.
pub(super) struct Precompiled {
    file: Vec<u8>,
    pub target: String,
    /// The devices that the code suits, by their index.
    devices: Vec<usize>,
    kernels: Vec<(Frame, Layout)>,
    loaded: Mutex<HashMap<usize, Codes>>,
}

impl Precompiled {
    /// Takes an image's code for the first of `devices` that it has any for. That device loads it now,
    /// since the caller reads the log now.
    pub fn load(image: &[u8], devices: &[Arc<Device>], limits: &Limits) -> Result<(Program, Self)> {
        let (image, bundle) = (MemFile::from(image), &mut None);
        let files = if Kind::of(image.as_bytes()) == Kind::Bundle {
            bundle.insert(Bundle::open(&image, limits)?).entries()?.into_iter().map(|entry| entry.file).collect()
        } else {
            Vec::from([image.clone()])
        };
        let (objects, refusal) = read_objects(&files, limits);

        let suits = |object: &Object<'_>, device: &Device| {
            device.properties.load_target.as_ref().is_some_and(|target| object.target.runs_on(target))
        };
        let chosen =
            devices.iter().find_map(|device| Some((device, objects.iter().find(|(_, object)| suits(object, device))?)));
        let Some((device, (file, object))) = chosen else {
            let targets: Vec<_> =
                objects.iter().take(LISTED_TARGETS).map(|(_, object)| object.target.to_string()).collect();
            return Err(match refusal {
                // The damaged one may be for this device.
                Some(error) if targets.is_empty() || !matches!(error, ImageError::Foreign(_)) => error.into(),
                _ if targets.is_empty() => ImageError::Foreign(Kind::Bundle).into(),
                _ => unsuitable(&targets.join(", "), devices.first().ok_or(Error::NoDevice)?),
            });
        };

        let Interface { program, kernels } = Interface::of(object)?;
        let precompiled = Self {
            file: file.as_bytes().into(),
            target: object.target.to_string(),
            devices: devices.iter().filter(|device| suits(object, device)).map(|device| device.index).collect(),
            kernels,
            loaded: Mutex::default(),
        };
        precompiled.code(&program, device)?;
        Ok((program, precompiled))
    }

    /// That of the kernel with some place in the program.
    pub fn frame(&self, kernel: usize) -> &Frame {
        &self.kernels[kernel].0
    }

    /// The code of all the kernels, which each device loads once.
    pub fn code(&self, program: &Program, device: &Arc<Device>) -> Result<Codes> {
        if !self.devices.contains(&device.index) {
            return Err(unsuitable(&self.target, device));
        }
        let mut loaded = self.loaded.lock(&*device.host);
        if let Some(codes) = loaded.get(&device.index) {
            return Ok(codes.clone());
        }
        let mut kernels = Vec::new();
        for (Entry { name, .. }, (frame, layout)) in program.kernels().iter().zip(&self.kernels) {
            frame
                .check(device.properties.limits)
                .map_err(|cause| Error::NoBinary(format!("the device cannot run kernel {name}: {cause}")))?;
            kernels.push((name.as_str(), *layout));
        }
        let codes: Codes = Code::load(device, &self.file, &kernels)?.into_iter().map(Arc::new).collect();
        loaded.insert(device.index, codes.clone());
        Ok(codes)
    }
}

/// The files that can be used, and the gravest reason why one cannot. A bundle's file for the host is passed over.
fn read_objects<'f>(
    files: &'f [MemFile<'f>],
    limits: &Limits,
) -> (Vec<(&'f MemFile<'f>, Object<'f>)>, Option<ImageError>) {
    let (mut objects, mut refusal) = (Vec::new(), None);
    for file in files.iter().filter(|file| Kind::of(file.as_bytes()).is_compiled()) {
        match (Object::parse(file, limits), &refusal) {
            (Ok(object), _) => objects.push((file, object)),
            (Err(error), None | Some(ImageError::Foreign(_))) => refusal = Some(error),
            (Err(_), Some(_)) => {}
        }
    }
    (objects, refusal)
}

fn unsuitable(targets: &str, device: &Device) -> Error {
    let remedy = match &device.properties.load_target {
        Some(target) => format!("needs `cutover compile --target {target}`"),
        None => "takes only PTX".into(),
    };
    Error::NoBinary(format!(
        "the image is compiled for {targets}, and the device \"{}\" {remedy}",
        device.properties.name
    ))
}
