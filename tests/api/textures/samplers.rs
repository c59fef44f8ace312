//! Separate samplers, and references as a kernel's parameters.

use cutover_tests::{Buffer, Context, Module, Test};

use super::fixtures::*;
use crate::support::*;

const INDEPENDENT: &str = ".target texmode_independent\n";

pub fn tests() -> Vec<Test> {
    vec![our_test(a_sampler_overrides_its_texture), our_test(objects_are_passed_as_references)]
}

fn a_sampler_overrides_its_texture() {
    let _context = Context::new();
    let (values, shape) = ([10.0f32, 20.0, 30.0, 40.0], [4, 0, 0]);
    let (floats, integers) = (array(shape, (F32, 1), 0, &values), array(shape, (U32, 1), 0, &values));
    let own = Sampling { modes: [BORDER; 3], ..sampling(NORMALISED) };
    let [floats, integers] = [floats, integers].map(|array| texture(of_array(array), own));
    for (members, texture, wanted) in [
        ("", floats, [30.0, 40.0]),
        ("filter_mode = linear, addr_mode_0 = wrap", floats, [25.0, 15.0]),
        ("filter_mode = linear, addr_mode_0 = wrap", integers, [30.0, 20.0]),
        ("addr_mode_0 = mirror", floats, [30.0, 20.0]),
        ("addr_mode_0 = clamp_to_border", floats, [30.0, 0.0]),
        ("addr_mode_0 = clamp_ogl", floats, [30.0, 40.0]),
        ("force_unnormalized_coords = 1, addr_mode_0 = wrap", floats, [10.0, 40.0]),
    ] {
        let declared = format!("{INDEPENDENT}.global .samplerref sampler = {{{members}}};");
        let probe = Probe::with(&declared, "tex.1d.v4.f32.f32 $d, [t, sampler, {a0}];");
        assert_eq!(probe.reds(texture, &[[0.5f32; 4], [4.25; 4]]), wanted, "{members}");
    }
}

fn objects_are_passed_as_references() {
    let _context = Context::new();
    let module = Module::new(format!(
        "{HEADER}{INDEPENDENT}
        .entry blur(.param .u32 x, .param .texref from, .param .samplerref how, .param .surfref to, .param .u64 out) {{
            .reg .b32 r<4>; .reg .b64 handle, address;
            ld.param.b32 r0, [x];
            tex.1d.v4.f32.f32 {{r0, r1, r2, r3}}, [from, how, {{r0}}];
            sust.b.1d.b32.trap [to, {{0}}], r0;
            mov.u64 handle, from; txq.width.b32 r0, [handle]; txq.filter_mode.b32 r1, [how];
            ld.param.u64 address, [out]; st.global.v2.b32 [address], {{r0, r1}};
        }}"
    ));
    let (source, target) = (array([3, 0, 0], (F32, 1), 0, &counting(3)), array([1, 0, 0], (F32, 1), SURFACE, &[0f32]));
    let [from, how] = [0, LINEAR].map(|filter| texture(of_array(source), Sampling { filter, ..sampling(0) }));
    let (out, [from, how, to]) = (Buffer::zeroed(8), [from, how, surface(target)].map(u64::to_le_bytes));
    module.function("blur").run(ONE, ONE, 0, &[&2f32.to_le_bytes(), &from, &how, &to, &out.argument()]);
    assert_eq!((download::<f32>(target, 1), out.read::<u32>()), (vec![1.5], vec![3, 1]));
}
