//! Reading an object's descriptor.

use core::array;
use core::mem::offset_of;

use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Access, Op, Space, Type, Variable};
use crate::texture::{self, Conversion, Descriptor};

/// Loads a `b32` field of a descriptor, or one element of a field.
macro_rules! field {
    ($object:expr, $name:ident) => {
        field!($object, $name[0])
    };
    ($object:expr, $name:ident[$index:expr]) => {
        $object.word(core::mem::offset_of!($crate::texture::Descriptor, $name), $index)
    };
}

pub(super) use field;

/// A texture, a sampler or a surface.
#[derive(Clone, Copy)]
pub struct Object<'e> {
    pub emit: &'e Emitter,
    pub handle: Bits<'e>,
}

/// A [`texture::Level`].
#[derive(Clone, Copy)]
pub struct Level<'e> {
    address: Bits<'e>,
    pitch: Bits<'e>,
    pub size: [Bits<'e>; 3],
    pub depth: Bits<'e>,
}

impl<'e> Object<'e> {
    pub fn load(self, address: Bits<'e>, offset: usize, ty: Type) -> Bits<'e> {
        self.emit.push(Op::Load(global(address, offset)), ty)
    }

    pub fn word(self, offset: usize, index: usize) -> Bits<'e> {
        self.load(self.handle, offset + index * size_of::<u32>(), Type::B32)
    }

    pub fn converts(self, conversion: Conversion) -> Bits<'e> {
        field!(self, conversion).eq(conversion as u64)
    }

    pub fn texel_bytes(self) -> Bits<'e> {
        field!(self, channels) * field!(self, channel_bytes)
    }

    pub fn base_level(self) -> Level<'e> {
        self.level_at(self.handle)
    }

    /// A level, or the nearest that there is.
    pub fn level(self, index: Bits<'e>) -> Level<'e> {
        let index = index.smax(0).smin(field!(self, last_level));
        self.level_at(self.handle + (index * size_of::<texture::Level>() as u64).resize(Type::B64))
    }

    fn level_at(self, base: Bits<'e>) -> Level<'e> {
        let load = |offset, ty| self.load(base, offset_of!(Descriptor, levels) + offset, ty);
        Level {
            address: load(offset_of!(texture::Level, address), Type::B64),
            pitch: load(offset_of!(texture::Level, pitch), Type::B64),
            size: array::from_fn(|axis| load(offset_of!(texture::Level, size) + axis * size_of::<u32>(), Type::B32)),
            depth: load(offset_of!(texture::Level, depth), Type::B32),
        }
    }
}

impl<'e> Level<'e> {
    /// The address of a byte, given as its place in a row, the row and the slice.
    pub fn address(self, [byte, row, slice]: [Bits<'e>; 3]) -> Bits<'e> {
        let rows = slice * self.size[1] + row;
        self.address + rows.resize(Type::B64) * self.pitch + byte.resize(Type::B64)
    }
}

pub fn global(address: Bits<'_>, offset: usize) -> Access {
    Access::weak(Space::Global, address.value, offset as i32)
}

/// A value that branches and loops can change.
#[derive(Clone, Copy)]
pub struct Mutable<'e> {
    emit: &'e Emitter,
    variable: Variable,
}

impl<'e> Mutable<'e> {
    pub fn new(emit: &'e Emitter, initial: Bits<'e>) -> Self {
        let ty = initial.ty();
        let mutable = Self { emit, variable: emit.build(|builder| builder.function.variables.push(ty)) };
        mutable.set(initial);
        mutable
    }

    pub fn get(self) -> Bits<'e> {
        self.emit.bits(self.emit.build(|builder| builder.get(self.variable)))
    }

    pub fn set(self, value: Bits<'e>) {
        self.emit.effect(Op::Set(self.variable, value.value));
    }
}

/// Makes what `body` emits run for each `b32` from 0 up to and including `last`.
pub fn count_up_to<'e>(emit: &'e Emitter, last: Bits<'e>, body: impl FnOnce(Bits<'e>)) {
    if last.as_constant() == Some(0) {
        return body(last);
    }
    let counter = Mutable::new(emit, emit.word(0));
    emit.repeat(|| {
        let index = counter.get();
        body(index);
        counter.set(index + 1);
        index.ult(last)
    });
}
