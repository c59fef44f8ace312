//! The checks of a load, store or atomic: its bounds, its races, and what it reads that was never written.

use core::ops::Range;

use cranelift_entity::EntityRef;
use cutover_core::backend::{self, FaultKind};
use cutover_core::check::{Action, Kind, Memory, Notes, Object, Owner, Use};
use cutover_core::ir::scheduler::set_bits;
use cutover_core::ir::{Access, Atomic, Op, Order, Space, Type, Value, WARP_LANES, eval};

use super::findings::{Deed, Findings};
use super::ledger::{Entry, Ledger, nearest, variable_object};
use super::races::{Mode, Record, WORD_BYTES};
use super::undefined::{Origin, Taint};
use super::watch::{Running, Watch};
use crate::memory::is_invented;
use crate::program::{Instruction, Step};
use crate::registers::{Row, fill};
use crate::spaces::{Places, Spaces};

/// A kernel whose bad accesses are left out may never end, so it faults after this many.
const MAX_REFUSED: u64 = 1 << 22;
/// A structure's padding lies within this many aligned bytes of a member.
const PADDING_REACH: u64 = 16;

/// An instruction's accesses.
struct Accesses<'a> {
    at: &'a Instruction,
    step: usize,
    warp: usize,
    space: Space,
    ty: Type,
    mode: Mode,
    addresses: Row,
    /// The size of the space, if it is local memory or the parameters.
    extent: u64,
}

impl Accesses<'_> {
    fn bytes(&self) -> u64 {
        self.ty.bytes().into()
    }

    fn stored(&self) -> Option<Value> {
        match self.at.op {
            Op::Store(_, value) | Op::Atomic(_, _, value) | Op::CompareSwap { new: value, .. } => Some(value),
            _ => None,
        }
    }
}

fn action_of(at: &Instruction, bytes: u64) -> Action {
    match at.op {
        Op::Load(_) => Action::Read { bytes },
        Op::Store(..) => Action::Write { bytes },
        _ => Action::Atomic { bytes },
    }
}

/// Calls `visit` for each lane, with the allocation at its address if that is a global one.
#[inline(always)]
fn with_entries(
    ledger: &mut Ledger,
    accesses: &Accesses,
    lanes: u32,
    mut visit: impl FnMut(usize, Option<&mut Entry>),
) {
    let mut entry: Option<&mut Entry> = None;
    for lane in set_bits(lanes) {
        let address = accesses.addresses[lane];
        if accesses.space == Space::Global && !entry.as_ref().is_some_and(|entry| entry.holds(address)) {
            entry = ledger.entry(address);
        }
        visit(lane, entry.as_deref_mut());
    }
}

fn describe(ledger: &Ledger, notes: &Notes, dynamic: &Range<u64>, accesses: &Accesses, lane: usize) -> Memory {
    let (space, address) = (accesses.space, accesses.addresses[lane]);
    let object = match space {
        Space::Global | Space::Generic => return ledger.describe(address),
        Space::Local | Space::Param => Some(Object { owner: Owner::Space, start: 0, bytes: accesses.extent }),
        Space::Shared => {
            let dynamic =
                Object { owner: Owner::DynamicShared, start: dynamic.start, bytes: dynamic.end - dynamic.start };
            let variables = notes.shared_variables().iter().map(variable_object);
            let is_used = |object: &Object| object.bytes > 0 || object.start <= address;
            nearest(variables.chain(Some(dynamic).filter(is_used)), address, |object| {
                object.start..object.start + object.bytes
            })
        }
    };
    Memory { space, address, object }
}

