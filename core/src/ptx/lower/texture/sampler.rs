//! Addressing and filtering, as in the CUDA Programming Guide's "Texture Fetching".
//!
//! A filter is a loop over levels and corners that runs once where the texture has no filter, so
//! each instruction holds one copy of the code that reads a texel.

use alloc::vec;
use alloc::vec::Vec;
use core::array;

use super::cube::Face;
use super::geometry::{Geometry, Site};
use super::object::{Level, Mutable, Object, count_up_to, field};
use super::texel::{self, Texel, floor, to_float};
use crate::ir::emit::Bits;
use crate::ir::{Binary, Unary};
use crate::ptx::lower::numeric::approximate::log2;
use crate::texture::{AddressMode, CUBE_FACES, Conversion};

/// A filter's weights have eight fractional bits.
const WEIGHT_STEPS: f64 = 256.0;
/// Beyond every texture, but with room to add offsets in 32 bits.
const FAR: f64 = (1 << 30) as f64;

/// A lookup at one place in one texture.
pub struct Sampler<'e> {
    object: Object<'e>,
    /// What gives the filter and the address modes in place of the texture.
    separate: Option<Object<'e>>,
    /// The first slice of the layer, if there are layers.
    first_slice: Bits<'e>,
    /// For a cube, the face and the direction.
    cube: Option<(Face<'e>, [Bits<'e>; 3])>,
    /// The place in the slice or the volume.
    point: Vec<Bits<'e>>,
    /// Whole texels to add along each axis.
    offsets: Vec<Bits<'e>>,
    /// If present, a channel is 1 where it is at least this, and else 0.
    depth: Option<Bits<'e>>,
    normalised: Bits<'e>,
}

/// A place between `first` and the next texel or level.
#[derive(Clone, Copy)]
struct Between<'e> {
    first: Bits<'e>,
    fraction: Bits<'e>,
}

impl<'e> Between<'e> {
    /// Unless it is `filtered`, the place is all in the cell that holds it.
    fn new(place: Bits<'e>, filtered: Bits<'e>) -> Self {
        let rounded = place.fsub(0.5).fmul(WEIGHT_STEPS).unary(Unary::FRoundEven).fmul(1.0 / WEIGHT_STEPS);
        let fraction = rounded.fsub(rounded.unary(Unary::FFloor));
        Self { first: floor(filtered.select(rounded, place)), fraction: filtered.select(fraction, 0.0) }
    }

    /// The weight of `first + step`, where `step` is 0 or 1.
    fn weight(self, step: Bits<'e>) -> Bits<'e> {
        self.fraction.unless(step.eq(0), self.fraction.like(1.0).fsub(self.fraction))
    }
}

impl<'e> Sampler<'e> {
    pub fn new(geometry: Geometry, site: Site<'e>, offsets: Option<Vec<Bits<'e>>>, depth: Option<Bits<'e>>) -> Self {
        let Site { object, sampler: separate, layer, mut point } = site;
        let zero = object.emit.word(0);
        let mut first_slice = layer.map_or(zero, |layer| layer.umin(field!(object, layers).smax(1) - 1));
        let normalises = |object: Object<'e>| field!(object, normalised_coordinates).ne(0);
        let mut normalised = separate.map_or(normalises(object), |sampler| normalises(object) & normalises(sampler));
        let cube = geometry.cube.then(|| {
            let direction = [point[0], point[1], point[2]];
            let face = Face::toward(direction);
            (point, normalised) = (face.project(direction).into(), zero.eq(0));
            first_slice = first_slice * u64::from(CUBE_FACES);
            (face, direction)
        });
        let offsets = offsets.unwrap_or_else(|| vec![zero; point.len()]);
        Self { object, separate, first_slice, cube, point, offsets, depth, normalised }
    }

