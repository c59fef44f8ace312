//! Address modes and filters, against the formulas of the CUDA Programming Guide in doubles.

use cutover_tests::{Context, Test, ok};

use super::fixtures::*;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        test(every_mode_and_filter_follows_the_formulas),
        our_test(wild_coordinates_stay_inside),
        our_test(levels_are_chosen_and_blended),
        test(directions_pick_faces_and_texels),
        our_test(a_seamless_cube_blends_across_edges),
    ]
}

const BORDER_VALUE: f32 = -8.0;

/// The value at a point of a texture whose texels hold their own numbers.
fn expected(sizes: &[u64], sampling: &Sampling, point: &[f32]) -> f32 {
    let normalised = sampling.flags & NORMALISED != 0;
    // Each term is a texel's number, unless it is on the border, and its weight.
    let mut terms = vec![(Some(0), 1.0)];
    for axis in (0..sizes.len()).rev() {
        let size = sizes[axis] as i64;
        let x = f64::from(point[axis]) * if normalised { size as f64 } else { 1.0 };
        let steps = ((x - 0.5) * 256.0).round_ties_even() as i64;
        let (left, alpha) = (steps.div_euclid(256), steps.rem_euclid(256) as f64 / 256.0);
        let taps = match sampling.filter {
            LINEAR => vec![(left, 1.0 - alpha), (left + 1, alpha)],
            _ => vec![(x.floor() as i64, 1.0)],
        };
        let address = |index: i64| match sampling.modes[axis] {
            WRAP if normalised => Some(index.rem_euclid(size)),
            MIRROR if normalised => Some(index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size))),
            BORDER => (0..size).contains(&index).then_some(index),
            _ => Some(index.clamp(0, size - 1)),
        };
        let extend = |(outer, weight): (Option<i64>, f64)| {
            taps.iter()
                .map(move |&(index, share)| (outer.zip(address(index)).map(|(o, i)| o * size + i), weight * share))
        };
        terms = terms.into_iter().flat_map(extend).collect();
    }
    let value = |number: Option<i64>| number.map_or(BORDER_VALUE.into(), |number| number as f64);
    terms.into_iter().map(|(number, weight)| value(number) * weight).sum::<f64>() as f32
}

fn every_mode_and_filter_follows_the_formulas() {
    let _context = Context::new();
    let mut random = fastrand::Rng::with_seed(1);
    for (size, axes, coordinates) in [([5, 0, 0], 1, "a0"), ([3, 7, 0], 2, "a0, a1"), ([4, 1, 3], 3, "a0, a1, a2, a2")]
    {
        let probe = Probe::new(&format!("tex.{axes}d.v4.f32.f32 $d, [t, {{{coordinates}}}];"));
        let array = array(size, (F32, 1), 0, &counting(size[..axes].iter().product()));
        for (flags, filter) in [(0, 0), (0, LINEAR), (NORMALISED, 0), (NORMALISED, LINEAR)] {
            for first in 0..4 {
                let modes = [first, (first + 1) % 4, (first + 2) % 4];
                let sampling = Sampling { modes, filter, border: [BORDER_VALUE; 4], ..sampling(flags) };
                let scale = if flags == NORMALISED { 4096.0 } else { 1024.0 };
                let points: Vec<_> =
                    (0..70).map(|_| [(); 4].map(|()| random.i16(-5000..9000) as f32 / scale)).collect();
                // Three weights and a texel have more bits than a single.
                let tolerance = if axes == 3 { 4e-6 } else { 0.0 };
                for (point, got) in points.iter().zip(probe.reds(texture(of_array(array), sampling), &points)) {
                    let wanted = expected(&size[..axes], &sampling, point);
                    assert!((got - wanted).abs() <= tolerance, "{got}, not {wanted}, at {point:?} with {sampling:?}");
                }
            }
        }
    }
}

fn wild_coordinates_stay_inside() {
    let _context = Context::new();
    let (line, cube) = (array([2, 0, 0], (F32, 1), 0, &[3f32; 2]), array([1, 1, 6], (F32, 1), CUBEMAP, &[3f32; 6]));
    let points = [f32::NAN, f32::INFINITY, f32::MIN, 3e9, -1e-30, 0.0].map(|x| [x; 4]);
    for (geometry, array, flags) in [("3d", line, 0), ("cube", cube, 0), ("acube", cube, SEAMLESS)] {
        let probe = Probe::new(&format!("tex.{geometry}.v4.f32.f32 $d, [t, {{a0, a1, a2, a3}}];"));
        let sampling = Sampling { modes: [WRAP, MIRROR, CLAMP], filter: LINEAR, ..sampling(NORMALISED | flags) };
        assert_eq!(probe.reds(texture(of_array(array), sampling), &points), [3.0; 6], "{geometry}");
    }
}

