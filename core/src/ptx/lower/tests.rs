//! What is refused, and how. The results of instructions are tested through the driver.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::ir::verify;
use crate::ptx::{Check, Diagnostic, Hidden, Program};

const HEADER: &str = ".version 8.7 .target sm_86 .address_size 64\n";

/// A module whose kernel `k` has `code` on line 5.
fn module(code: &str) -> String {
    format!(
        "{HEADER}.global .u32 g[4]; .const .u32 c; .shared .u32 s; .extern .global .u32 elsewhere; .global .texref image;
        .extern .func missing(); .func (.reg .u32 y) f(.reg .u32 x) {{ ret; }} .entry other() {{ ret; }}
        .entry k(.param .u64 n) {{ .reg .pred p; .reg .b16 h; .reg .b32 r<2>; .reg .b64 d; .reg .f32 x; .reg .v2 .b32 v;
{code}
        }}"
    )
}

fn lower(program: &Program, name: &str) -> Result<crate::ptx::Lowered, Diagnostic> {
    program.lower(&program.kernels()[program.find_kernel(name).unwrap()])
}

#[test]
fn invalid_code_fails_a_checked_load_and_else_only_its_kernel() {
    for (code, cause) in [
        ("add.fast.s32 r0, r0, 1;", "invalid `add.fast.s32`: `.fast` is not allowed here"),
        ("add.sat.u32 r0, r0, 1;", "invalid `add.sat.u32`: `.sat` is not allowed here"),
        ("add.rn.rz.f32 x, x, x;", "invalid `add.rn.rz.f32`: `.rz` is not allowed here"),
        ("suld.b.1d.b32 r0, [d, {0}];", "invalid `suld.b.1d.b32`: expected one of .trap .clamp .zero"),
        ("sust.b.2d.b32.trap [d, {0}], r0;", "invalid `sust.b.2d.b32.trap`: expected 2 elements, found 1"),
        ("popc.u32 r0, r0;", "invalid `popc.u32`: expected one of .b32 .b64"),
        ("fma.f32 x, x, x, x;", "invalid `fma.f32`: expected one of .rn .rz .rm .rp"),
        ("cvt.sat.s32.s16 r0, h;", "invalid `cvt.sat.s32.s16`: `.sat` is not allowed here"),
        ("cvt.rna.relu.tf32.f32 r0, x;", "invalid `cvt.rna.relu.tf32.f32`: `.relu` is not allowed here"),
        ("cvt.rn.e4m3x2.f32 h, x, x;", "invalid `cvt.rn.e4m3x2.f32`: expected .satfinite"),
        ("cvt.rn.f32.e4m3x2 x, h;", "invalid `cvt.rn.f32.e4m3x2`: there is no conversion between these types"),
        ("vset.u32.u32.lt r0.h0, r0, r0;", "invalid `vset.u32.u32.lt`: expected 4 operands, found 3"),
        (
            "vadd.u32.u32.u32 r0, r0.b4, r0;",
            "invalid `vadd.u32.u32.u32`: an operand's selector does not suit the instruction",
        ),
        (
            "vadd2.u32.u32.u32 r0.h01, r0, r0, r0;",
            "invalid `vadd2.u32.u32.u32`: an operand's selector does not suit the instruction",
        ),
        (
            "vadd4.u32.u32.u32.sat.add r0, r0, r0, r0;",
            "invalid `vadd4.u32.u32.u32.sat.add`: `.add` is not allowed here",
        ),
        ("add.s32 r0, r0;", "invalid `add.s32`: expected 3 operands, found 2"),
        ("add.s32 r2, r0, 1;", "invalid `add.s32`: `r2` is not declared"),
        ("add.s32 r0, d, 1;", "invalid `add.s32`: `d` is `.b64`, where `.s32` is needed"),
        ("add.s32 x, r0, 1;", "invalid `add.s32`: `x` is `.f32`, where `.s32` is needed"),
        ("add.s32 1, r0, 1;", "invalid `add.s32`: an operand is not a register"),
        ("add.s32 r0, r0, 1.5;", "invalid `add.s32`: a constant does not suit the type"),
        ("@r0 ret;", "invalid `ret`: `r0` is `.b32`, where `.pred` is needed"),
        ("mov.b32 r0, v.z;", "invalid `mov.b32`: `v` has no element `.z`"),
        ("ld.v4.b32 v, [d];", "invalid `ld.v4.b32`: expected 4 elements, found 2"),
        ("ld.shared.u32 r0, [g];", "invalid `ld.shared.u32`: the variable is in the `.global` space"),
        ("st.param.u64 [n], d;", "invalid `st.param.u64`: constants and a kernel's parameters are read-only"),
        ("red.acquire.gpu.add.u32 [d], 1;", "invalid `red.acquire.gpu.add.u32`: only `atom` can acquire"),
        ("bar.sync 16;", "invalid `bar.sync`: there are 16 barriers"),
        ("bar.arrive 1;", "invalid `bar.arrive`: expected 2 operands, found 1"),
        ("bar.sync 1, 33;", "invalid `bar.sync`: the thread count must be a multiple of 32"),
        ("mbarrier.inval.b64 [g];", "invalid `mbarrier.inval.b64`: the address must be in shared memory"),
        ("mbarrier.inval.parity.b64 [s];", "invalid `mbarrier.inval.parity.b64`: `.parity` is not allowed here"),
        ("cp.async.cg.shared.global [s], [g], 8;", "invalid `cp.async.cg.shared.global`: the size must be 16"),
        ("cp.async.wait_all.read;", "invalid `cp.async.wait_all.read`: `.read` is not allowed here"),
        ("fence.proxy.alias.gpu;", "invalid `fence.proxy.alias.gpu`: `.gpu` is not allowed here"),
        ("alloca.u64 d, 8, 12;", "invalid `alloca.u64`: the alignment must be a power of two, at most 8388608"),
        ("bra nowhere;", "invalid `bra`: `nowhere` is not a label"),
        ("again: again: ret;", "invalid `again`: the name is declared twice"),
        (".local .u32 a[];", "invalid `a`: the array needs an extent"),
        ("call (r0), f;", "invalid `call`: expected 1 arguments, found 0"),
        ("call (r0), f, (d);", "invalid `call`: an operand has 8 bytes where the function has 4"),
        ("call (1), f, (r0);", "invalid `call`: a constant cannot take a result"),
        (
            "wmma.load.a.sync.col.m8n8k32.s4 {r0}, [d];",
            "invalid `wmma.load.a.sync.col.m8n8k32.s4`: this shape and type need A as `.row` and B as `.col`",
        ),
        ("wmma.load.a.sync.row.m8n8k32.b1 {r0}, [d];", "invalid `wmma.load.a.sync.row.m8n8k32.b1`: expected .m8n8k128"),
        (
            "wmma.store.d.sync.row.m8n8k32.s32 [n], v;",
            "invalid `wmma.store.d.sync.row.m8n8k32.s32`: the matrix must be in global or shared memory",
        ),
        (
            "mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 v, v, v, v, r0, 4;",
            "invalid `mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16`: the sparsity selector is a constant below 4",
        ),
        (".reg .b32 a[2];", "invalid `a`: a register cannot be an array"),
        (".local .u8 a<2>, a1;", "invalid `a1`: the name is declared twice"),
        (".local .u8 a<2>; ld.local.u8 h, [a2];", "invalid `ld.local.u8`: `a2` is not declared"),
        (".global .texref t;", "invalid `t`: a `.texref` must be at module scope or a kernel's parameter"),
        ("ld.global.u32 r0, [image];", "invalid `ld.global.u32`: a `.texref` is opaque"),
        ("suq.width.b32 r0, [image];", "invalid `suq.width.b32`: `image` is not a `.surfref`"),
        ("txq.width.b32 r0, [g];", "invalid `txq.width.b32`: `g` is not a `.texref`"),
        ("suld.b.1d.b32.trap r0, [d, d, {0}];", "invalid `suld.b.1d.b32.trap`: expected an object and coordinates"),
        ("call other;", "invalid `call`: `other` is not a device function"),
    ] {
        let error = Program::load(module(code), Check::Syntax).expect_err(code);
        assert_eq!((error.line, error.cause.as_str()), (5, cause));

        let program = Program::load(module(code), Check::Lazy).unwrap();
        assert_eq!(lower(&program, "k").unwrap_err(), error);
        assert!(lower(&program, "other").is_ok());
    }
}