    /// The texel at integer coordinates.
    pub fn exact(&self, level: Option<Bits<'e>>) -> Texel<'e> {
        let level = level.map_or_else(|| self.object.base_level(), |index| self.object.level(index));
        let indices = self.point.iter().zip(&self.offsets).map(|(&index, &offset)| index + offset);
        self.texel(level, indices.collect())
    }

    /// The filtered value at a level of detail, or in the base level.
    pub fn sample(&self, detail: Option<Bits<'e>>) -> Texel<'e> {
        let (object, emit) = (self.object, self.object.emit);
        let sums: [_; 4] = array::from_fn(|_| Mutable::new(emit, emit.word(0)));
        let Some(detail) = detail else {
            self.add_level(object.base_level(), emit.word(0).like(1.0), sums);
            return sums.map(Mutable::get);
        };
        let detail = detail.fadd(field!(object, level_bias));
        let detail = clamp(detail, field!(object, level_range[0]), field!(object, level_range[1]));
        let filters = field!(object, filters_levels);
        let levels = Between::new(detail.fadd(0.5), filters.ne(0));
        count_up_to(emit, filters, |step| self.add_level(object.level(levels.first + step), levels.weight(step), sums));
        sums.map(Mutable::get)
    }

    /// One channel of the four texels that a linear filter would use, in the order of `tld4`.
    pub fn gather(&self, channel: usize) -> Texel<'e> {
        let level = self.object.base_level();
        let axes = self.locate(level, self.object.emit.word(0).eq(0));
        [[0, 1], [1, 1], [1, 0], [0, 0]].map(|steps: [u64; 2]| {
            let indices = axes.iter().zip(steps).map(|(axis, step)| axis.first + step);
            self.texel(level, self.repeat(level, indices))[channel]
        })
    }

    /// The level of detail for the coordinates' rates of change along a screen's two axes.
    pub fn detail_of(&self, slopes: [Vec<Bits<'e>>; 2]) -> Bits<'e> {
        let size = self.object.base_level().size;
        let [across, down] = slopes.map(|slope| {
            let slope = match self.cube {
                Some((face, direction)) => face.project_slope(direction, [slope[0], slope[1], slope[2]]).into(),
                None => slope,
            };
            let texels = slope.into_iter().zip(size).map(|(change, size)| change.fmul(to_float(size)));
            texels.fold(self.object.emit.word(0), |square, texels| texels.fma(texels, square))
        });
        log2(across.binary(Binary::FMax, down), true).fmul(0.5)
    }

    fn add_level(&self, level: Level<'e>, level_weight: Bits<'e>, sums: [Mutable<'e>; 4]) {
        let filters = self.filters_texels();
        let axes = self.locate(level, filters.ne(0));
        count_up_to(self.object.emit, filters * ((1 << axes.len()) - 1), |corner| {
            let steps: Vec<_> = (0..axes.len() as u64).map(|axis| (corner >> axis) & 1).collect();
            let corner = axes.iter().zip(steps);
            let weight = corner.clone().fold(level_weight, |weight, (axis, step)| weight.fmul(axis.weight(step)));
            let texel = self.texel(level, self.repeat(level, corner.map(|(axis, step)| axis.first + step)));
            // A lone texel keeps its bits, which may be an integer's, and one without weight may be infinite.
            let (is_alone, is_unused) = (weight.feq(1.0), weight.feq(0.0));
            for (sum, value) in sums.iter().zip(texel) {
                let before = sum.get();
                sum.set(value.fma(weight, before).unless(is_alone, value).unless(is_unused, before));
            }
        });
    }

    /// The point among a level's texels, along each axis.
    fn locate(&self, level: Level<'e>, filtered: Bits<'e>) -> Vec<Between<'e>> {
        let along = |axis: usize| {
            let x = self.point[axis];
            // Whole periods go first, while that is exact.
            let x = x.unless(self.repeats(axis), x.fmul(0.5).unary(Unary::FTrunc).fma(-2.0, x));
            let x = x.unless(self.normalised, x.fmul(to_float(level.size[axis])));
            let place = Between::new(clamp(x.unless(x.is_nan(), 0.0), x.like(-FAR), x.like(FAR)), filtered);
            Between { first: place.first + self.offsets[axis], ..place }
        };
        (0..self.point.len()).map(along).collect()
    }

    /// 1 or 0. As the driver settles for a texture's own choice, integers are not filtered.
    fn filters_texels(&self) -> Bits<'e> {
        match self.separate {
            Some(sampler) => field!(sampler, filters_texels).unless(self.object.converts(Conversion::Integer), 0),
            None => field!(self.object, filters_texels),
        }
    }

    fn has_mode(&self, axis: usize, mode: AddressMode) -> Bits<'e> {
        field!(self.separate.unwrap_or(self.object), address_modes[axis]).eq(mode as u64)
    }

    fn repeats(&self, axis: usize) -> Bits<'e> {
        let repeats = self.has_mode(axis, AddressMode::Wrap) | self.has_mode(axis, AddressMode::Mirror);
        // The driver has settled a texture's own modes.
        if self.separate.is_some() { repeats & self.normalised } else { repeats }
    }

