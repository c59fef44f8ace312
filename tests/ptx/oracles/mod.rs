//! The forms of arithmetic and conversion, against oracles that follow the PTX ISA 9.1 and share no
//! code with the lowering.
//!
//! A form gets edge values and seeded ones. With `CUTOVER_ORACLE_INPUTS=all` it gets eight times as
//! many, or every input if an element of each operand makes 16 bits or fewer.

mod approximate;
mod bits;
mod compare;
mod convert;
mod float;
mod formats;
mod forms;
mod inputs;
mod integer;
mod syntax;
mod types;
mod video;

use std::env;

use cutover_tests::{Backend, Test};
use fastrand::Rng;

use crate::snippet::{self, Snippet, WARP_LANES};
use forms::{Form, Forms};

const INPUTS: &str = "CUTOVER_ORACLE_INPUTS";
const QUICK_ROWS: usize = 1024;
const THOROUGH_ROWS: usize = 8 * QUICK_ROWS;
const FORMS_IN_A_KERNEL: usize = 64;

/// Checks forms in one kernel, on inputs of equal number, and complains once of each that is wrong.
fn check_together(forms: &[Form], mut rows: impl FnMut(&Form) -> Vec<Vec<u64>>) -> Vec<String> {
    let snippets: Vec<_> = forms.iter().map(|form| Snippet { code: form.code.clone(), rows: rows(form) }).collect();
    let results = snippet::run(&snippets, snippets[0].rows.len() / WARP_LANES);
    let complaint = |((form, snippet), found): ((&Form, &Snippet), Vec<Vec<u64>>)| {
        snippet.rows.iter().zip(found).find_map(|(inputs, found)| form.complaint(inputs, &found))
    };
    forms.iter().zip(&snippets).zip(results).filter_map(complaint).collect()
}

fn check(family: fn(&mut Forms)) {
    let thorough = env::var(INPUTS).inspect(|value| assert_eq!(value, "all", "the value of {INPUTS}")).is_ok();
    let (small, large): (Vec<_>, Vec<_>) =
        Forms::of(family).into_iter().partition(|form| thorough && form.inputs.are_few());
    let (mut rng, rows) = (Rng::with_seed(1), if thorough { THOROUGH_ROWS } else { QUICK_ROWS });
    let mut complaints = Vec::new();
    for forms in small.chunks(FORMS_IN_A_KERNEL) {
        complaints.extend(check_together(forms, |form| form.inputs.all()));
    }
    for forms in large.chunks(FORMS_IN_A_KERNEL) {
        complaints.extend(check_together(forms, |form| form.inputs.some(&mut rng, rows)));
    }
    crate::assert_none(&complaints);
}

pub fn tests() -> Vec<Test> {
    let test = |name: &str, family: fn(&mut Forms)| {
        Test::new(format!("oracles::{name}"), move || check(family)).only_on(&Backend::OURS_HOSTED)
    };
    vec![
        test("integer", integer::forms),
        test("bits", bits::forms),
        test("float", float::forms),
        test("approximate", approximate::forms),
        test("compare", compare::forms),
        test("convert", convert::forms),
        test("video", video::forms),
    ]
}
