//! What comgr makes of our text, read from LLVM's disassembly.

use std::fs;
use std::process::Command;

use cutover_core::image::Limits;
use cutover_core::image::amdgpu::CodeObject;
use cutover_core::ir;
use cutover_core::memfile::MemFile;
use cutover_core::ptx::{self, Check};

use super::*;
use crate::comgr::tests::{comgr, toolkit_file};
use crate::compile::compile_with;

const CHIPS: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];
const HEADER: &str = ".version 8.7 .target sm_86 .address_size 64";

pub fn programs(chip: Chip, text: &str) -> Vec<Program> {
    let source = ptx::Program::load(format!("{HEADER} {text}"), Check::Syntax).unwrap();
    let mut options = ir::Options::default();
    (options.procedures, options.native) = (true, chip.native());
    let prepare = |entry| ir::prepare(source.lower_with(entry, &options).unwrap().module, &options).unwrap();
    source.kernels().iter().map(|entry| Program::new(&prepare(entry), chip.hardware())).collect()
}

fn object(chip: &str, text: &str) -> Vec<u8> {
    let chip = chip.parse().unwrap();
    compile_with(comgr(), &chip, &programs(chip, text), "source.ptx", None).unwrap()
}

/// What one of LLVM's tools prints about an object.
fn inspect(tool: &str, options: &[&str], object: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, object).unwrap();
    let output =
        Command::new(toolkit_file(&format!("bin/llvm-{tool}"))).args(options).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into()
}

/// A kernel whose code turns `a`, `b` and `c` into `x`. They differ by thread, and so do the addresses `p` and `s`.
fn kernel(name: &str, code: &str) -> String {
    format!(
        ".entry {name}(.param .u64 data) {{
            .reg .b64 p, y; .reg .b32 s, a, b, c, x; .reg .b16 h, i; .reg .pred t;
            .shared .b32 tile[1024];
            ld.param.u64 p, [data]; mov.u32 s, %tid.x; mad.wide.u32 p, s, 16, p; shl.b32 s, s, 2;
            ld.global.v4.b32 {{a, b, c, x}}, [p];
            {code};
            st.global.b32 [p], x;
        }}"
    )
}

/// Compiles a kernel for each piece of code, and checks its disassembly. Every word of the expectation must be there,
/// in order, in one of the spellings that `|` parts; one that starts with `!` must be nowhere.
fn assert_instructions(chips: &[&str], cases: &[(&str, &str)]) {
    let text: String = cases.iter().enumerate().map(|(index, (code, _))| kernel(&format!("k{index}"), code)).collect();
    for chip in chips {
        let listing = inspect("objdump", &["--disassemble"], &object(chip, &text));
        for (index, (code, expected)) in cases.iter().enumerate() {
            let own = listing.split_once(&format!("<k{index}>:")).unwrap().1.split(">:").next().unwrap();
            let mut rest = own;
            for word in expected.split_whitespace() {
                if let Some(unwanted) = word.strip_prefix('!') {
                    assert!(!own.contains(unwanted), "{chip}: `{code}` has {unwanted}:{own}");
                } else {
                    let found =
                        word.split('|').filter_map(|spelling| Some(rest.find(spelling)? + spelling.len())).min();
                    rest = &rest[found.unwrap_or_else(|| panic!("{chip}: `{code}` lacks {word}:{own}"))..];
                }
            }
        }
    }
}

