//! Arrays, and the objects and references of textures and surfaces.

mod arrays;
mod filtering;
mod fixtures;
mod lookups;
mod references;
mod samplers;
mod surfaces;

use cutover_tests::Test;

pub fn tests() -> Vec<Test> {
    [arrays::tests(), filtering::tests(), lookups::tests(), references::tests(), samplers::tests(), surfaces::tests()]
        .into_iter()
        .flatten()
        .collect()
}
