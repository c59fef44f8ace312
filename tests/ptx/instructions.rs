//! Cases of one line each: a [snippet](crate::snippet), then samples of its inputs and outputs.
//!
//! ```text
//! mul.wide.s32 x64, a, b;    -2 3 = -6, 0x10000 0x10000 = 0x100000000
//! ```
//!
//! Values are in the alphabetical order of their registers. One with a point or an exponent, `inf`
//! or `nan` is a float of the register's width; as an output, `nan` stands for any NaN, in 16 bits
//! an `f16`'s. The samples repeat over the lanes of one warp. A line that starts with `#` is a comment.

use crate::snippet::{self, Register, Snippet};

struct Case<'a> {
    line: usize,
    snippet: Snippet,
    /// The text of each sample's inputs and outputs.
    samples: Vec<(&'a str, &'a str)>,
}

impl<'a> Case<'a> {
    fn parse(line: usize, text: &'a str) -> Self {
        let (code, samples) = text.split_at(text.rfind(';').expect("a case has an instruction") + 1);
        let samples: Vec<_> =
            samples.split(',').map(|sample| sample.split_once('=').expect("a sample has `=`")).collect();
        let rows = samples.iter().map(|sample| fields(sample.0, snippet::inputs(code)).map(bits).collect()).collect();
        Self { line, snippet: Snippet { code: code.into(), rows }, samples }
    }

    fn complaint(&self, lane: usize, found: &[u64]) -> Option<String> {
        let Self { line, snippet: Snippet { code, .. }, samples } = self;
        let (inputs, outputs) = samples[lane % samples.len()];
        let right = fields(outputs, snippet::outputs(code)).zip(found).all(|(field, &found)| match field {
            ("nan", Register { bits: 16, .. }) => found & 0x7fff > 0x7c00,
            ("nan", Register { bits: 32, .. }) => f32::from_bits(found as u32).is_nan(),
            ("nan", _) => f64::from_bits(found).is_nan(),
            _ => bits(field) == found,
        });
        (!right).then(|| format!("line {line}, lane {lane}: {code} {} ={outputs}, but found {found:x?}", inputs.trim()))
    }
}

fn fields<'a>(text: &'a str, registers: Vec<Register<'a>>) -> impl Iterator<Item = (&'a str, Register<'a>)> {
    assert_eq!(text.split_whitespace().count(), registers.len(), "the number of values in `{text}`");
    text.split_whitespace().zip(registers)
}

fn bits((text, register): (&str, Register<'_>)) -> u64 {
    match (integer(text), register.bits) {
        (Some(value), _) => value & register.mask(),
        (None, 32) => text.parse::<f32>().expect(text).to_bits().into(),
        (None, 64) => text.parse::<f64>().expect(text).to_bits(),
        _ => panic!("`{text}` is not an integer"),
    }
}

/// A decimal or hexadecimal number, in two's complement.
pub fn integer(text: &str) -> Option<u64> {
    match (text.strip_prefix('-'), text.strip_prefix("0x")) {
        (Some(size), _) => integer(size).map(u64::wrapping_neg),
        (_, Some(digits)) => u64::from_str_radix(digits, 16).ok(),
        _ => text.parse().ok(),
    }
}

pub fn check(text: &str) {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let cases: Vec<_> = lines.map(|(number, line)| Case::parse(number, line)).collect();
    assert!(!cases.is_empty(), "the file has no case");
    let results = snippet::run(cases.iter().map(|case| &case.snippet), 1);
    let first_complaint = |(case, lanes): (&Case<'_>, &Vec<Vec<u64>>)| {
        lanes.iter().enumerate().find_map(|(lane, found)| case.complaint(lane, found))
    };
    crate::assert_none(&cases.iter().zip(&results).filter_map(first_complaint).collect::<Vec<_>>());
}
