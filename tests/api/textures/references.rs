//! Texture and surface references.

use std::mem::transmute;

use cutover_tests::{Buffer, Context, Module, Status, Test, ok, symbol, synchronize};

use super::fixtures::*;
use crate::support::*;

const OVERRIDE_FORMAT: u32 = 1;
const IMAGE: &str = ".global .texref image;";
const FETCH: &str = "tex.1d.v4.f32.f32 $d, [image, {a0}];";

pub fn tests() -> Vec<Test> {
    vec![
        test(settings_apply_in_any_order),
        test(linear_memory_is_bound_with_an_offset),
        test(pitched_memory_is_bound),
        test(mipmaps_are_bound),
        test(surfaces_are_bound),
        test(a_launch_sees_the_binding_of_its_time).only_on(HOSTED),
        our_test(handles_stand_for_references),
        our_test(an_initialiser_holds_until_the_host_changes_it),
        our_test(settings_that_do_not_suit_fail_the_launch),
        our_test(old_bindings_are_freed),
        our_test(references_are_found_by_name_and_kind).only_on(ONCE),
        our_test(a_bad_setting_changes_nothing).only_on(ONCE),
    ]
}

fn image_of(probe: &Probe) -> u64 {
    get!(u64, cuModuleGetTexRef(probe.0.0, c"image".as_ptr()))
}

fn line(values: &[f32]) -> u64 {
    array([values.len() as u64, 0, 0], (F32, 1), 0, values)
}

fn along(places: &[f32]) -> Vec<[f32; 4]> {
    places.iter().map(|&x| [x, 0.0, 0.0, 0.0]).collect()
}

fn settings_apply_in_any_order() {
    let _context = Context::new();
    let probe = Probe::with(IMAGE, FETCH);
    let (image, array) = (image_of(&probe), line(&[10.0, 20.0, 30.0, 40.0]));
    ok!(cuTexRefSetFilterMode(image, LINEAR));
    ok!(cuTexRefSetArray(image, array, OVERRIDE_FORMAT));
    assert_eq!(probe.reds(0, &along(&[1.0, 9.0])), [15.0, 40.0]);

    ok!(cuTexRefSetAddressMode(image, 0, WRAP));
    ok!(cuTexRefSetFlags(image, NORMALISED));
    assert_eq!(probe.reds(0, &along(&[0.25, 1.0])), [15.0, 25.0]);

    let (colour, mut found) = ([7.0f32, 6.0, 5.0, 4.0], [0f32; 4]);
    ok!(cuTexRefSetAddressMode(image, 0, BORDER));
    ok!(cuTexRefSetBorderColor(image, &colour));
    ok!(cuTexRefSetMaxAnisotropy(image, 4));
    assert_eq!(probe.reds(0, &along(&[2.0])), [7.0]);

    ok!(cuTexRefGetBorderColor(&mut found, image));
    assert_eq!(found, colour);
    assert_eq!(get!(u64, cuTexRefGetArray(image)), array);
    assert_eq!(get!(u32, cuTexRefGetAddressMode(image, 0)), BORDER);
    assert_eq!(get!(u32, cuTexRefGetFilterMode(image)), LINEAR);
    assert_eq!(get!(u32, cuTexRefGetFlags(image)), NORMALISED);
    assert_eq!(get!(u32, cuTexRefGetMaxAnisotropy(image)), 4);
    fails!(INVALID_VALUE, cuTexRefGetAddress_v2(&mut 0u64, image));
    fails!(INVALID_VALUE, cuTexRefGetMipmappedArray(&mut 0u64, image));
}

