//! A memory file behaves as the standard library's cursor does, and a call that fails changes nothing.

use std::io::{self, Cursor, Read as _, Seek as _, Write as _};

use arbitrary::{Result, Unstructured};
use cutover_core::memfile::{Error, MemFile};
use embedded_io::{BufRead, Read, Seek, SeekFrom, Write};

/// No file here is larger, and no allocator grants as much as [`HUGE`].
const SMALL: u64 = 1 << 12;
const HUGE: u64 = 1 << 62;

/// Takes a file's first content, and then calls.
pub fn check(bytes: &[u8]) {
    let mut input = Unstructured::new(bytes);
    let Ok(content) = input.arbitrary::<u8>().and_then(|len| input.bytes(len.into())) else { return };
    let (mut file, mut model) = (MemFile::from(content), Cursor::new(content.to_vec()));
    while !input.is_empty() && call(&mut input, &mut file, &mut model, content).is_ok() {
        assert_eq!((file.stream_position(), file.as_bytes()), (Ok(model.position()), &model.get_ref()[..]));
    }
}

/// A number that is near zero, as a signed one, or anywhere.
fn number(input: &mut Unstructured<'_>) -> Result<u64> {
    if input.ratio(7, 8)? { Ok(i64::from(input.arbitrary::<i8>()?).cast_unsigned()) } else { input.arbitrary() }
}

fn call(input: &mut Unstructured<'_>, file: &mut MemFile<'_>, model: &mut Cursor<Vec<u8>>, other: &[u8]) -> Result<()> {
    let (kind, first, second) = (input.int_in_range(0..=8)?, number(input)?, number(input)?);
    let signed = first.cast_signed();
    let tail = |bytes: &[u8], from: u64| bytes.get(from as usize..).unwrap_or_default().to_vec();
    match kind {
        0 => {
            let [mut got, mut expected] = [0; 2].map(|_| vec![0; first as u8 as usize]);
            assert_eq!((file.read(&mut got).ok(), got), (model.read(&mut expected).ok(), expected));
        }
        1 => {
            let bytes = input.bytes(first as usize % 32)?;
            write(model, bytes, || file.write(bytes));
        }
        2 => {
            let bytes: Vec<u8> = tail(other, first).into_iter().take(second as usize).collect();
            write(model, &bytes, || file.copy_range(&other.into(), first, second).map(|len| len as usize));
        }
        3 => assert_eq!(file.seek(SeekFrom::Start(first)).ok(), model.seek(io::SeekFrom::Start(first)).ok()),
        4 => assert_eq!(file.seek(SeekFrom::End(signed)).ok(), model.seek(io::SeekFrom::End(signed)).ok()),
        5 => assert_eq!(file.seek(SeekFrom::Current(signed)).ok(), model.seek(io::SeekFrom::Current(signed)).ok()),
        6 if first >= HUGE => assert_eq!(file.truncate(first), Err(Error::OutOfMemory)),
        6 => {
            file.truncate(first % SMALL).unwrap();
            model.get_mut().resize((first % SMALL) as usize, 0);
        }
        7 => {
            let expected = first.checked_add(second).and_then(|end| model.get_ref().get(first as usize..end as usize));
            assert_eq!(file.slice(first, second).ok().as_ref().map(MemFile::as_bytes), expected);
        }
        _ => {
            let rest = tail(model.get_ref(), model.position());
            assert_eq!(file.fill_buf().unwrap(), rest);
            file.consume(first as usize);
            model.set_position(model.position() + first.min(rest.len() as u64));
        }
    }
    Ok(())
}

fn write(model: &mut Cursor<Vec<u8>>, bytes: &[u8], write: impl FnOnce() -> Result<usize, Error>) {
    match model.position() {
        _ if bytes.is_empty() => assert_eq!(write(), Ok(0)),
        ..SMALL => assert_eq!(write().ok(), model.write(bytes).ok()),
        HUGE.. => assert_eq!(write(), Err(Error::OutOfMemory)),
        _ => {}
    }
}
