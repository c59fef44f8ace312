//! Runs the IR of kernels that have no branches and a few integer instructions. `docs/ir.md` describes its text.

use std::collections::HashMap;

use cutover_embed::backend::{Fault, FaultKind, Kernel, Launch};

use crate::device::Memory;

const KNOWN: [&str; 10] =
    ["tid.x", "add", "mul", "and", "zext", "trunc", "load.param", "load.global", "store.global", "exit"];

pub struct Code {
    name: String,
    instructions: Vec<Instruction>,
}

/// `result: bBITS = operation operand, [operand+offset] @line`
struct Instruction {
    result: String,
    bits: u32,
    operation: String,
    operands: Vec<String>,
    line: Option<u32>,
}

impl Code {
    pub fn new(kernel: &Kernel) -> Result<Self, String> {
        let text = kernel.to_string();
        let instructions = text.lines().filter_map(|line| line.strip_prefix("  ")).map(|text| {
            let (text, line) = text.split_once(" @").unwrap_or((text, ""));
            let (head, text) = text.split_once(" = ").unwrap_or(("", text));
            let (result, bits) = head.split_once(": b").unwrap_or_default();
            let mut words = text.split([' ', ',', '[', ']']).filter(|word| !word.is_empty()).map(String::from);
            let operation = words.next().filter(|word| KNOWN.contains(&word.as_str()));
            // Offsets, and constants that are negative, large or typed, are left as an exercise.
            let operation = operation.filter(|_| !text.contains(['+', '-', ':']) && !text.contains("0x"));
            let operation = operation.ok_or_else(|| format!("this device cannot run `{text}`"))?;
            let (bits, line) = (bits.parse().unwrap_or(0), line.parse().ok());
            Ok(Instruction { result: result.into(), bits, operation, operands: words.collect(), line })
        });
        Ok(Self { name: kernel.name().into(), instructions: instructions.collect::<Result<_, String>>()? })
    }

    pub fn run(&self, launch: &Launch, memory: &mut Memory) -> Result<(), Fault> {
        let threads: u64 = launch.grid.into_iter().chain(launch.block).map(u64::from).fold(1, u64::saturating_mul);
        for thread in 0..threads {
            let mut values = HashMap::new();
            for at in &self.instructions {
                let value = at.run(&values, thread % u64::from(launch.block[0]), &launch.params, memory);
                let fault = || Fault { kind: FaultKind::IllegalAddress, kernel: self.name.clone(), line: at.line };
                let mask = u64::MAX.unbounded_shr(u64::BITS - at.bits);
                values.insert(at.result.as_str(), (value.ok_or_else(fault)? & mask, u64::from(at.bits / 8)));
            }
        }
        Ok(())
    }
}

impl Instruction {
    /// Its result, unless it accesses memory that is not there. `values` has the earlier ones with their sizes.
    fn run(&self, values: &HashMap<&str, (u64, u64)>, thread: u64, params: &[u8], memory: &mut Memory) -> Option<u64> {
        let operand = |word: &String| word.parse().map_or_else(|_| values[word.as_str()], |constant| (constant, 0));
        let [(a, _), (b, b_bytes)] = [0, 1].map(|index| self.operands.get(index).map_or((0, 0), operand));
        let number = |bytes: &[u8]| bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
        Some(match self.operation.as_str() {
            "tid.x" => thread,
            "add" => a.wrapping_add(b),
            "mul" => a.wrapping_mul(b),
            "and" => a & b,
            "load.param" => number(params.get(a as usize..)?.get(..self.bits as usize / 8)?),
            "load.global" => number(memory.at(a, (self.bits / 8).into())?),
            "store.global" => {
                memory.at(a, b_bytes)?.copy_from_slice(&b.to_le_bytes()[..b_bytes as usize]);
                0
            }
            _ => a,
        })
    }
}
