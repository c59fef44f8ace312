//! Instructions, as the disassembler prints them, against literal results.

use super::number::{F16, Float, Lane};
use super::syntax::{Place, Text};
use super::{Context, decode};
use crate::Chip::{self, Gfx942, Gfx1100};
use crate::memory::Host;
use crate::wave::{EXEC, JUNK, Wave};
use crate::{Fault, Memory, Region};

struct NoMemory;

// SAFETY: it has no region.
unsafe impl Memory for NoMemory {
    fn region(&self, _: u64) -> Option<Region> {
        None
    }
}

/// A wave whose lanes are all active and have their number in `v0`, with 64 bytes each of LDS and scratch.
struct Machine {
    chip: Chip,
    wave: Wave,
    context: Context<'static>,
}

impl Machine {
    fn new(chip: Chip) -> Self {
        let mut wave = Wave::new(if chip == Gfx942 { 64 } else { 32 }, 24);
        wave.set_mask(EXEC, u64::MAX);
        *wave.vector_mut(0) = std::array::from_fn(|lane| lane as u32);
        (wave.first_accumulator, wave.scratch.limit) = (20, 64);
        Self { chip, wave, context: Context { lds: vec![JUNK; 16], ..Context::new(Host::new(&NoMemory)) } }
    }

    /// `v1=5` sets a register or a pair in every lane. Anything else between semicolons is an instruction.
    fn run(&mut self, program: &str) -> Result<(), Fault> {
        for line in program.split(';').map(str::trim) {
            match line.split_once('=') {
                Some((register, value)) => self.set(register, super::syntax::integer(value)? as u64),
                None => _ = decode(self.chip, line)?(&mut self.wave, &mut self.context)?,
            }
        }
        Ok(())
    }

    fn place(name: &str) -> (Place, bool) {
        let line = format!("_ {name}");
        Text::new(&line).operand().map(|operand| (operand.place, operand.wide())).unwrap()
    }

    fn set(&mut self, name: &str, value: u64) {
        match Self::place(name) {
            (Place::Vector(register), wide) => (0..=usize::from(wide))
                .for_each(|word| self.wave.vector_mut(register + word).fill((value >> (32 * word)) as u32)),
            (Place::Scalar(register), wide) => self.wave.set_scalar(register, wide, value),
            _ => self.wave.scc = value == 1,
        }
    }

    /// `v1@5` is lane 5 of `v1`, and `v1` is lane 0.
    fn get(&self, name: &str) -> u64 {
        let (name, lane) = name.split_once('@').unwrap_or((name, "0"));
        match Self::place(name) {
            (Place::Vector(register), wide) => self.wave.lane(register, wide, lane.parse().unwrap()),
            (Place::Scalar(register), true) => self.wave.pair(register),
            (Place::Scalar(register), false) => self.wave.scalars[register].into(),
            _ => self.wave.scc.into(),
        }
    }
}

#[test]
fn instructions_give_the_listed_results() {
    let (mut chip, mut failures) = (Gfx1100, Vec::new());
    for line in include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let Some((program, expected)) = line.split_once(" => ") else {
            chip = Chip::from_name(line).expect(line);
            continue;
        };
        let mut machine = Machine::new(chip);
        let wrong: Vec<_> = match machine.run(program) {
            Err(fault) => Vec::from_iter(Some(fault.to_string()).filter(|fault| fault != expected)),
            Ok(()) => (expected.split(' ').map(|check| check.split_once('=').expect(line)))
                .filter(|(name, value)| machine.get(name) != super::syntax::integer(value).unwrap() as u64)
                .map(|(name, _)| format!("{name}={:#x}", machine.get(name)))
                .collect(),
        };
        failures.extend(wrong.iter().map(|found| format!("{line}, but found {found}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_half_survives_widening_and_ties_round_to_even() {
    for bits in 0..0x7bff {
        let (this, next) = (F16(bits).get(), F16(bits + 1).get());
        let tie = this.midpoint(next);
        let rounded = [this, tie.next_down(), tie, tie.next_up()].map(|value| F16::round(value).0);
        assert_eq!(rounded, [bits, bits, bits + bits % 2, bits + 1]);
        assert_eq!(F16::toward_zero(-next.next_down()).bits(), 0x8000 | u64::from(bits));
    }
    assert_eq!([F16(1).get(), F16(0x3c00).get(), F16(0x7bff).get()], [0.5_f64.powi(24), 1.0, 65504.0]);
    assert_eq!([65519.9, 65520.0, 1e300].map(|value| F16::round(value).0), [0x7bff, 0x7c00, 0x7c00]);
}
