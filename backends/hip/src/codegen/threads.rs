//! A thread's place, and what it does with others. In a wave of 64 lanes, each half is a warp.

use cutover_core::ir::{Order, Scope, Special, WARP_LANES};
use cutover_llvm::text::{Ty, Val};

use super::dispatch::Word;
use super::function::Body;

const LANES: u32 = WARP_LANES as u32;

impl Body<'_> {
    pub fn special(&mut self, special: Special) -> Val {
        let mut register = |name: &str| self.w.call(Ty::I32, &format!("llvm.amdgcn.{name}"), &[], "");
        match special {
            Special::ThreadX => register("workitem.id.x"),
            Special::ThreadY => register("workitem.id.y"),
            Special::ThreadZ => register("workitem.id.z"),
            Special::BlockX => {
                let (in_dispatch, first) = (register("workgroup.id.x"), self.dispatch_word(Word::FirstBlockX));
                self.w.op("add", first, in_dispatch)
            }
            Special::BlockY => register("workgroup.id.y"),
            Special::BlockZ => register("workgroup.id.z"),
            Special::BlockSizeX => self.dispatch_word(Word::BlockSizeX),
            Special::BlockSizeY => self.dispatch_word(Word::BlockSizeY),
            Special::BlockSizeZ => self.dispatch_word(Word::BlockSizeZ),
            Special::GridSizeX => self.dispatch_word(Word::GridSizeX),
            Special::GridSizeY => self.dispatch_word(Word::GridSizeY),
            Special::GridSizeZ => self.dispatch_word(Word::GridSizeZ),
            Special::Lane => {
                let lane = self.lane_in_wave();
                self.w.op_constant("urem", lane, LANES.into())
            }
            Special::DynamicSharedBytes => unreachable!("a program reads that from its parameters"),
        }
    }

    /// The hardware counts the lanes below, 32 at a time.
    fn lane_in_wave(&mut self) -> Val {
        let halves = ["lo", "hi"].into_iter().take((self.chip.wave_lanes() / LANES) as usize);
        halves.fold(Ty::I32.constant(0), |count, half| {
            self.w.call(Ty::I32, &format!("llvm.amdgcn.mbcnt.{half}"), &[Ty::I32.constant(u64::MAX), count], "")
        })
    }

    /// Where the thread's warp starts in its wave.
    fn first_lane(&mut self) -> Val {
        if self.chip.wave_lanes() == LANES {
            return Ty::I32.constant(0);
        }
        let lane = self.lane_in_wave();
        self.w.op_constant("and", lane, LANES.into())
    }

    pub fn shuffle(&mut self, value: Val, lane: Val) -> Val {
        let (in_warp, first) = (self.w.op_constant("urem", lane, LANES.into()), self.first_lane());
        let in_wave = self.w.op("or", first, in_warp);
        let address = self.w.op_constant("mul", in_wave, Ty::I32.bytes().into());
        self.w.call(Ty::I32, "llvm.amdgcn.ds.bpermute", &[address, value], "")
    }

    /// The mask of the warp's running lanes whose predicate holds.
    pub fn ballot(&mut self, predicate: Val) -> Val {
        let wave = Ty::int(self.chip.wave_lanes());
        let votes = self.w.call(wave, &format!("llvm.amdgcn.ballot.{}", wave.suffix()), &[predicate], "");
        let first = self.first_lane();
        let first = self.w.cast("zext", first, wave);
        let own = self.w.op("lshr", votes, first);
        self.w.cast("trunc", own, Ty::I32)
    }

    pub fn barrier(&mut self) {
        self.fence(Order::Release, Scope::Block);
        self.w.call_void("llvm.amdgcn.s.barrier", &[], "");
        self.fence(Order::Acquire, Scope::Block);
    }

    /// It takes no instruction, but keeps LLVM from moving accesses across it.
    pub fn warp_barrier(&mut self) {
        self.w.line(format_args!(r#"fence syncscope("wavefront") release"#));
        self.w.call_void("llvm.amdgcn.wave.barrier", &[], "");
        self.w.line(format_args!(r#"fence syncscope("wavefront") acquire"#));
    }

    /// AMD builds ROCm 6.3 on an LLVM that is older than `llvm.readsteadycounter`.
    pub fn clock(&mut self) -> Val {
        const GET_REALTIME: u64 = 131;
        let ticks = if self.chip.reads_time_by_message() {
            self.w.call(Ty::I64, "llvm.amdgcn.s.sendmsg.rtn.i64", &[Ty::I32.constant(GET_REALTIME)], "")
        } else {
            self.w.call(Ty::I64, "llvm.amdgcn.s.memrealtime", &[], "")
        };
        self.w.op_constant("mul", ticks, self.chip.nanoseconds_per_tick())
    }
}
