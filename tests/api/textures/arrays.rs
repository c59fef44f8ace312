//! Making arrays and objects, and copies to and from arrays.

use cutover_tests::{Buffer, Context, Test, ok};

use super::fixtures::*;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        test(boxes_go_in_and_out_of_arrays),
        test(rows_go_in_and_out_of_arrays),
        our_test(a_copy_must_lie_in_its_array),
        our_test(bad_arrays_are_refused),
        our_test(the_attributes_are_the_limits_of_arrays),
        our_test(mipmap_levels_halve),
        our_test(objects_tell_what_they_were_made_from),
        our_test(bad_objects_are_refused),
        our_test(everything_is_given_back),
    ]
}

fn boxes_go_in_and_out_of_arrays() {
    let _context = Context::new();
    let source: Vec<u16> = (0..5 * 4 * 3).collect();
    let first = array([5, 4, 3], (U16, 1), 0, &source);
    let second = array([3, 3, 3], (U16, 1), 0, &[99u16; 27]);
    ok!(cuMemcpy3DAsync_v2(block(in_array(first, [4, 1, 1]), in_array(second, [2, 0, 1]), [4, 2, 2]).as_ptr(), 0));
    let mut wanted = [99u16; 27];
    for (to, from) in [(10, 27), (13, 32), (19, 47), (22, 52)] {
        wanted[to..to + 2].copy_from_slice(&[from, from + 1]);
    }
    assert_eq!(download::<u16>(second, 27), wanted);

    // Rows without gaps, in slices with gaps.
    let mut target = [0u16; 8];
    let (from, to) = (on_host(source.as_ptr(), [0, 1, 1], 4, 3), on_host(target.as_mut_ptr(), [0; 3], 4, 2));
    ok!(cuMemcpy3D_v2(block(from, to, [4, 2, 2]).as_ptr()));
    assert_eq!(target, [8, 9, 10, 11, 14, 15, 16, 17]);
}

fn rows_go_in_and_out_of_arrays() {
    let _context = Context::new();
    let [first, second] = [(); 2].map(|()| array([6, 0, 0], (U8, 1), 0, &[0u8; 6]));
    let (buffer, mut fetched) = (Buffer::from_slice(&[7u8, 8]), [0u8; 5]);
    ok!(cuMemcpyHtoA_v2(first, 1, &[1u8, 2, 3], 3));
    ok!(cuMemcpyDtoA_v2(first, 4, buffer.address, 2));
    ok!(cuMemcpyAtoA_v2(second, 1, first, 2, 4));
    ok!(cuMemcpyAtoH_v2(&mut fetched, second, 1, 5));
    ok!(cuMemcpyAtoD_v2(buffer.address, second, 2, 2));
    assert_eq!((fetched, buffer.read::<u8>()), ([2, 3, 7, 8, 0], vec![3, 7]));
    let mut pair = [0u8; 2];
    ok!(cuMemcpyHtoAAsync_v2(first, 0, &[9u8], 1, 0));
    ok!(cuMemcpyAtoHAsync_v2(&mut pair, first, 0, 2, 0));
    ok!(cuStreamSynchronize(0));
    assert_eq!(pair, [9, 1]);

    let plane = get!(u64, cuArrayCreate_v2(&[3, 2, U8 | 1 << 32]));
    upload(plane, &[0u8; 6]);
    ok!(cuMemcpy2D_v2(&[0, 0, 1, fetched.as_ptr() as u64, 0, 0, 2, 1, 0, 3, 0, 0, plane, 0, 2, 2]));
    assert_eq!(download::<u8>(plane, 6), [0, 2, 3, 0, 7, 8]);
    assert_eq!(get!([u64; 3], cuArrayGetDescriptor_v2(plane)), [3, 2, U8 | 1 << 32]);
}

fn a_copy_must_lie_in_its_array() {
    let _context = Context::new();
    let (target, source) = (array([3, 2, 2], (U16, 1), 0, &[5u16; 12]), [0u8; 512]);
    let from = on_host(source.as_ptr(), [0; 3], 8, 4);
    for (origin, size) in [
        ([0, 0, 0], [8, 1, 1]),
        ([2, 0, 0], [6, 1, 1]),
        ([1, 0, 0], [2, 1, 1]),
        ([0, 1, 0], [2, 2, 1]),
        ([0, 0, 2], [2, 1, 1]),
        ([0, 0, u64::MAX], [2, 1, 2]),
    ] {
        fails!(INVALID_VALUE, cuMemcpy3D_v2(block(from, in_array(target, origin), size).as_ptr()));
    }
    for height in [1, u64::MAX] {
        let from = on_host(source.as_ptr(), [0; 3], 8, height);
        fails!(INVALID_VALUE, cuMemcpy3D_v2(block(from, in_array(target, [0; 3]), [2, 2, 2]).as_ptr()));
    }
    fails!(INVALID_VALUE, cuMemcpyHtoA_v2(MADE_UP[1], 0, &source, 2));
    assert_eq!(download::<u16>(target, 12), [5; 12]);
}

