//! The MessagePack in a metadata note, read where it lies. Nothing here allocates or recurses.

use rmp::Marker;
use rmp::decode::{read_array_len, read_bin_len, read_bool, read_ext_meta, read_int, read_map_len, read_str_len};

use crate::image::ImageError;
use crate::image::fields::Fields;

/// A value of a type that is not yet known.
#[derive(Clone, Copy)]
pub struct Value<'f> {
    file: Fields<'f>,
    /// What errors call it: its key, or that of the list that it is in.
    name: &'static str,
    /// From its start to the end of the note.
    bytes: &'f [u8],
}

/// A value that is a map.
pub struct Map<'f> {
    whole: Value<'f>,
    len: u32,
    entries: &'f [u8],
}

impl<'f> Value<'f> {
    pub fn root(file: Fields<'f>, name: &'static str, bytes: &'f [u8]) -> Self {
        Self { file, name, bytes }
    }

    pub fn bad(self) -> ImageError {
        self.file.bad(self.name, self.bytes)
    }

    pub fn check(self, is_sound: bool) -> Result<(), ImageError> {
        self.file.check(is_sound, self.name, self.bytes)
    }

    pub fn number(self) -> Result<u32, ImageError> {
        read_int(&mut { self.bytes }).map_err(|_| self.bad())
    }

    pub fn flag(self) -> Result<bool, ImageError> {
        read_bool(&mut { self.bytes }).map_err(|_| self.bad())
    }

    pub fn text(self) -> Result<&'f str, ImageError> {
        string(&mut { self.bytes }).and_then(|bytes| str::from_utf8(bytes).ok()).ok_or_else(|| self.bad())
    }

    pub fn map(self) -> Result<Map<'f>, ImageError> {
        let mut entries = self.bytes;
        let len = read_map_len(&mut entries).map_err(|_| self.bad())?;
        Ok(Map { whole: self, len, entries })
    }

    /// The elements of a list. The caller must stop at the first error.
    pub fn elements(self) -> Result<impl Iterator<Item = Result<Self, ImageError>>, ImageError> {
        let mut rest = self.bytes;
        let len = read_array_len(&mut rest).map_err(|_| self.bad())?;
        Ok((0..len).map(move |_| {
            let element = Self { bytes: rest, ..self };
            skip(&mut rest).map(|()| element).ok_or_else(|| element.bad())
        }))
    }
}

impl<'f> Map<'f> {
    pub fn find(&self, key: &'static str) -> Result<Option<Value<'f>>, ImageError> {
        let mut rest = self.entries;
        for _ in 0..self.len {
            let entry = Value { bytes: rest, ..self.whole };
            if string(&mut rest).ok_or_else(|| entry.bad())? == key.as_bytes() {
                return Ok(Some(Value { name: key, bytes: rest, ..entry }));
            }
            skip(&mut rest).ok_or_else(|| entry.bad())?;
        }
        Ok(None)
    }

    pub fn get(&self, key: &'static str) -> Result<Value<'f>, ImageError> {
        self.find(key)?.ok_or_else(|| self.whole.file.missing(key, self.whole.bytes))
    }
}

fn string<'f>(rest: &mut &'f [u8]) -> Option<&'f [u8]> {
    let len = read_str_len(rest).ok()?;
    rest.split_off(..len as usize)
}

/// Passes one value, with all that it holds.
fn skip(rest: &mut &[u8]) -> Option<()> {
    use Marker::*;
    let mut pending = 1u64;
    while pending > 0 {
        let (values, bytes) = match Marker::from_u8(*rest.first()?) {
            FixPos(_) | FixNeg(_) | Null | True | False => (0, 1),
            U8 | I8 => (0, 2),
            U16 | I16 => (0, 3),
            U32 | I32 | F32 => (0, 5),
            U64 | I64 | F64 => (0, 9),
            FixStr(_) | Str8 | Str16 | Str32 => (0, read_str_len(rest).ok()?),
            Bin8 | Bin16 | Bin32 => (0, read_bin_len(rest).ok()?),
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
                (0, read_ext_meta(rest).ok()?.size)
            }
            FixArray(_) | Array16 | Array32 => (u64::from(read_array_len(rest).ok()?), 0),
            FixMap(_) | Map16 | Map32 => (u64::from(read_map_len(rest).ok()?) * 2, 0),
            Reserved => return None,
        };
        *rest = rest.get(bytes as usize..)?;
        pending = (pending - 1).saturating_add(values);
    }
    Some(())
}