impl Watch<'_> {
    /// Gives the lanes whose access can be done. The others read zero.
    pub(super) fn access(&mut self, at: &Instruction, access: &Access, running: Running) -> Result<u32, FaultKind> {
        if self.block.is_tainted {
            self.check_use(access.address, Use::Address, &running);
        }
        let checks = self.launch.checks.clone();
        let ledger = &mut *checks.ledger();
        let first = running.registers[access.address][running.lanes.trailing_zeros() as usize];
        if !matches!(at.op, Op::Load(_) | Op::Store(..)) && ledger.heaps.contains_key(&first) {
            self.serve_heap(first, at, running, ledger);
            return Ok(0);
        }
        let Running { step, warp, lanes, registers, spaces, .. } = running;
        let places = Places { access, addresses: &registers[access.address], lanes, ty: at.accessed_type() };
        let accesses = Accesses {
            at,
            step,
            warp,
            space: access.space,
            ty: places.ty,
            mode: Mode::of(at),
            addresses: core::array::from_fn(|lane| places.address(lane)),
            extent: match access.space {
                Space::Local => (spaces.local.len() / WARP_LANES) as u64,
                // The driver's own parameters are read at constant addresses.
                _ if access.address.index() < self.launch.findings.program.constants.len() => {
                    spaces.params.len() as u64
                }
                _ => self.launch.findings.notes.parameter_bytes().into(),
            },
        };
        let allowed = self.check_bounds(&accesses, lanes, ledger, spaces)?;

        if matches!(access.space, Space::Global | Space::Shared) {
            let mut values = [[0; WARP_LANES]; 2];
            if let Some(stored) = accesses.stored() {
                let old = spaces.load(&Places { lanes: allowed, ..places })?;
                let new = core::array::from_fn(|lane| match at.op {
                    Op::Atomic(op, ..) => eval::atomic(op, at.ty, old[lane], registers[stored][lane]),
                    Op::CompareSwap { expected, .. } if old[lane] != registers[expected][lane] => old[lane],
                    _ => registers[stored][lane],
                });
                self.launch.is_moving |= set_bits(allowed).any(|lane| old[lane] != new[lane]);
                values = [old, new];
                for lane in set_bits(lanes).filter(|_| access.space == Space::Global) {
                    self.block.waits.last_writes[warp * WARP_LANES + lane] = Some(step);
                }
            }
            if matches!(access.order, Order::Release | Order::AcquireRelease) {
                self.block.order.fence(warp, allowed, access.scope, &mut self.launch.clock);
            }
            self.check_races(&accesses, allowed, ledger, &values)?;
            if accesses.mode.contains(Mode::STRONG) {
                self.synchronise(&accesses, allowed, ledger);
            }
        }
        if at.ty != Type::Void {
            self.block.registers.define(at.result.index(), lanes);
            fill(&mut registers[at.result], lanes & !allowed, |_| 0);
        }
        self.follow_memory(&accesses, allowed, ledger);
        Ok(allowed)
    }

    fn deed(&self, accesses: &Accesses, lane: usize) -> Deed {
        Deed {
            action: action_of(accesses.at, accesses.bytes()),
            thread: self.thread(accesses.warp, lane),
            step: accesses.step,
        }
    }

    fn describe(&self, ledger: &Ledger, accesses: &Accesses, lane: usize) -> Memory {
        describe(ledger, &self.launch.findings.notes, &self.launch.dynamic_shared, accesses, lane)
    }

    fn report(&mut self, kind: Kind, deeds: &[Deed], ledger: &Ledger, accesses: &Accesses, lane: usize) {
        let dynamic = &self.launch.dynamic_shared;
        self.launch.findings.add(kind, deeds, |notes| Some(describe(ledger, notes, dynamic, accesses, lane)));
    }

    fn check_bounds(
        &mut self,
        accesses: &Accesses,
        lanes: u32,
        ledger: &mut Ledger,
        spaces: &mut Spaces,
    ) -> Result<u32, FaultKind> {
        let bytes = accesses.bytes();
        let needed = if accesses.stored().is_some() { backend::Access::ReadWrite } else { backend::Access::Read };
        let Findings { program, notes, .. } = &self.launch.findings;
        let element = notes.element(program.lines[accesses.step]);
        let (offset, alignment) = element.map_or((0, bytes), |at| (at.offset.into(), at.vector_bytes.into()));
        let (mut refusals, mut refused) = ([Kind::OutOfBounds; WARP_LANES], 0);
        with_entries(ledger, accesses, lanes, |lane, entry| {
            let address = accesses.addresses[lane];
            let refusal = entry.and_then(|entry| entry.refuses(address, bytes));
            let is_inside = match accesses.space {
                Space::Global | Space::Generic => spaces.global.find(address, bytes, needed).is_some(),
                Space::Local | Space::Param => address + bytes <= accesses.extent,
                Space::Shared => {
                    let origins = self.block.shared.get(address as usize..(address + bytes) as usize);
                    origins.is_some_and(|origins| !origins.contains(&Origin::GUARD))
                }
            };
            let misaligned = (address.wrapping_sub(offset) & (alignment - 1) != 0).then_some(Kind::Misaligned);
            if let Some(kind) = refusal.or((!is_inside).then_some(Kind::OutOfBounds)).or(misaligned) {
                (refusals[lane], refused) = (kind, refused | 1 << lane);
            }
        });
        for lane in set_bits(refused) {
            if refusals[lane] == Kind::Misaligned {
                // It is the whole vector that is misaligned.
                let addresses = accesses.addresses.map(|address| address.wrapping_sub(offset));
                let deed = Deed { action: action_of(accesses.at, alignment), ..self.deed(accesses, lane) };
                self.report(Kind::Misaligned, &[deed], ledger, &Accesses { addresses, ..*accesses }, lane);
            } else {
                self.report(refusals[lane], &[self.deed(accesses, lane)], ledger, accesses, lane);
            }
            self.launch.refused += 1;
        }
        if self.launch.refused > MAX_REFUSED { Err(FaultKind::IllegalAddress) } else { Ok(lanes & !refused) }
    }

    fn check_races(
        &mut self,
        accesses: &Accesses,
        lanes: u32,
        ledger: &Ledger,
        [old, new]: &[Row; 2],
    ) -> Result<(), FaultKind> {
        let (bytes, time) = (accesses.bytes(), self.launch.clock.now());
        for lane in set_bits(lanes) {
            let (address, thread) = (accesses.addresses[lane], self.thread(accesses.warp, lane));
            let mask = ((1u16 << bytes.min(WORD_BYTES)) - 1) << (address % WORD_BYTES);
            let record = Record::new(thread, time, accesses.step, mask as u8, accesses.mode);
            // Lanes write in order.
            let changes_nothing = || {
                let rival =
                    set_bits(lanes & ((1 << lane) - 1)).filter(|&other| accesses.addresses[other] == address).last();
                new[lane] == rival.map_or(old[lane], |rival| new[rival])
            };
            let mut race = None;
            for word in words(address, bytes) {
                let history = match accesses.space {
                    Space::Shared => self.block.shared_history[word as usize].keep_block(thread.block),
                    _ => self.launch.global.history(word)?,
                };
                race = history.add(record, &self.block.order, changes_nothing).or(race);
            }
            if let Some(earlier) = race
                && let Step::Run(at) = &self.launch.findings.program.steps[earlier.step as usize]
            {
                let action = action_of(at, at.accessed_type().bytes().into());
                let earlier = Deed { action, thread: earlier.thread(), step: earlier.step as usize };
                self.report(Kind::Race, &[self.deed(accesses, lane), earlier], ledger, accesses, lane);
            }
        }
        Ok(())
    }

    /// Passes knowledge through the words of a strong access.
    fn synchronise(&mut self, accesses: &Accesses, lanes: u32, ledger: &Ledger) {
        let (reads, writes) = (accesses.mode.contains(Mode::READS), accesses.mode.contains(Mode::WRITES));
        for lane in set_bits(lanes) {
            let (address, thread) = (accesses.addresses[lane], self.thread(accesses.warp, lane));
            let is_shared = accesses.space == Space::Shared;
            // The host may be about to write what a loop reads.
            self.launch.is_moving |= reads && !is_shared && !is_invented(address);
            let releases = if is_shared { &mut self.block.releases } else { &mut self.launch.releases };
            let released = if writes { self.block.order.release(thread) } else { Default::default() };
            for word in words(address, accesses.bytes()) {
                if let Some(earlier) = releases.get(&word).filter(|_| reads) {
                    self.block.order.acquire(thread, earlier);
                }
                if !released.is_empty() {
                    releases.entry(word).or_default().add(&released);
                }
            }
        }
        if let Some(lane) = set_bits(lanes).next().filter(|_| reads && !self.launch.is_moving) {
            self.block.waits.last_read = Some((self.deed(accesses, lane), self.describe(ledger, accesses, lane)));
        }
    }

    /// Moves taints between registers and memory.
    fn follow_memory(&mut self, accesses: &Accesses, lanes: u32, ledger: &mut Ledger) {
        let is_tracked = match accesses.space {
            Space::Param => false,
            Space::Local => self.block.is_tainted,
            _ => true,
        };
        if !is_tracked {
            return;
        }
        let (mut old, mut source) = ([Taint::default(); WARP_LANES], None);
        if accesses.mode.contains(Mode::READS) {
            let mut unwritten = 0;
            with_entries(ledger, accesses, lanes, |lane, entry| {
                old[lane] = self.taint_in_memory(accesses, lane, entry);
                unwritten |= u32::from(old[lane].bits != 0) << lane;
            });
            for lane in set_bits(unwritten) {
                if old[lane].origin.is_fresh() {
                    let origin = *source.get_or_insert_with(|| {
                        let (deed, memory) = (self.deed(accesses, lane), self.describe(ledger, accesses, lane));
                        self.launch.add_source(Kind::Uninitialised, deed, Some(memory))
                    });
                    old[lane].origin = if old[lane].origin.is_significant() { origin.significant() } else { origin };
                }
                self.block.registers.set(accesses.at.result.index(), lane, old[lane]);
                self.block.is_tainted = true;
            }
        }
        let Some(stored) = accesses.stored() else { return };
        let combines = !matches!(accesses.at.op, Op::Store(..) | Op::Atomic(Atomic::Exchange, ..));
        with_entries(ledger, accesses, lanes, |lane, entry| {
            let mut taint = self.block.registers.get(stored.index(), lane);
            if combines {
                // A narrow atomic may be done on a whole word, of which only its own part was written.
                let old = Some(old[lane]).filter(|old| old.bits == accesses.ty.mask()).unwrap_or_default();
                taint = taint.or(old).spread_to(accesses.ty.mask());
            }
            self.store_taint(accesses, lane, entry, taint);
        });
    }

    /// The origins of the shared or local memory that a lane can reach.
    fn origins(&mut self, accesses: &Accesses, lane: usize) -> &mut [Origin] {
        let (thread, extent) = (accesses.warp * WARP_LANES + lane, accesses.extent as usize);
        if accesses.space == Space::Shared {
            &mut self.block.shared
        } else {
            &mut self.block.local[thread * extent..][..extent]
        }
    }

    /// Bytes that nothing has written come with a [fresh](Origin::is_fresh) origin.
    #[inline]
    fn taint_in_memory(&mut self, accesses: &Accesses, lane: usize, entry: Option<&mut Entry>) -> Taint {
        let (address, bytes) = (accesses.addresses[lane], accesses.bytes());
        let reach = address - address % PADDING_REACH;
        if accesses.space == Space::Global {
            let Some(entry) = entry.filter(|entry| entry.unwritten(address, bytes) != 0) else {
                return Taint::default();
            };
            let is_alone = entry.unwritten(reach, PADDING_REACH).count_ones() == PADDING_REACH as u32;
            return Taint::of_bytes(entry.unwritten(address, bytes), Origin::fresh(is_alone));
        }
        let all = self.origins(accesses, lane);
        let origins = &all[address as usize..][..bytes as usize];
        let Some(&first) = origins.iter().find(|&&origin| origin != Origin::DEFINED) else { return Taint::default() };
        let undefined = (0..).zip(origins).map(|(byte, &origin)| u32::from(origin != Origin::DEFINED) << byte).sum();
        let is_alone = || all[reach as usize..].iter().take(PADDING_REACH as usize).all(|origin| origin.is_fresh());
        Taint::of_bytes(undefined, if first.is_fresh() { Origin::fresh(is_alone()) } else { first })
    }

    #[inline]
    fn store_taint(&mut self, accesses: &Accesses, lane: usize, entry: Option<&mut Entry>, taint: Taint) {
        let (address, bytes, mut undefined) = (accesses.addresses[lane], accesses.bytes(), taint.bytes());
        if accesses.space != Space::Global {
            for (byte, origin) in
                self.origins(accesses, lane)[address as usize..][..bytes as usize].iter_mut().enumerate()
            {
                *origin = if undefined >> byte & 1 == 1 { taint.origin } else { Origin::DEFINED };
            }
            return;
        }
        if undefined != 0 && taint.origin.is_significant() {
            self.launch.report_use(taint, Use::Result, self.thread(accesses.warp, lane), accesses.step);
            undefined = 0;
        }
        if let Some(entry) = entry {
            entry.write(address, bytes, undefined);
        }
    }
}

fn words(address: u64, bytes: u64) -> Range<u64> {
    address / WORD_BYTES..(address + bytes).div_ceil(WORD_BYTES)
}