#[test]
#[ignore = "needs ROCm"]
fn each_chip_uses_its_own_instructions() {
    assert_instructions(
        &CHIPS,
        &[
            ("shfl.sync.idx.b32 x, a, b, 31, -1", "ds_bpermute_b32 !s_cbranch"),
            ("setp.lt.s32 t, a, b; vote.sync.ballot.b32 x, t, -1", "v_cmp_lt_i32|v_cmp_gt_i32 !ds_ !s_cbranch"),
            (
                "st.shared.b32 [s], a; bar.sync 0; ld.shared.b32 x, [b]",
                "ds_write_b32|ds_store_b32 s_barrier ds_read_b32|ds_load_b32",
            ),
            ("atom.shared.add.u32 x, [s], a", "ds_add_rtn_u32"),
            ("atom.shared.add.f32 x, [s], a", "ds_add_rtn_f32"),
            ("atom.shared.inc.u32 x, [s], a", "ds_inc_rtn_u32"),
            ("atom.global.add.u32 x, [p+4], a", "global_atomic_add !cmpswap"),
            ("atom.global.exch.b32 x, [p+4], a", "global_atomic_swap !cmpswap"),
            ("atom.global.cas.b32 x, [p+4], a, b", "global_atomic_cmpswap !s_cbranch"),
            ("atom.global.max.s32 x, [p+4], a", "global_atomic_smax|global_atomic_max_i32"),
            ("atom.global.dec.u32 x, [p+4], a", "global_atomic_dec"),
            ("dp4a.u32.u32 x, a, b, c", "v_dot4_u32_u8"),
            ("dp4a.s32.s32 x, a, b, c", "v_dot4c_i32_i8|v_dot4_i32_i8|v_dot4_i32_iu8"),
            ("add.f16x2 x, a, b", "v_pk_add_f16"),
            ("fma.rn.f16x2 x, a, b, c", "v_pk_fma_f16"),
            ("mov.b32 {h, i}, a; mul.f16 h, h, i; mov.b32 x, {h, i}", "v_mul_f16|v_pk_mul_f16"),
            ("mov.b32 {h, i}, a; cvt.f32.f16 x, h", "v_cvt_f32_f16"),
            ("ex2.approx.ftz.f32 x, a", "v_exp_f32 !v_fma"),
            ("rsqrt.approx.ftz.f32 x, a", "v_rsq_f32 !v_fma"),
            ("min.f32 x, a, b", "v_min_f32|v_min_num_f32 !v_cndmask"),
            ("mul.rn.f32 x, a, b; add.rn.f32 x, x, c", "v_mul_f32 v_add_f32 !v_fma !v_mad_f32"),
            ("mov.u64 y, %globaltimer; cvt.u32.u64 x, y", "s_memrealtime|MSG_RTN_GET_REALTIME"),
        ],
    );
}

#[test]
#[ignore = "needs ROCm"]
fn llvm_is_kept_from_its_wrong_rewrites() {
    assert_instructions(
        &CHIPS,
        &[
            ("mul.rn.f32 x, a, b; cvt.rn.f16.f32 h, x; mov.b32 x, {h, h}", "v_mul_f32 v_cvt_f16_f32 !_mix"),
            ("vmax4.s32.s32.s32 x, a.b1437, b.b7762, c", "v_max_i !_sdwa"),
            ("atom.acq_rel.sys.global.add.u32 x, [p+4], 0", "global_atomic_add !global_atomic_or"),
            ("atom.acquire.gpu.global.add.u32 x, [p+4], 0", "!global_atomic_or"),
            ("atom.relaxed.gpu.global.add.u32 x, [p+4], 0", "!global_atomic_or"),
        ],
    );
}

#[test]
#[ignore = "needs ROCm"]
fn atomics_become_loops_only_where_they_may_be_lost() {
    let (device, system) = ("atom.global.or.b32 x, [p+4], a", "atom.global.sys.or.b32 x, [p+4], a");
    let guarded = [(device, "global_atomic_or"), (device, "cmpswap"), (system, "cmpswap")];
    assert_instructions(&["gfx90a", "gfx1030", "gfx1100"], &guarded);
    assert_instructions(&["gfx942", "gfx1201"], &[(device, "global_atomic_or !cmpswap"), (system, "cmpswap")]);

    let to_one_address = "ld.param.u64 y, [data]; red.global.add.f32 [y], a";
    let floats = [(to_one_address, "global_atomic_add_f32 !v_readlane"), (to_one_address, "cmpswap")];
    assert_instructions(&["gfx90a", "gfx942", "gfx1100", "gfx1201"], &floats);
}

#[test]
#[ignore = "needs ROCm"]
fn orderings_and_scopes_reach_the_caches() {
    let read_after_acquire = ".entry k(.param .u64 data) { .reg .b64 p; .reg .b32 x;
        ld.param.u64 p, [data]; fence.acq_rel.gpu; ld.global.b32 x, [p]; st.global.b32 [p+4], x; }";
    let listing = inspect("objdump", &["--disassemble"], &object("gfx1100", read_after_acquire));
    assert!(listing.contains("global_load_b32"), "it reads through the scalar cache:{listing}");

    assert_instructions(
        &["gfx1100"],
        &[
            ("ld.global.b32 x, [p+64]", "!glc !buffer_gl"),
            ("ld.volatile.global.b32 x, [p+64]", "glc !buffer_gl"),
            ("ld.acquire.cta.global.b32 x, [p+64]", "buffer_gl0_inv !buffer_gl1_inv"),
            ("ld.acquire.gpu.global.b32 x, [p+64]", "glc buffer_gl1_inv"),
            ("st.global.b32 [p+64], a; st.release.gpu.global.b32 [p+128], b", "offset:64 s_waitcnt_vscnt offset:128"),
        ],
    );
    assert_instructions(
        &["gfx942"],
        &[
            ("ld.relaxed.cta.global.b32 x, [p+64]", "sc0 !sc1"),
            ("ld.relaxed.gpu.global.b32 x, [p+64]", "sc1 !sc0"),
            ("ld.relaxed.sys.global.b32 x, [p+64]", "sc0 sc1"),
            ("membar.gl", "buffer_wbl2 buffer_inv !sc0"),
            ("membar.sys", "buffer_wbl2 sc0 sc1 buffer_inv"),
        ],
    );
}

