//! The codecs of fatbin entries and of offload bundles.
//!
//! A stream must give exactly the length that its header states. Decoding stops soon after passing
//! that length, and a short stream cannot claim memory that it could never fill.

use alloc::vec;
use alloc::vec::Vec;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use ruzstd::encoding::CompressionLevel;

/// One byte of an LZ4 block lengthens a match by this much at most.
const LZ4_MAX_RATIO: usize = 255;

/// How an entry's payload is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// As it is.
    None,
    /// One LZ4 block with no frame: the default of nvcc 12.
    Lz4,
    /// One zstd frame: the default of nvcc 13.
    Zstd,
}

impl Compression {
    pub(super) fn pack(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::None => bytes.to_vec(),
            Self::Lz4 => lz4_flex::block::compress(bytes),
            Self::Zstd => ruzstd::encoding::compress_to_vec(bytes, CompressionLevel::Fastest),
        }
    }

    /// The content, if it is `len` bytes long.
    pub(super) fn unpack(self, packed: &[u8], len: usize) -> Option<Vec<u8>> {
        let bytes = match self {
            Self::None => Some(packed.to_vec()),
            Self::Lz4 => unpack_lz4(packed, len),
            Self::Zstd => unpack_zstd(packed, len),
        };
        bytes.filter(|bytes| bytes.len() == len)
    }
}

fn unpack_lz4(packed: &[u8], max_len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; max_len.min(packed.len().saturating_mul(LZ4_MAX_RATIO))];
    let len = lz4_flex::block::decompress_into(packed, &mut bytes).ok()?;
    bytes.truncate(len);
    Some(bytes)
}

pub(super) fn unpack_zlib(packed: &[u8], max_len: usize) -> Option<Vec<u8>> {
    miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed, max_len).ok()
}

pub(super) fn unpack_zstd(mut packed: &[u8], max_len: usize) -> Option<Vec<u8>> {
    // A new decoder's buffer grows with its output, whatever window the frame asks for.
    let mut decoder = FrameDecoder::new();
    decoder.set_max_window_size(decoder.max_window_size().max(max_len as u64));
    decoder.init(&mut packed).ok()?;
    let finished = decoder.decode_blocks(packed, BlockDecodingStrategy::UptoBytes(max_len.saturating_add(1))).ok()?;
    if finished { decoder.collect() } else { None }
}