    /// Brings indices inside along the axes that wrap or mirror.
    fn repeat(&self, level: Level<'e>, indices: impl Iterator<Item = Bits<'e>>) -> Vec<Bits<'e>> {
        let along = |(axis, index): (usize, Bits<'e>)| {
            let size = level.size[axis];
            // The index is small, and vector units divide only floats.
            let laps = floor(to_float(index).fadd(0.5).fdiv(to_float(size)));
            let wrapped = index - laps * size;
            let is_reflected = self.has_mode(axis, AddressMode::Mirror) & (laps & 1).ne(0);
            index.unless(self.repeats(axis), wrapped.unless(is_reflected, size - 1 - wrapped))
        };
        indices.enumerate().map(along).collect()
    }

    /// A texel, the nearest one, or the border colour. The channels that the format lacks are 0.
    fn texel(&self, level: Level<'e>, mut indices: Vec<Bits<'e>>) -> Texel<'e> {
        let (object, zero) = (self.object, self.object.emit.word(0));
        let face = self.cube.map_or(zero, |(face, _)| self.cross_seam(level, face, &mut indices).0);
        let mut inside = [zero, zero, (self.first_slice + face).umin(level.size[2] - 1)];
        let mut is_border = zero.ne(0);
        for (axis, index) in indices.into_iter().enumerate() {
            inside[axis] = index.smax(0).smin(level.size[axis] - 1);
            is_border = is_border | (inside[axis].ne(index) & self.has_mode(axis, AddressMode::Border));
        }
        inside[0] = inside[0] * object.texel_bytes();
        let texel = texel::read(object, level.address(inside));
        array::from_fn(|channel| {
            let is_present = zero.like(channel as u64).ult(field!(object, channels));
            let value = texel[channel].unless(is_border, field!(object, border[channel]));
            is_present.select(self.depth.map_or(value, |depth| zero.unless(depth.fle(value), 1.0)), 0)
        })
    }

    /// In a seamless cube, moves indices that are past an edge to the face beyond it.
    fn cross_seam(&self, level: Level<'e>, face: Face<'e>, indices: &mut [Bits<'e>]) -> Face<'e> {
        let size = to_float(level.size[0]);
        let direction = face.direction([indices[0], indices[1]].map(|index| to_float(index).fadd(0.5).fdiv(size)));
        let beyond = Face::toward(direction);
        let crosses = (field!(self.object, seamless) & self.filters_texels()).ne(0);
        for (index, along) in indices.iter_mut().zip(beyond.project(direction)) {
            *index = index.unless(crosses, floor(along.fmul(size)));
        }
        Face(face.0.unless(crosses, beyond.0))
    }
}

/// A NaN becomes `low`.
fn clamp<'e>(x: Bits<'e>, low: Bits<'e>, high: Bits<'e>) -> Bits<'e> {
    x.binary(Binary::FMax, low).binary(Binary::FMin, high)
}
