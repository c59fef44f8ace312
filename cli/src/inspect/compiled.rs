//! Code for AMD's and Intel's GPUs, alone or in an offload bundle.

use cutover_core::image::amdgpu::CodeObject;
use cutover_core::image::bundle::Bundle;
use cutover_core::image::precompiled::Object;
use cutover_core::image::zebin::Zebin;
use cutover_core::image::{ImageError, Kind, spirv};
use cutover_core::memfile::MemFile;
use cutover_core::ptx::{Interface, InterfaceError, Parameter};

use super::report::{Image, Kernel, Module};
use super::trial::block_refusal;
use super::{Survey, locate, offset_in};

const FOREIGN: &str = "`cutover compile` did not write it";

impl Survey<'_> {
    pub(super) fn read_compiled(&self, bytes: &[u8], module: &mut Module) -> Result<(), ImageError> {
        let file = MemFile::from(bytes);
        if Kind::of(bytes) == Kind::Bundle {
            module.kind = "bundle";
            for entry in Bundle::open(&file, &self.config.image_limits)?.entries()? {
                let offset = offset_in(bytes, entry.file.as_bytes()).map(|offset| module.offset + offset);
                module.images.push(Image { name: Some(entry.id.into()), ..self.compiled_image(&entry.file, offset) });
            }
        } else {
            module.images.push(self.compiled_image(&file, Some(module.offset)));
            module.kind = module.images[0].kind;
        }
        if !module.images.iter().any(|image| image.used) {
            let mut own = module.images.iter().filter(|image| image.kind != "other");
            let reason = own.find_map(|image| image.error.as_ref().or(image.reason.as_ref()));
            module.refusal = Some(reason.map_or(FOREIGN, String::as_str).into());
        }
        Ok(())
    }

    fn compiled_image(&self, file: &MemFile<'_>, offset: Option<usize>) -> Image {
        let mut image = Image { kind: "other", offset, bytes: file.as_bytes().len(), ..Image::default() };
        match self.list_compiled(file, &mut image).and_then(|()| Object::parse(file, &self.config.image_limits)) {
            Ok(object) => match Interface::of(&object) {
                Ok(interface) => list_interface(&interface, &mut image),
                Err(later @ InterfaceError::Version(_)) => image.reason = Some(later.to_string()),
                Err(damage) => image.error = Some(damage.to_string()),
            },
            Err(ImageError::Foreign(kind)) if kind.is_compiled() => image.reason = Some(FOREIGN.into()),
            Err(ImageError::Foreign(_)) => image.reason = Some("it is no code for a GPU of AMD's or Intel's".into()),
            Err(error) => image.error = Some(locate(error, offset)),
        }
        image
    }

    /// Lists what the format itself says.
    fn list_compiled(&self, file: &MemFile<'_>, image: &mut Image) -> Result<(), ImageError> {
        let limits = &self.config.image_limits;
        match Kind::of(file.as_bytes()) {
            Kind::Amdgpu => {
                image.kind = "amdgpu";
                let object = CodeObject::parse(file, limits)?;
                image.target = Some(object.target.to_string());
                for kernel in object.kernels {
                    let own = kernel.arguments.iter().filter(|argument| !argument.kind.starts_with("hidden_"));
                    let own: Vec<_> = own.map(|own| Parameter { offset: own.offset, bytes: own.bytes }).collect();
                    image.kernels.push(Kernel::new(kernel.name, Some(&own), Some(kernel.shared_bytes.into())));
                }
            }
            Kind::Zebin => {
                image.kind = "zebin";
                for kernel in Zebin::parse(file, limits)?.kernels {
                    image.kernels.push(Kernel::new(&kernel.name, None, Some(kernel.shared_bytes.into())));
                }
            }
            Kind::Spirv => {
                image.kind = "spirv";
                let names = spirv::Module::parse(file, limits)?.kernels;
                image.kernels = names.into_iter().map(|name| Kernel::new(name, None, None)).collect();
            }
            _ => {}
        }
        Ok(())
    }
}

/// Lists the kernels as a CUDA program sees them.
fn list_interface(interface: &Interface, image: &mut Image) {
    image.kernels.clear();
    for (entry, frame) in interface.kernels() {
        let mut kernel = Kernel::new(&entry.name, Some(&entry.parameters), Some(frame.shared_bytes().into()));
        kernel.judge(block_refusal(entry));
        image.kernels.push(kernel);
    }
    image.used = true;
}
