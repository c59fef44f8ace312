//! What `cutover inspect` finds. The names of the fields are those of `--json`, and so must stay.

use cutover_core::image::ImageError;
use cutover_core::ptx;
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub file: String,
    pub modules: Vec<Module>,
}

/// What one load call takes: a fatbin, a bundle, or an image alone.
#[derive(Default, Serialize)]
pub struct Module {
    pub kind: &'static str,
    /// The member of an archive that it is in.
    pub member: Option<String>,
    pub offset: usize,
    pub bytes: usize,
    /// Whether it is linked with the file's other relocatable modules.
    pub relocatable: bool,
    /// Whether it is the machine code of that link, and has no kernel but theirs.
    pub device_link: bool,
    /// Why the driver refuses it.
    pub refusal: Option<String>,
    pub images: Vec<Image>,
}

/// One version of a module.
#[derive(Default, Serialize)]
pub struct Image {
    pub kind: &'static str,
    pub target: Option<String>,
    /// The name of its source file, or its id in a bundle.
    pub name: Option<String>,
    /// Absent in a compressed bundle.
    pub offset: Option<usize>,
    pub bytes: usize,
    pub compression: Option<&'static str>,
    /// Whether the driver takes its module's kernels from it.
    pub used: bool,
    /// Why it does not.
    pub reason: Option<String>,
    /// Why it cannot be read.
    pub error: Option<String>,
    pub kernels: Vec<Kernel>,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub demangled: String,
    /// Absent where the format does not say.
    pub parameters: Option<Vec<Parameter>>,
    pub shared_bytes: Option<u64>,
    /// Whether it will run from this image.
    pub runs: bool,
    /// Why not, if the image is used.
    pub reason: Option<String>,
}

#[derive(Serialize)]
pub struct Parameter {
    pub offset: u32,
    pub bytes: u32,
}

impl Module {
    /// Adds an image for all that follows a bad header or table, for which the driver refuses the whole module.
    pub fn refuse_as_damaged(&mut self, error: &ImageError) {
        self.refusal = Some(error.to_string());
        self.images.push(Image { kind: "other", error: self.refusal.clone(), ..Image::default() });
    }

    /// The images that stand for it: those that are used, or else the first that has kernels.
    pub fn main_images(&self) -> Vec<&Image> {
        let used: Vec<_> = self.images.iter().filter(|image| image.used).collect();
        if used.is_empty() {
            self.images.iter().find(|image| !image.kernels.is_empty()).into_iter().collect()
        } else {
            used
        }
    }
}

impl Kernel {
    /// Its name has yet to be demangled.
    pub fn new(name: &str, parameters: Option<&[ptx::Parameter]>, shared_bytes: Option<u64>) -> Self {
        let convert = |&ptx::Parameter { offset, bytes }: &_| Parameter { offset, bytes };
        Self {
            name: name.into(),
            demangled: String::new(),
            parameters: parameters.map(|parameters| parameters.iter().map(convert).collect()),
            shared_bytes,
            runs: false,
            reason: None,
        }
    }

    pub fn judge(&mut self, refusal: Option<String>) {
        (self.runs, self.reason) = (refusal.is_none(), refusal);
    }
}