fn bad_arrays_are_refused() {
    let _context = Context::new();
    for (size, format, flags) in [
        ([0, 0, 0], (U8, 1), 0),
        ([4, 0, 4], (U8, 1), 0),
        ([u64::MAX, 1, 1], (U8, 1), 0),
        ([4, 4, 0], (U8, 3), 0),
        ([4, 4, 0], (7, 1), 0),
        ([4, 4, 0], (0xc2, 1), 0),
        ([4, 4, 0], (U8, 1), LAYERED),
        ([4, 4, 4], (U8, 1), GATHER),
        ([4, 5, 6], (U8, 1), CUBEMAP),
        ([4, 4, 12], (U8, 1), CUBEMAP),
        ([4, 4, 8], (U8, 1), CUBEMAP | LAYERED),
        ([4, 4, 0], (U8, 1), 1 << 20),
    ] {
        fails!(INVALID_VALUE, cuArray3DCreate_v2(&mut 0u64, &descriptor(size, format, flags)));
    }
    let (block_compressed, sparse) = (0x91, 0x40);
    fails!(NOT_SUPPORTED, cuArray3DCreate_v2(&mut 0u64, &descriptor([4, 4, 0], (block_compressed, 4), 0)));
    fails!(NOT_SUPPORTED, cuArray3DCreate_v2(&mut 0u64, &descriptor([4, 4, 0], (U8, 1), sparse)));
    fails!(OUT_OF_MEMORY, cuArray3DCreate_v2(&mut 0u64, &descriptor([16_384; 3], (F32, 4), 0)));
    fails!(INVALID_HANDLE, cuArrayDestroy(MADE_UP[1]));
}

fn the_attributes_are_the_limits_of_arrays() {
    let _context = Context::new();
    for (attribute, axis, mut size, flags) in [
        (21, 0, [1, 0, 0], 0),
        (23, 1, [1, 1, 0], 0),
        (25, 1, [1, 1, 1], 0),
        (49, 2, [1, 1, 1], 0),
        (29, 2, [1, 1, 1], LAYERED),
        (42, 0, [1, 0, 1], LAYERED),
        (46, 1, [1, 1, 0], GATHER),
        (54, 2, [1, 1, 6], CUBEMAP | LAYERED),
        (55, 0, [1, 0, 0], SURFACE),
        (60, 2, [1, 1, 1], SURFACE),
    ] {
        let step = size[axis];
        size[axis] = get!(u32, cuDeviceGetAttribute(attribute, 0)).into();
        ok!(cuArray3DCreate_v2(&mut 0u64, &descriptor(size, (U8, 1), flags)));
        size[axis] += step;
        fails!(INVALID_VALUE, cuArray3DCreate_v2(&mut 0u64, &descriptor(size, (U8, 1), flags)));
    }
}

fn mipmap_levels_halve() {
    let _context = Context::new();
    for (flags, sizes) in
        [(0, &[[5, 2, 9], [2, 1, 4], [1, 1, 2], [1, 1, 1]][..]), (LAYERED, &[[5, 0, 9], [2, 0, 9], [1, 0, 9]])]
    {
        let mipmap = get!(u64, cuMipmappedArrayCreate(&descriptor(sizes[0], (U8, 2), flags), 99));
        for (level, &size) in sizes.iter().enumerate() {
            let array = get!(u64, cuMipmappedArrayGetLevel(mipmap, level));
            assert_eq!(get!([u64; 5], cuArray3DGetDescriptor_v2(array))[..4], descriptor(size, (U8, 2), 0)[..4]);
            fails!(INVALID_HANDLE, cuArrayDestroy(array));
        }
        fails!(INVALID_VALUE, cuMipmappedArrayGetLevel(&mut 0u64, mipmap, sizes.len()));
        let base = get!(u64, cuMipmappedArrayGetLevel(mipmap, 0));
        ok!(cuMipmappedArrayDestroy(mipmap));
        fails!(INVALID_HANDLE, cuArray3DGetDescriptor_v2(&mut [0u64; 5], base));
        fails!(INVALID_HANDLE, cuMipmappedArrayDestroy(mipmap));
    }
}