#[test]
fn unsupported_code_fails_only_its_kernel() {
    for (code, lack) in [
        ("cvt.rs.f16x2.f32 r0, x, x, r1;", "`.rs` on this instruction"),
        ("add.f32.f16 x, h, x;", "arithmetic of mixed precision"),
        ("wgmma.fence.sync.aligned;", "the instruction `wgmma`"),
        ("tcgen05.fence::before_thread_sync;", "the instruction `tcgen05`"),
        ("tensormap.replace.tile.rank.global.b1024.b32 [d], 1;", "the instruction `tensormap`"),
        ("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [d, {r0}], [s];", "tensor maps"),
        ("fence.proxy.tensormap::generic.acquire.gpu [d], 128;", "tensor maps"),
        ("mov.u32 r0, g;", "an address in 32 bits"),
        ("call missing;", "calls of `missing`, which this module does not define"),
        ("ld.global.u32 r0, [elsewhere];", "`elsewhere`, which this module does not define"),
        ("ld.global.u32 r0, [r1];", "global and generic addresses in 32 bits"),
        (".local .b8 a[0x100000000];", "over 524288 bytes of local memory"),
    ] {
        let program = Program::load(module(code), Check::Syntax).expect(code);
        let error = lower(&program, "k").unwrap_err();
        assert_eq!(error.line, 5);
        assert!(error.cause.starts_with("unsupported") && error.cause.ends_with(lack), "{error}");
        assert!(lower(&program, "other").is_ok());
    }
}

