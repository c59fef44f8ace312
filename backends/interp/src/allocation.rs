//! One allocation of device memory.
//!
//! Several streams, and the host, may use it at once. It is therefore made of atomic words, and no
//! race between kernels can be a race in the interpreter. Their accesses are sequentially consistent.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::ptr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Release, SeqCst};

use cutover_core::backend::Access;
use cutover_core::ir::Type;
use zerocopy::FromZeros;

const ALIGNMENT: usize = 256;
const WORD: usize = size_of::<u64>();

#[derive(Clone)]
enum Words {
    /// With the number of their bytes that come before the allocation. Mappings share them.
    Owned(Arc<Box<[AtomicU64]>>, usize),
    /// The host's own, at the allocation's address.
    Lent,
}

/// Bytes at an address. Methods that take an address panic outside the allocation: ask [`Allocation::allows`] first.
#[derive(Clone)]
pub struct Allocation {
    /// Where it starts.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    access: Access,
    words: Words,
}

impl Allocation {
    /// Zeroed memory whose address is its real one.
    pub fn new(bytes: u64) -> Option<Self> {
        let padded = usize::try_from(bytes).ok()?.checked_add(ALIGNMENT + WORD)?;
        let words = <[AtomicU64]>::new_box_zeroed_with_elems(padded.div_ceil(WORD)).ok()?;
        let start = words.as_ptr().expose_provenance();
        let aligned = start.next_multiple_of(ALIGNMENT);
        let words = Words::Owned(Arc::new(words), aligned - start);
        Some(Self { address: aligned as u64, bytes, access: Access::ReadWrite, words })
    }

    /// Memory from [`Allocation::new`], at another address.
    pub fn moved_to(mut self, address: u64) -> Self {
        if let Words::Owned(_, padding) = &mut self.words {
            *padding += address as usize % WORD;
        }
        Self { address, ..self }
    }

    /// Host memory.
    ///
    /// # Safety
    /// The range allows `access` whenever the allocation is used.
    #[allow(unsafe_code)]
    pub unsafe fn lent(address: u64, bytes: u64, access: Access) -> Self {
        Self { address, bytes, access, words: Words::Lent }
    }

    /// The first `bytes` of the same memory, at any address. Lent memory has only its own.
    pub fn alias(&self, address: u64, bytes: u64, access: Access) -> Option<Self> {
        matches!(self.words, Words::Owned(..)).then(|| Self { address, bytes, access, words: self.words.clone() })
    }

    /// Whether it has all of a range, with that much access.
    #[inline]
    pub fn allows(&self, address: u64, bytes: u64, access: Access) -> bool {
        let room = self.bytes.checked_sub(address.wrapping_sub(self.address));
        room.is_some_and(|room| bytes <= room) && access <= self.access
    }

    /// The word that holds an address, and the byte's place in it.
    #[inline]
    #[allow(unsafe_code)]
    fn locate(&self, address: u64) -> (&AtomicU64, usize) {
        let (offset, byte) = (address - self.address, address as usize % WORD);
        match &self.words {
            Words::Owned(words, padding) => (&words[(offset as usize + padding) / WORD], byte),
            Words::Lent => {
                assert!(offset < self.bytes);
                // SAFETY: the byte is lent. The rest of its aligned word lies in the same page, and
                // is only ever written back unchanged, by an exchange that fails if the host got there first.
                (unsafe { AtomicU64::from_ptr(ptr::with_exposed_provenance_mut(address as usize - byte)) }, byte)
            }
        }
    }

    /// Reads an aligned value.
    #[inline]
    pub fn load(&self, address: u64, ty: Type) -> u64 {
        let (word, byte) = self.locate(address);
        word.load(SeqCst) >> (8 * byte) & ty.mask()
    }

    /// Changes an aligned value atomically, and gives the old one.
    #[inline]
    pub fn update(&self, address: u64, ty: Type, change: impl Fn(u64) -> u64) -> u64 {
        let (word, byte) = self.locate(address);
        let field = |word: u64| word >> (8 * byte) & ty.mask();
        field(word.update(SeqCst, SeqCst, |old| old ^ (field(old) ^ change(field(old))) << (8 * byte)))
    }

    /// Copies bytes out.
    pub fn read(&self, address: u64, into: &mut [u8]) {
        let (head, rest) = into.split_at_mut(bytes_before_word(address).min(into.len()));
        let (words, tail) = rest.as_chunks_mut::<WORD>();
        let (words_at, tail_at) = (address + head.len() as u64, address + (head.len() + words.len() * WORD) as u64);
        for (byte, address) in head.iter_mut().zip(address..).chain(tail.iter_mut().zip(tail_at..)) {
            *byte = self.load(address, Type::B8) as u8;
        }
        for (word, address) in words.iter_mut().zip((words_at..).step_by(WORD)) {
            *word = self.load(address, Type::B64).to_le_bytes();
        }
    }

    /// Copies bytes in.
    pub fn write(&self, address: u64, from: &[u8]) {
        let (head, rest) = from.split_at(bytes_before_word(address).min(from.len()));
        let (words, tail) = rest.as_chunks::<WORD>();
        let (words_at, tail_at) = (address + head.len() as u64, address + (from.len() - tail.len()) as u64);
        self.write_within_word(address, head);
        for (&word, address) in words.iter().zip((words_at..).step_by(WORD)) {
            self.locate(address).0.store(u64::from_le_bytes(word), Release);
        }
        self.write_within_word(tail_at, tail);
    }

    /// Writes all the bytes at once, because a kernel may be polling them.
    fn write_within_word(&self, address: u64, from: &[u8]) {
        if !from.is_empty() {
            let (word, byte) = self.locate(address);
            word.update(SeqCst, SeqCst, |old| {
                let mut bytes = old.to_le_bytes();
                bytes[byte..][..from.len()].copy_from_slice(from);
                u64::from_le_bytes(bytes)
            });
        }
    }
}

fn bytes_before_word(address: u64) -> usize {
    address.wrapping_neg() as usize % WORD
}
