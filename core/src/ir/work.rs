//! Counts the work of compiling one kernel.
//!
//! Some results are inherently larger than their input: a thousand registers that meet at a thousand joins are a
//! million parameters. A pass that can do more than linear work therefore pays first, and the bound on work is also one
//! on memory.

use core::convert::Infallible;

use super::{Error, Function};

/// A step takes some nanoseconds and a few bytes. A unit is about what simplifying one instruction takes.
const STEPS_PER_UNIT: u64 = 16;

/// Whatever a pass pays.
pub(crate) trait Meter {
    /// Why it must stop.
    type Spent;

    fn steps(&mut self, steps: u64) -> Result<(), Self::Spent>;

    fn units(&mut self, units: usize) -> Result<(), Self::Spent> {
        self.steps((units as u64).saturating_mul(STEPS_PER_UNIT))
    }

    /// Pays for a round of linear passes.
    fn pass_over(&mut self, function: &Function) -> Result<(), Self::Spent> {
        self.units(function.size())
    }
}

/// For the backends that trust their kernels.
pub(crate) struct Unmetered;

impl Meter for Unmetered {
    type Spent = Infallible;

    fn steps(&mut self, _: u64) -> Result<(), Infallible> {
        Ok(())
    }
}

/// What is left of [`Options::max_work`](super::Options::max_work).
pub(crate) struct Budget {
    units: u64,
    steps_left: u64,
}

impl Budget {
    pub fn new(units: u64) -> Self {
        Self { units, steps_left: units.saturating_mul(STEPS_PER_UNIT) }
    }
}

impl Meter for Budget {
    type Spent = Error;

    fn steps(&mut self, steps: u64) -> Result<(), Error> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Error::TooMuchWork(self.units))?;
        Ok(())
    }
}