#[test]
fn a_kernel_that_needs_larger_clusters_is_refused() {
    let text =
        format!("{HEADER}.entry two() .reqnctapercluster 1, 2 {{ ret; }} .entry one() .reqnctapercluster 1 {{ ret; }}");
    let program = Program::load(text, Check::Syntax).unwrap();
    let cause = "unsupported `.reqnctapercluster`: Cutover does not support clusters of several blocks";
    assert_eq!(lower(&program, "two").unwrap_err().cause, cause);
    assert!(lower(&program, "one").is_ok());
}

#[test]
fn a_bad_top_level_fails_the_load() {
    for (text, cause) in [
        (".global .u32 a; .const .u32 a;", "`a` is defined twice"),
        (".entry k() { ret; } .entry k() { ret; }", "`k` is defined twice"),
        (".global .u32 a[1] = {1, 2};", "the initialiser lists 2 elements where 1 fit"),
        (".global .u32 a[2] = 1;", "the initialiser's braces do not match the variable's dimensions"),
        (".global .u32 a = 1.5;", "the initialiser holds a value that is no `.u32`"),
        (".global .u64 a = b;", "`b` is not a function or a global or constant variable of this module"),
        (".global .u8 a[2][0x10000000000] = {{1}, {2}};", "the module's initialisers span over 536870912 bytes"),
        (".global .u64 a[0x100000000][0x100000000];", "the variable is too large"),
        (".global .u32 a<2>, a1;", "`a1` is defined twice"),
        (".global .u8 a<4000000000>;", "the numbered names of variables take over 262144 bytes"),
        (".global .u8 a<30000>, b<30000>;", "the numbered names of variables take over 262144 bytes"),
        (".const .texref t;", "a `.texref` must be in the `.global` space"),
        (".global .texref t[0x10000000];", "the module's initialisers span over 536870912 bytes"),
        (".global .texref t = {1};", "a reference's initialiser lists `member = value` in braces"),
        (".global .surfref s = {filter_mode = linear};", "a `.surfref` has no member `filter_mode`"),
        (".global .samplerref s = {addr_mode_0 = linear};", "the value does not suit `addr_mode_0`"),
        (".entry k(.param .b8 a[32765]) { ret; }", "the parameters take over 32764 bytes"),
    ] {
        let error = Program::load(format!("{HEADER}{text}"), Check::Lazy).expect_err(text);
        assert_eq!((error.line, error.cause.as_str()), (2, cause));
    }
    let error = Program::load(".version 8.7 .target sm_86 .address_size 32", Check::Lazy).unwrap_err();
    assert!(error.cause.contains("32-bit addresses"), "{error}");
}

#[test]
fn a_kernel_pays_only_for_what_it_reaches() {
    let code = ".reg .b32 many<1000000>; ld.const.u32 many999999, [c]; ld.const.u32 r0, [c];";
    let program = Program::load(module(code), Check::Lazy).unwrap();
    let lowered = lower(&program, "k").unwrap();
    assert_eq!(lowered.hidden, [Hidden::Global(program.find_global("c").unwrap())]);
    assert_eq!((lowered.hidden_offset, lowered.module.param_bytes, lowered.module.shared_bytes), (8, 16, 0));
    let functions: Vec<_> = lowered.module.functions.values().map(|function| function.variables.len()).collect();
    assert_eq!(functions, [2]);
}