fn linear_memory_is_bound_with_an_offset() {
    let _context = Context::new();
    let probe = Probe::with(IMAGE, "tex.1d.v4.s32.s32 $d, [image, {a0}];");
    let (image, numbers) = (image_of(&probe), Buffer::from_slice(&[1i16, -2, 3, -4, 5, -6, 7, -8]));
    assert_eq!(get!(u64, cuTexRefSetAddress_v2(image, numbers.address + 4, 8)), 4);
    ok!(cuTexRefSetFormat(image, S16, 2));
    ok!(cuTexRefSetFlags(image, AS_INTEGER));
    let fetched = probe.integers(0, &[[1; 4], [2; 4], [3; 4]]);
    assert_eq!(fetched.iter().map(|texel| [texel[0], texel[1]]).collect::<Vec<_>>(), [[3, -4], [5, -6], [0, 0]]);

    let mut channels = 0u32;
    assert_eq!((get!(u32, cuTexRefGetFormat(&mut channels, image)), channels), (S16 as u32, 2));
    ok!(cuTexRefGetFormat(0, 0, image));
    assert_eq!(get!(u64, cuTexRefGetAddress_v2(image)), numbers.address);
    fails!(INVALID_VALUE, cuTexRefGetArray(&mut 0u64, image));

    ok!(cuTexRefSetAddress_v2(0, image, numbers.address, 2));
    ok!(cuTexRefSetFormat(image, S16, 1));
    assert_eq!(probe.integers(0, &[[0; 4]])[0][0], 1);
    ok!(cuTexRefSetAddress_v2(0, image, 0, 0));
    fails!(INVALID_VALUE, cuTexRefGetAddress_v2(&mut 0u64, image));
}

fn pitched_memory_is_bound() {
    let _context = Context::new();
    let probe = Probe::with(IMAGE, "tld4.r.2d.v4.f32.f32 $d, [image, {a0, a1}];");
    let (image, numbers, shape) = (image_of(&probe), Buffer::from_slice(&counting(16)), [3, 2, F32 | 1 << 32]);
    ok!(cuTexRefSetAddress2D_v3(image, &shape, numbers.address, 32));
    assert_eq!(probe.floats(0, &[[1.0f32; 4]]), [[8.0, 9.0, 1.0, 0.0]]);
    fails!(INVALID_VALUE, cuTexRefSetAddress2D_v3(image, &shape, numbers.address, 20));
    fails!(INVALID_VALUE, cuTexRefSetAddress2D_v3(image, &shape, numbers.address + 4, 32));
    fails!(INVALID_VALUE, cuTexRefSetAddress2D_v3(image, 0, numbers.address, 32));
}

fn mipmaps_are_bound() {
    // SAFETY: this is the function's signature.
    let set_bias: extern "C" fn(u64, f32) -> Status = unsafe { transmute(symbol("cuTexRefSetMipmapLevelBias")) };
    // SAFETY: as above.
    let set_range: extern "C" fn(u64, f32, f32) -> Status = unsafe { transmute(symbol("cuTexRefSetMipmapLevelClamp")) };
    let _context = Context::new();
    let probe = Probe::with(IMAGE, "tex.level.1d.v4.f32.f32 $d, [image, {a1}], a0;");
    let (image, mipmap) = (image_of(&probe), graded_mipmap([8, 0, 0], 0));
    ok!(cuTexRefSetMipmappedArray(image, mipmap, OVERRIDE_FORMAT));
    ok!(cuTexRefSetFlags(image, NORMALISED));
    ok!(cuTexRefSetMipmapFilterMode(image, LINEAR));
    assert_eq!([set_bias(image, 0.5), set_range(image, 1.0, 2.5)], [Status::SUCCESS; 2]);
    assert_eq!(probe.reds(0, &along(&[0.0, 1.0, 3.0])), [16.0, 24.0, 40.0]);

    let mut greatest = 0f32;
    assert_eq!((get!(f32, cuTexRefGetMipmapLevelClamp(&mut greatest, image)), greatest), (1.0, 2.5));
    assert_eq!(get!(f32, cuTexRefGetMipmapLevelBias(image)), 0.5);
    assert_eq!(get!(u32, cuTexRefGetMipmapFilterMode(image)), LINEAR);
    assert_eq!(get!(u64, cuTexRefGetMipmappedArray(image)), mipmap);
}

fn surfaces_are_bound() {
    let _context = Context::new();
    let probe = Probe::with(
        ".global .surfref canvas;",
        "suld.b.1d.b32.trap d0, [canvas, {0}]; suq.width.b32 d1, [canvas];
        sust.b.1d.b32.trap [canvas, {4}], a0; sured.b.add.1d.u32.trap [canvas, {8}], a0;",
    );
    let canvas = get!(u64, cuModuleGetSurfRef(probe.0.0, c"canvas".as_ptr()));
    let array = array([3, 0, 0], (U32, 1), SURFACE, &[1u32, 2, 3]);
    fails!(INVALID_VALUE, cuSurfRefGetArray(&mut 0u64, canvas));
    ok!(cuSurfRefSetArray(canvas, array, 0));
    fails!(INVALID_VALUE, cuSurfRefSetArray(canvas, array, 1));
    fails!(INVALID_VALUE, cuSurfRefSetArray(canvas, line(&[0.0]), 0));
    assert_eq!(get!(u64, cuSurfRefGetArray(canvas)), array);
    assert_eq!(probe.integers(0, &[[50; 4]]), [[1, 3, 0, 0]]);
    assert_eq!(download::<u32>(array, 3), [1, 50, 53]);
}