fn objects_tell_what_they_were_made_from() {
    let _context = Context::new();
    let (array, address) = (array([2, 0, 0], (F32, 1), SURFACE, &counting(2)), Buffer::zeroed(64).address);
    let chosen = Sampling { modes: [WRAP, BORDER, MIRROR], anisotropy: 4, border: [1.0, 2.0, 3.0, 4.0], ..sampling(0) };
    for resource in [of_array(array), of_linear(address, (U8, 4), 64), of_pitched(address, (F16, 2), [3, 2], 32)] {
        let object = texture(resource, chosen);
        assert_eq!(get!(Resource, cuTexObjectGetResourceDesc(object))[1..17], resource[1..17]);
        assert_eq!(get!(Sampling, cuTexObjectGetTextureDesc(object)), chosen);
        fails!(INVALID_VALUE, cuTexObjectGetResourceViewDesc(&mut [0u64; 14], object));
    }
    let view = view(0, [2, 0, 0], [0, 0], [0, 0]);
    let object = get!(u64, cuTexObjectCreate(&of_array(array), &chosen, &view));
    assert_eq!(get!([u64; 14], cuTexObjectGetResourceViewDesc(object))[1..], view[1..]);
    assert_eq!(get!(Resource, cuSurfObjectGetResourceDesc(surface(array)))[1], array);
}

fn bad_objects_are_refused() {
    let _context = Context::new();
    let (array, address) = (array([4, 0, 0], (U8, 1), 0, &[0u8; 4]), Buffer::zeroed(512).address);
    let mipmap = get!(u64, cuMipmappedArrayCreate(&descriptor([4, 0, 0], (U8, 1), SURFACE), 2));
    for (resource, sampling) in [
        (of_array(MADE_UP[1]), sampling(0)),
        (of_array(mipmap), sampling(0)),
        (of_mipmap(mipmap), sampling(0)),
        (of_array(array), sampling(SEAMLESS)),
        (of_array(array), sampling(1 << 20)),
        (of_array(array), Sampling { filter: LINEAR, ..sampling(AS_INTEGER) }),
        (of_array(array), Sampling { filter: 2, ..sampling(0) }),
        (of_array(array), Sampling { modes: [0, 0, 4], ..sampling(0) }),
        (of_linear(address + 4, (U8, 1), 4), sampling(0)),
        (of_linear(address, (U8, 1), 513), sampling(0)),
        (of_linear(0x1000, (U8, 1), 4), sampling(0)),
        (of_pitched(address, (U8, 1), [4, 2], 20), sampling(0)),
        (of_pitched(address, (U32, 1), [9, 2], 32), sampling(0)),
        (of_pitched(address, (U8, 1), [4, 17], 32), sampling(0)),
    ] {
        fails!(INVALID_VALUE, cuTexObjectCreate(&mut 0u64, &resource, &sampling, 0));
    }
    let (size, none, two_bytes) = ([4, 0, 0], [0, 0], 2);
    for view in [
        view(two_bytes, size, none, none),
        view(0, [3, 0, 0], none, none),
        view(0, size, [0, 1], none),
        view(0, size, none, [0, 1]),
    ] {
        fails!(INVALID_VALUE, cuTexObjectCreate(&mut 0u64, &of_array(array), &sampling(0), &view));
    }
    for resource in [of_array(array), of_mipmap(mipmap), of_linear(address, (U8, 1), 4)] {
        fails!(INVALID_VALUE, cuSurfObjectCreate(&mut 0u64, &resource));
    }
    let object = texture(of_array(array), sampling(0));
    fails!(INVALID_VALUE, cuSurfObjectDestroy(object));
    fails!(INVALID_VALUE, cuMemFree_v2(object));
    fails!(INVALID_VALUE, cuTexObjectDestroy(address));
    ok!(cuTexObjectDestroy(object));
    fails!(INVALID_VALUE, cuTexObjectDestroy(object));
}

fn everything_is_given_back() {
    let _context = Context::new();
    let free_bytes = || get!(u64, cuMemGetInfo_v2(0));
    let make = || {
        let array = array([8, 0, 0], (F32, 1), SURFACE, &counting(8));
        let mipmap = get!(u64, cuMipmappedArrayCreate(&descriptor([8, 8, 0], (U8, 1), 0), 3));
        (array, mipmap, texture(of_array(array), sampling(0)), surface(array))
    };
    let before = free_bytes();
    let (array, mipmap, texture, surface) = make();
    assert!(free_bytes() < before);
    ok!(cuArrayDestroy(array));
    ok!(cuMipmappedArrayDestroy(mipmap));
    ok!(cuTexObjectDestroy(texture));
    ok!(cuSurfObjectDestroy(surface));
    assert_eq!(free_bytes(), before);

    let inner = Context::new();
    let (array, ..) = make();
    drop(inner);
    assert_eq!(free_bytes(), before);
    fails!(INVALID_HANDLE, cuArrayDestroy(array));
}
