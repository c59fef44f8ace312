//! Turning a function of one lane into a loop over all of them, which the compiler vectorises.

use crate::isa::number::{Lane, Type};
use crate::wave::Row;

/// An operand's value in every lane. Its type says which fields are used.
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    pub low: Row,
    pub high: Row,
    pub flags: u64,
}

impl Default for Lanes {
    fn default() -> Self {
        Self { low: [0; 64], high: [0; 64], flags: 0 }
    }
}

impl Lanes {
    #[inline]
    pub fn get<T: Lane>(&self, lane: usize) -> T {
        T::of_bits(match T::TYPE {
            Type::Flag => self.flags >> lane,
            _ => u64::from(self.low[lane]) | u64::from(self.high[lane]) << 32,
        })
    }

    /// A flag must have been clear.
    #[inline]
    pub fn set<T: Lane>(&mut self, lane: usize, value: T) {
        match T::TYPE.bits() {
            1 => self.flags |= value.bits() << lane,
            64 => (self.low[lane], self.high[lane]) = (value.bits() as u32, (value.bits() >> 32) as u32),
            _ => self.low[lane] = value.bits() as u32,
        }
    }
}

/// What a lane computes: a value, a flag, or a value and a flag.
pub(super) trait Outcome {
    const TYPES: &[Type];
    fn put(self, lanes: &mut Lanes, lane: usize);
}

impl<T: Lane> Outcome for T {
    const TYPES: &[Type] = &[T::TYPE];
    #[inline]
    fn put(self, lanes: &mut Lanes, lane: usize) {
        lanes.set(lane, self);
    }
}

impl<T: Lane> Outcome for (T, bool) {
    const TYPES: &[Type] = &[T::TYPE, Type::Flag];
    #[inline]
    fn put(self, lanes: &mut Lanes, lane: usize) {
        lanes.set(lane, self.0);
        lanes.set(lane, self.1);
    }
}

pub(super) type Inputs = [Lanes; 4];

/// A function of one lane's operands. It also meets the junk of inactive lanes, so it must never panic.
pub(super) trait PerLane<Operands>: Send + Sync + 'static {
    const SOURCES: &[Type];
    type Outcome: Outcome;
    fn call(&self, inputs: &Inputs, lane: usize) -> Self::Outcome;
}

macro_rules! per_lane {
    ($($T:ident $index:literal),*) => {
        impl<F, R: Outcome, $($T: Lane),*> PerLane<($($T,)*)> for F
        where
            F: Fn($($T),*) -> R + Send + Sync + 'static,
        {
            const SOURCES: &[Type] = &[$($T::TYPE),*];
            type Outcome = R;
            #[inline]
            fn call(&self, inputs: &Inputs, lane: usize) -> R {
                self($(inputs[$index].get(lane)),*)
            }
        }
    };
}

per_lane!(A 0);
per_lane!(A 0, B 1);
per_lane!(A 0, B 1, C 2);
per_lane!(A 0, B 1, C 2, D 3);

type Loop = dyn Fn(&Inputs, &mut Lanes, usize) + Send + Sync;

pub(super) struct Operation {
    pub sources: &'static [Type],
    pub results: &'static [Type],
    /// Computes as many lanes as its last argument says.
    pub run: Box<Loop>,
}

/// Whether this processor can run an [`Operation`].
pub(crate) fn host_is_supported() -> bool {
    cfg_select! {
        target_arch = "x86_64" => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
        _ => true,
    }
}

#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
unsafe fn each_lane<Operands>(function: &impl PerLane<Operands>, inputs: &Inputs, output: &mut Lanes, count: usize) {
    output.flags = 0;
    for lane in 0..count.min(64) {
        function.call(inputs, lane).put(output, lane);
    }
}

pub(super) fn op<Operands, F: PerLane<Operands>>(function: F) -> Operation {
    Operation {
        sources: F::SOURCES,
        results: F::Outcome::TYPES,
        // SAFETY: `Emulator::new` has asked `host_is_supported`.
        run: Box::new(move |inputs, output, count| unsafe { each_lane(&function, inputs, output, count) }),
    }
}
