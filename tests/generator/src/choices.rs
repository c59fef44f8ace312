//! Where the generator's decisions come from.

use std::ops::RangeBounds;
use std::vec;

use fastrand::Rng;

/// Random numbers. While a script lasts, each follows from one of its words alone, so that a fuzzer's small change to
/// the script is mostly a small change to the kernel.
pub struct Choices {
    rng: Rng,
    script: vec::IntoIter<u16>,
}

impl Choices {
    pub fn new(seed: u64, script: Vec<u16>) -> Self {
        Self { rng: Rng::with_seed(seed), script: script.into_iter() }
    }

    fn next(&mut self) -> &mut Rng {
        if let Some(word) = self.script.next() {
            self.rng.seed(word.into());
        }
        &mut self.rng
    }

    pub fn bool(&mut self) -> bool {
        self.next().bool()
    }

    pub fn u8(&mut self, range: impl RangeBounds<u8>) -> u8 {
        self.next().u8(range)
    }

    pub fn u32(&mut self, range: impl RangeBounds<u32>) -> u32 {
        self.next().u32(range)
    }

    pub fn u64(&mut self, range: impl RangeBounds<u64>) -> u64 {
        self.next().u64(range)
    }

    pub fn usize(&mut self, range: impl RangeBounds<usize>) -> usize {
        self.next().usize(range)
    }

    pub fn choice<I: IntoIterator<IntoIter: ExactSizeIterator>>(&mut self, items: I) -> Option<I::Item> {
        self.next().choice(items)
    }
}
