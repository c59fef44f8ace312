//! The faces of a cube map, which come in the order +x, -x, +y, -y, +z, -z.

use crate::ir::emit::Bits;

/// One face, by its number.
#[derive(Clone, Copy)]
pub struct Face<'e>(pub Bits<'e>);

impl<'e> Face<'e> {
    /// The face that a direction points at. Of two axes that tie, the later wins.
    pub fn toward([x, y, z]: [Bits<'e>; 3]) -> Self {
        let (on_z, on_y) = (z.fabs().fge(x.fabs()) & z.fabs().fge(y.fabs()), y.fabs().fge(x.fabs()));
        let positive_face = x.like(0).unless(on_y, 2).unless(on_z, 4);
        Self(positive_face + (x.unless(on_y, y).unless(on_z, z) >> 31))
    }

    /// Where a direction meets the face, from 0 to 1 along its rows and its columns.
    pub fn project(self, direction: [Bits<'e>; 3]) -> [Bits<'e>; 2] {
        let [s, t, out] = self.local(direction);
        [s, t].map(|along| along.fdiv(out).fma(0.5, 0.5))
    }

    /// How fast the projection of a direction moves as that changes.
    pub fn project_slope(self, direction: [Bits<'e>; 3], slope: [Bits<'e>; 3]) -> [Bits<'e>; 2] {
        let ([s, t, out], [ds, dt, dout]) = (self.local(direction), self.local(slope));
        [(s, ds), (t, dt)].map(|(along, change)| change.fsub(along.fdiv(out).fmul(dout)).fdiv(out).fmul(0.5))
    }

    /// The reverse of [`Face::project`], also for a point beyond the face's edge.
    pub fn direction(self, point: [Bits<'e>; 2]) -> [Bits<'e>; 3] {
        let [s, t] = point.map(|along| along.fma(2.0, -1.0));
        let (on_x, on_y, flip) = self.orientation();
        let out = s.like(1.0) ^ flip;
        [
            on_x.select(out, on_y.select(s, s ^ flip)),
            on_y.select(out, t.fneg()),
            on_x.select(s.fneg() ^ flip, on_y.select(t ^ flip, out)),
        ]
    }

    /// A vector's parts along the face's rows, along its columns, and out of it.
    fn local(self, [x, y, z]: [Bits<'e>; 3]) -> [Bits<'e>; 3] {
        let (on_x, on_y, flip) = self.orientation();
        [
            on_x.select(z.fneg() ^ flip, on_y.select(x, x ^ flip)),
            on_y.select(z ^ flip, y.fneg()),
            on_x.select(x, on_y.select(y, z)) ^ flip,
        ]
    }

    /// Whether it lies across x, whether across y, and a sign bit if on the negative side.
    fn orientation(self) -> (Bits<'e>, Bits<'e>, Bits<'e>) {
        ((self.0 >> 1).eq(0), (self.0 >> 1).eq(1), self.0 << 31)
    }
}