fn a_launch_sees_the_binding_of_its_time() {
    let _context = Context::new();
    let (probe, kernels) = (Probe::with(IMAGE, FETCH), Module::new(KERNELS));
    let (image, function) = (image_of(&probe), probe.0.function("probe"));
    let [held, free] = [(); 2].map(|()| get!(u64, cuStreamCreate(NON_BLOCKING)));
    let runs = [(held, 1.0), (held, 2.0), (free, 3.0), (held, 4.0)];
    let runs = runs.map(|(stream, value)| (stream, line(&[value]), Buffer::zeroed(16)));
    assert_eq!(synchronize(), Status::SUCCESS);

    let gate = Gate::close(kernels, held);
    for (stream, array, row) in runs {
        ok!(cuTexRefSetArray(image, array, OVERRIDE_FORMAT));
        assert_eq!(function.launch(ONE, ONE, 0, stream, &[&[0; 8], &row.argument()]), Status::SUCCESS);
    }
    ok!(cuStreamSynchronize(free));
    gate.open();
    assert_eq!(synchronize(), Status::SUCCESS);
    assert_eq!(runs.map(|(.., row)| row.read::<f32>()[0]), [1.0, 2.0, 3.0, 4.0]);
}

fn handles_stand_for_references() {
    let _context = Context::new();
    let probe = Probe::with(
        ".global .texref image; .global .u64 kept = image;
        .func (.reg .b32 width) measure(.reg .b64 handle) { txq.width.b32 width, [handle]; ret; }",
        "mov.u64 w, image; call (d0), measure, (w); istypep.texref p, w; selp.b32 d1, 1, 0, p;
        ld.global.u64 w, [kept]; call (d2), measure, (w);",
    );
    for width in [3, 5] {
        ok!(cuTexRefSetArray(image_of(&probe), line(&counting(width as u64)), OVERRIDE_FORMAT));
        assert_eq!(probe.integers(0, &[[0; 4]]), [[width, 1, width, 0]]);
    }
}

fn an_initialiser_holds_until_the_host_changes_it() {
    let _context = Context::new();
    let declared = ".global .texref image = {normalized_coords = 1, filter_mode = linear, addr_mode_0 = mirror};";
    let probe = Probe::with(declared, FETCH);
    let image = image_of(&probe);
    assert_eq!(probe.floats(0, &along(&[0.5])), [[0.0; 4]]);
    assert_eq!(get!(u32, cuTexRefGetAddressMode(image, 0)), MIRROR);
    ok!(cuTexRefSetArray(image, line(&[10.0, 20.0]), OVERRIDE_FORMAT));
    assert_eq!(probe.reds(0, &along(&[0.5, 1.75])), [15.0, 10.0]);
    ok!(cuTexRefSetFlags(image, 0));
    assert_eq!(probe.reds(0, &along(&[0.5, 1.75])), [10.0, 20.0]);
}

fn settings_that_do_not_suit_fail_the_launch() {
    let _context = Context::new();
    let probe = Probe::with(IMAGE, FETCH);
    let (image, integers) = (image_of(&probe), array([1, 0, 0], (U32, 1), 0, &[2f32.to_bits()]));
    let run = || probe.try_run(0, &along(&[0.5])).map(|row| row.read::<f32>()[0]);
    ok!(cuTexRefSetArray(image, integers, OVERRIDE_FORMAT));
    ok!(cuTexRefSetFilterMode(image, LINEAR));
    assert_eq!(run(), Err(Status::INVALID_VALUE));
    ok!(cuTexRefSetFormat(image, F32, 2));
    assert_eq!(run(), Err(Status::INVALID_VALUE));
    ok!(cuTexRefSetFormat(image, F32, 1));
    assert_eq!(run(), Ok(2.0));

    ok!(cuArrayDestroy(integers));
    ok!(cuTexRefSetFilterMode(image, 0));
    assert_eq!(run(), Ok(0.0));
}