#[test]
#[ignore = "needs ROCm"]
fn lines_are_those_of_the_ptx() {
    let text = kernel("k", "\n\ndp4a.u32.u32 x, a, b, c");
    let line = text.lines().position(|line| line.starts_with("dp4a")).unwrap() + 1;
    let listing = inspect("objdump", &["--disassemble", "--line-numbers"], &object("gfx1100", &text));
    let before = listing.split_once("v_dot4").unwrap().0;
    assert_eq!(before.rsplit_once("source.ptx:").unwrap().1.lines().next().unwrap(), line.to_string(), "{listing}");
}

#[test]
#[ignore = "needs ROCm"]
fn a_callee_that_core_keeps_is_a_function() {
    let body = "mad.lo.u32 v, v, v, 7; ".repeat(400);
    let callee = format!(
        ".func (.param .b32 r) mix(.param .b32 n) {{ .reg .b32 v; ld.param.b32 v, [n]; {body} st.param.b32 [r], v; }}"
    );
    let call = "{ .param .b32 n, r; st.param.b32 [n], x; call (r), mix, (n); ld.param.b32 x, [r]; }";
    let text = callee + &kernel("k", &(call.repeat(100) + "not.b32 x, x"));
    let listing = inspect("objdump", &["--disassemble"], &object("gfx1100", &text));
    assert_eq!(listing.matches("s_swappc_b64").count(), 100);
}

#[test]
#[ignore = "needs ROCm"]
fn users_text_stays_text() {
    let chip = "gfx1100".parse().unwrap();
    let names = ["$a$", "%b", "true", "null", "y", "main", "memcpy", "sqrtf", "v0", "exec", "_end", "_DYNAMIC"];
    let text: String = names.iter().map(|name| format!(".entry {name}() {{ ret; }}")).collect();
    let odd = "a \"b\" \\22 \u{e9}; {$0} # c";
    let object = compile_with(comgr(), &chip, &programs(chip, &text), odd, Some(odd)).unwrap();
    let symbols = inspect("nm", &["--dynamic"], &object);
    assert!(names.iter().all(|name| symbols.contains(&format!(" {name}.kd\n"))), "{symbols}");
    for section in [INTERFACE_SECTION, ".debug_line_str"] {
        let strings = inspect("readelf", &["--string-dump", section], &object);
        // The tool shows a dot for each byte that is not ASCII.
        assert!(strings.contains(&odd.replace('\u{e9}', "..")), "{strings}");
    }
}

#[test]
#[ignore = "needs ROCm"]
fn a_block_may_be_as_large_as_the_ptx_allows() {
    for (directive, threads) in [("", 1024), (".maxntid 16, 4", 64), (".reqntid 96", 96), (".maxntid 4096", 1024)] {
        let file = MemFile::from(object("gfx942", &format!(".entry k() {directive} {{ ret; }}")));
        assert_eq!(CodeObject::parse(&file, &Limits::default()).unwrap().kernels[0].max_threads, threads);
    }
}

#[test]
#[ignore = "needs ROCm"]
fn a_local_array_stays_out_of_shared_memory() {
    let code = ".local .b32 array[10]; mov.u32 c, array; add.u32 a, a, c; add.u32 b, b, c;
        st.local.b32 [a], x; ld.local.b32 x, [b]";
    assert_instructions(&["gfx90a", "gfx1100"], &[(code, "!ds_")]);
}

/// LLVM ignores or merges operations with another rounding, so core does those in software, in the one mode.
#[test]
#[ignore = "needs ROCm"]
fn the_wave_always_rounds_to_nearest_and_keeps_subnormals() {
    let code = "add.rz.ftz.f32 x, a, b; add.rp.f32 c, a, b; xor.b32 x, x, c";
    assert_instructions(&CHIPS, &[(code, "v_add_f32|v_dual_add_f32 !s_setreg !s_round_mode !s_denorm_mode")]);
    for chip in CHIPS {
        let file = MemFile::from(object(chip, &kernel("k", code)));
        let settings = CodeObject::parse(&file, &Limits::default()).unwrap().kernels[0].descriptor.compute_pgm_rsrc1;
        let [rounding, subnormals] = [12, 16].map(|bit| settings.get() >> bit & 0xf);
        assert_eq!((rounding, subnormals), (0, 0xf), "{chip}");
    }
}
