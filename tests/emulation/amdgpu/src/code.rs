//! Fetching instructions, each of which is decoded only once.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::sync::{Arc, Mutex};

use zerocopy::IntoBytes;

use crate::comgr::Disassembler;
use crate::isa::{self, Context, Execute, Flow};
use crate::memory::Host;
use crate::wave::Wave;
use crate::{Chip, Error, Fault};

/// The length of the longest instruction that is not for images.
const LONGEST_WORDS: usize = 3;
const CACHE_SLOTS: usize = 1 << 14;

struct Instruction {
    text: String,
    bytes: u64,
    execute: Execute,
}

/// Instructions by their encoding, which stays true when other code is loaded at an address.
pub(crate) struct Decoder {
    pub chip: Chip,
    state: Mutex<(Disassembler, Known)>,
}

type Known = HashMap<Box<[u32]>, Arc<Instruction>>;

impl Decoder {
    /// # Safety
    ///
    /// `comgr` must name AMD's `libamd_comgr`.
    pub unsafe fn new(chip: Chip, comgr: &OsStr) -> Result<Self, Error> {
        // SAFETY: the caller vouches for the library.
        let disassembler = unsafe { Disassembler::new(chip, comgr) }?;
        Ok(Self { chip, state: Mutex::new((disassembler, Known::new())) })
    }

    fn fetch(&self, pc: u64, host: &mut Host) -> Result<Arc<Instruction>, Error> {
        let failed = |fault, text: &str| Error::Wave { fault, pc, instruction: text.to_owned() };
        let (disassembler, known) = &mut *self.state.lock().expect("decoding does not panic");
        let (mut words, mut length) = ([0; LONGEST_WORDS], 0);
        // No instruction's encoding begins with that of another.
        while length < LONGEST_WORDS {
            match host.load(pc.wrapping_add(4 * length as u64), 4, &mut words[length..]) {
                Ok(()) => length += 1,
                Err(fault) if length == 0 => return Err(failed(fault, "")),
                Err(_) => break,
            }
            if let Some(instruction) = known.get(&words[..length]) {
                return Ok(instruction.clone());
            }
        }
        let (text, bytes) = disassembler
            .first_instruction(words[..length].as_bytes())
            .ok_or_else(|| failed(Fault::Unknown(format!("encoding {words:08x?}")), ""))?;
        let execute = isa::decode(self.chip, &text).map_err(|fault| failed(fault, &text))?;
        let instruction = Arc::new(Instruction { text, bytes: bytes as u64, execute });
        known.insert(words[..bytes / 4].into(), instruction.clone());
        Ok(instruction)
    }
}

/// The instruction cache of one dispatch.
pub(crate) struct Code {
    decoder: Arc<Decoder>,
    slots: Vec<Option<(u64, Arc<Instruction>)>>,
}

impl Code {
    pub fn new(decoder: Arc<Decoder>) -> Self {
        Self { decoder, slots: vec![None; CACHE_SLOTS] }
    }

    /// Runs the wave's next instruction.
    #[inline]
    pub fn step(&mut self, wave: &mut Wave, context: &mut Context) -> Result<Flow, Error> {
        let pc = wave.pc;
        let instruction = match &mut self.slots[pc as usize / 4 % CACHE_SLOTS] {
            Some((address, instruction)) if *address == pc => instruction,
            slot => &mut slot.insert((pc, self.decoder.fetch(pc, &mut context.host)?)).1,
        };
        wave.pc += instruction.bytes;
        (instruction.execute)(wave, context).map_err(|fault| Error::Wave {
            fault,
            pc,
            instruction: instruction.text.clone(),
        })
    }
}