fn old_bindings_are_freed() {
    let _context = Context::new();
    let (array, free) = (line(&[1.0]), || get!(u64, cuMemGetInfo_v2(&mut 0u64)));
    let at_first = free();
    let probe = Probe::with(IMAGE, FETCH);
    let rebind = || {
        ok!(cuTexRefSetArray(image_of(&probe), array, OVERRIDE_FORMAT));
        free()
    };
    assert_eq!([rebind(); 3], [(); 3].map(|()| rebind()));
    ok!(cuModuleUnload(probe.0.0));
    assert_eq!(free(), at_first);
}

fn references_are_found_by_name_and_kind() {
    let _context = Context::new();
    let probe = Probe::with(".global .texref image; .global .surfref canvas; .global .u32 plain;", "");
    let (module, image) = (probe.0.0, image_of(&probe));
    assert_eq!(image_of(&probe), image);
    for name in [c"canvas", c"plain", c"probe", c"absent"] {
        fails!(NOT_FOUND, cuModuleGetTexRef(&mut 0u64, module, name.as_ptr()));
    }
    fails!(NOT_FOUND, cuModuleGetSurfRef(&mut 0u64, module, c"image".as_ptr()));
    fails!(NOT_FOUND, cuModuleGetGlobal_v2(&mut 0u64, &mut 0u64, module, c"image".as_ptr()));
    fails!(INVALID_VALUE, cuModuleGetTexRef(0, module, c"image".as_ptr()));
    fails!(INVALID_VALUE, cuSurfRefGetArray(&mut 0u64, image));
    fails!(INVALID_VALUE, cuTexRefDestroy(image));

    let (created, function) = (get!(u64, cuTexRefCreate()), probe.0.function("probe").0);
    ok!(cuTexRefSetFlags(created, SRGB));
    assert_eq!(get!(u32, cuTexRefGetFlags(created)), SRGB);
    ok!(cuParamSetTexRef(function, -1, image));
    fails!(INVALID_VALUE, cuParamSetTexRef(function, 0, image));
    fails!(INVALID_VALUE, cuParamSetTexRef(function, -1, created));

    let canvas = get!(u64, cuModuleGetSurfRef(module, c"canvas".as_ptr()));
    fails!(INVALID_VALUE, cuTexRefSetFlags(canvas, 0));
    ok!(cuTexRefDestroy(created));
    ok!(cuModuleUnload(module));
    for stale in [image, created].into_iter().chain(MADE_UP) {
        fails!(INVALID_VALUE, cuTexRefSetFlags(stale, 0));
        fails!(INVALID_VALUE, cuTexRefGetFlags(&mut 0u32, stale));
    }
}

fn a_bad_setting_changes_nothing() {
    let _context = Context::new();
    let probe = Probe::with(IMAGE, FETCH);
    let (image, array, memory) = (image_of(&probe), line(&[10.0, 20.0]), Buffer::zeroed(64));
    ok!(cuTexRefSetArray(image, array, OVERRIDE_FORMAT));
    fails!(INVALID_VALUE, cuTexRefSetArray(image, line(&[0.0]), 0));
    fails!(INVALID_VALUE, cuTexRefSetArray(image, MADE_UP[0], OVERRIDE_FORMAT));
    fails!(INVALID_VALUE, cuTexRefSetMipmappedArray(image, array, OVERRIDE_FORMAT));
    fails!(INVALID_VALUE, cuTexRefSetAddress_v2(0, image, memory.address + 4, 4));
    fails!(INVALID_VALUE, cuTexRefSetAddress_v2(0, image, memory.address, 68));
    fails!(INVALID_VALUE, cuTexRefSetFormat(image, F32, 3));
    fails!(INVALID_VALUE, cuTexRefSetAddressMode(image, 3, WRAP));
    fails!(INVALID_VALUE, cuTexRefSetAddressMode(image, 0, 4));
    fails!(INVALID_VALUE, cuTexRefGetAddressMode(&mut 0u32, image, -1));
    fails!(INVALID_VALUE, cuTexRefSetFilterMode(image, 2));
    fails!(INVALID_VALUE, cuTexRefSetMipmapFilterMode(image, 2));
    fails!(INVALID_VALUE, cuTexRefSetFlags(image, 0x100 | NORMALISED));
    fails!(INVALID_VALUE, cuTexRefSetBorderColor(image, 0));
    assert_eq!(probe.reds(0, &along(&[0.75, 2.5])), [10.0, 20.0]);
}
