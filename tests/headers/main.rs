//! Checks the driver's constants and structures against `cuda.h`.
//!
//! The definitions are read from the driver's source, so there is no copy to go stale. Each fact about
//! them becomes a static assertion, which the C compiler checks against every header that has its names.

mod constants;
mod header;
mod layouts;
mod source;

use header::Header;
use source::Source;

#[test]
fn every_field_of_every_c_structure_is_listed() {
    assert!(layouts::facts(&Source::read_all()).len() > 100);
}

#[test]
#[ignore = "needs the CUDA toolkits"]
fn structures_are_laid_out_as_in_the_headers() {
    assert_none(header::check(&Header::read_all(), &layouts::facts(&Source::read_all())));
}

#[test]
#[ignore = "needs the CUDA toolkits"]
fn constants_have_the_values_of_the_headers() {
    let headers = Header::read_all();
    let facts = constants::facts(&Source::read_all(), &headers);
    assert_none(header::check(&headers, &facts));
    assert!(facts.len() > 300, "only {} constants were found", facts.len());
}

#[test]
#[ignore = "needs the CUDA toolkits"]
fn a_wrong_value_or_name_is_reported() {
    let text = "// `CUmemorytype`.\nconst HOST: u32 = 1;\nconst DEVICE: u32 = 3;\nconst MOON: u32 = 4;\n";
    let headers = Header::read_all();
    let faults =
        header::check(&headers, &constants::facts(&[Source::parse("example.rs".into(), text)], &headers)).concat();
    assert_eq!(
        ["example.rs:2", "example.rs:3", "example.rs:4"].map(|place| faults.contains(place)),
        [false, true, true]
    );
}

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