/// Instructions that are nearly right, so that changes to them get past the first checks.
const FORMS: &str = "add.sat.s32 r0,r0,r1 | mad.wide.u32 d,r0,r1,d | madc.hi.cc.u32 r0,r0,r0,r1 | bfe.s64 d,d,r0,r1
    | fma.rm.ftz.f32 x,x,x,x | fma.rn.relu.f16x2 r0,r0,r0,r1 | rcp.approx.ftz.f64 d,d | ex2.approx.f16 h,h
    | min.xorsign.abs.f32 x,x,x | cvt.rzi.sat.s8.f64 r0,d | cvt.rn.bf16x2.f32 r0,x,x | cvt.rm.f16.u64 h,d
    | cvt.rna.tf32.f32 r0,x | cvt.rn.satfinite.e4m3x2.f32 h,x,x | cvt.rn.f16x2.e5m2x2 r0,h | max.s16x2 r0,r0,r1
    | cvt.pack.sat.s4.s32.b32 r0,r0,r1,0 | vshl.s32.u32.u32.clamp r0.h1,r0.b2,r1,r1 | vmad.s32.u32.u32 r0,-r0.h0,r1,r1
    | vadd4.s32.u32.s32 r0.b20,r0.b7250,r1,r1 | vset2.u32.s32.lt.add r0,r0,r1.h03,r1 | mul.rz.f32x2 d,d,d
    | set.lt.and.u32.f16x2 r0,r0,r1,p | setp.eq.b16 p|p,h,h | slct.b64.f32 d,d,d,x | lop3.or.b32 r0|p,r0,r0,r1,7,p
    | mov.b64 d,v | mov.v2.b32 v,v | mov.u64 d,g[r0] | cvta.param.u64 d,n | cvta.to.shared.u64 d,d
    | ld.acquire.gpu.global.v2.b32 v,[d+4] | st.volatile.shared.u8 [s],r0 | ld.param.u64 d,[n] | shr.s16 h,h,r0
    | atom.cas.b32 r0,[d],r0,r1 | red.add.noftz.f16 [d],h | atom.shared.add.f32 x,[r0],x | fence.sc.gpu
    | shfl.sync.up.b32 r0|p,r0,1,0,-1 | match.any.sync.b64 r0,d,-1 | redux.sync.min.s32 r0,r0,-1
    | bar.red.or.pred p,r0,r1,p | barrier.cluster.wait | mbarrier.arrive.expect_tx.b64 d,[d],r0 | elect.sync r0|p,-1
    | mbarrier.try_wait.parity.shared.b64 p,[s],r0,r1 | cp.async.ca.shared.global [s],[d],8,r0 | alloca.u64 d,d,32
    | cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s],[d],r0,[r1] | mapa.u64 d,d,r0
    | st.relaxed.gpu.v2.b32 [d],v | ld.volatile.v2.b32 v,[d] | red.max.noftz.v2.f16x2 [d],v | isspacep.param p,d
    | tex.1d.v2.f16x2.s32 v,[image,d,{r0}] | txq.filter_mode.b32 r0,[image] | istypep.samplerref p,d
    | bar.red.popc.u32 r0,0,p | call (r0),f,(r1) | call (r0),d,(1),t | brx.idx r0,b | bra l | exit";
const WORDS: &str =
    "pred b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64 rn rz rm rni sat ftz
    relu approx b128 v8 v2 v4 to global shared local const param volatile relaxed release gpu and lo wide cc L2::cache_hint";
const OPERANDS: &str =
    "p !p h r0 d x v v.x g g+4 g[r0] image s n f l b t 1 -1 0.5 _ %tid %tid.x %clock64 r0|p {} {h,h} {r0,_}
    {d,d,d,d} [d] [h] [p] [n] [s+0x7fffffff] [8] () (r0) (v) (p) r0.b7 r0.h3 r0.h32 r0.b7654 -r0";

/// One of [`FORMS`], with a modifier and an operand added or replaced, or with either left alone.
fn altered_instruction() -> impl Strategy<Value = String> {
    let change = |choices: &'static str| {
        proptest::option::of((0..6usize, any::<bool>(), select(choices.split_whitespace().collect::<Vec<_>>())))
    };
    let apply = |mut parts: Vec<&'static str>, first: usize, change: Option<(usize, bool, &'static str)>| {
        if let Some((place, replace, new)) = change {
            let at = first + place % (parts.len() + 1 - first);
            parts.splice(at..parts.len().min(at + usize::from(replace)), [new]);
        }
        parts
    };
    let forms: Vec<_> = FORMS.split(" | ").map(str::trim).collect();
    (select(forms), change(WORDS), change(OPERANDS)).prop_map(move |(form, word, operand)| {
        let (words, operands) = form.split_once(' ').unwrap_or((form, ""));
        let words = apply(words.split('.').collect(), 1, word).join(".");
        format!("{words} {};", apply(operands.split_terminator(',').collect(), 0, operand).join(","))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_instruction_gives_a_diagnostic_or_valid_ir(instruction in altered_instruction()) {
        let code = format!("l: mov.u64 d, f; b: .branchtargets l, l; t: .calltargets f; @p {instruction}");
        match Program::load(module(&code), Check::Lazy).and_then(|program| lower(&program, "k")) {
            Ok(lowered) => prop_assert_eq!(verify::module(&lowered.module).map_err(|error| format!("{error}")), Ok(())),
            Err(error) => prop_assert!(error.line >= 5, "{error}"),
        }
    }
}