fn levels_are_chosen_and_blended() {
    let _context = Context::new();
    let mipmap = of_mipmap(graded_mipmap([8, 4, 0], 0));
    let nearest = Sampling { level_range: [0.0, 9.0], ..sampling(NORMALISED) };
    let blended = Sampling { filter: LINEAR, mipmap_filter: LINEAR, ..nearest };
    let by_level = Probe::new("tex.level.2d.v4.f32.f32 $d, [t, {a1, a1}], a0;");
    let levels = [-1.0f32, 0.25, 1.75, 2.003, 7.0].map(|level| [level, 0.875, 0.0, 0.0]);
    assert_eq!(by_level.reds(texture(mipmap, nearest), &levels), [0.0, 0.0, 32.0, 32.0, 48.0]);
    assert_eq!(by_level.reds(texture(mipmap, blended), &levels), [0.0, 4.0, 28.0, 32.0625, 48.0]);
    let shifted = Sampling { bias: 0.5, level_range: [0.5, 2.5], ..blended };
    assert_eq!(by_level.reds(texture(mipmap, shifted), &levels), [8.0, 12.0, 36.0, 40.0, 40.0]);
    let middle = get!(u64, cuTexObjectCreate(&mipmap, &blended, &view(0, [8, 4, 0], [1, 2], [0, 0])));
    assert_eq!(by_level.reds(middle, &levels), [16.0, 20.0, 32.0, 32.0, 32.0]);
    ok!(cuTexObjectDestroy(middle));

    let by_slope = Probe::new("tex.grad.2d.v4.f32.f32 $d, [t, {a0, a0}], {a0, a1}, {a2, a3};");
    let slopes = [[0.0f32; 4], [0.25, 0.0, 0.0, 0.25], [0.25, 0.0, 0.0, 1.0], [0.25, 0.5, 0.0, 0.0]];
    assert_eq!(by_slope.reds(texture(mipmap, blended), &slopes), [0.0, 16.0, 32.0, 24.0]);

    let on_cube = Probe::new("tex.grad.cube.v4.f32.f32 $d, [t, {a0, a1, a1, a1}], {a1, a2, a1, a1}, {a1, a1, a1, a1};");
    let cube = texture(of_mipmap(graded_mipmap([8, 8, 6], CUBEMAP)), blended);
    assert_eq!(on_cube.reds(cube, &[[1.0f32, 0.0, 1.0, 0.0], [-2.0, 0.0, 1.0, 0.0]]), [32.0, 16.0]);
}

fn directions_pick_faces_and_texels() {
    let _context = Context::new();
    let cubes = texture(of_array(array([4, 4, 12], (F32, 1), CUBEMAP | LAYERED, &counting(192))), sampling(NORMALISED));
    // On each face, s = 1/2 and t = -3/2 of 2 are in column 2 of row 0.
    let (s, t) = (0.5f32, -1.5f32);
    let directions = [[2.0, -t, -s], [-2.0, -t, s], [s, 2.0, t], [s, -2.0, -t], [s, -t, 2.0], [-s, -t, -2.0]];
    let rows = directions.map(|[x, y, z]| [f32::from_bits(1), x, y, z]);
    let probe = Probe::new("tex.acube.v4.f32.f32 $d, [t, {a0, a1, a2, a3}];");
    assert_eq!(probe.reds(cubes, &rows), [98.0, 114.0, 130.0, 146.0, 162.0, 178.0]);
}

fn a_seamless_cube_blends_across_edges() {
    let _context = Context::new();
    let cube = of_array(array([2, 2, 6], (F32, 1), CUBEMAP, &counting(24)));
    let probe = Probe::new("tex.cube.v4.f32.f32 $d, [t, {a0, a1, a2, a2}];");
    // A quarter of each lies past an edge: from +x to +z, -x to +y, +y to -z, -y to +x, +z to -x, -z to -y.
    let directions: [[f32; 3]; 6] =
        [[4., 2., 3.], [-4., 3., 2.], [2., 4., -3.], [3., -4., 2.], [-3., -2., 4.], [2., -3., -4.]];
    let (own, beyond) = ([0.0f32, 5.0, 9.0, 13.0, 18.0, 22.0], [17.0, 10.0, 20.0, 2.0, 7.0, 15.0]);
    let sample = |flags| {
        let sampling = Sampling { filter: LINEAR, ..sampling(NORMALISED | flags) };
        probe.reds(texture(cube, sampling), &directions.map(|[x, y, z]| [x, y, z, 0.0]))
    };
    assert_eq!(sample(0), own);
    assert_eq!(sample(SEAMLESS), [0, 1, 2, 3, 4, 5].map(|face| 0.75 * own[face] + 0.25 * beyond[face]));
}
