//! An entry of the cache: a kernel's [`Layout`], and then its objects. Only the build that wrote one reads it.

use cutover_cache::Entry;
use cutover_llvm::Code;

use crate::abi::{ENTRY, Layout};

/// `None` if there is nothing, or nothing that loads.
pub(crate) fn read(entry: &Entry<'_>) -> Option<(Code, Layout)> {
    let content = entry.read()?;
    let (layout, objects): (_, Vec<&[u8]>) = postcard::from_bytes(&content).ok()?;
    Some((Code::load(&objects, ENTRY).ok()?, layout))
}

pub(crate) fn write(entry: &Entry<'_>, objects: &[Vec<u8>], layout: &Layout) {
    entry.write(&postcard::to_extend(&(layout, objects), Vec::new()).expect("they are plain data"));
}

/// Core's types know nothing of serde.
pub(crate) mod waits {
    use cranelift_entity::PrimaryMap;
    use cutover_core::ir::Point;
    use cutover_core::ir::resumable::{Wait, WarpOp};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Stored(#[serde(with = "StoredWait")] Wait);

    #[derive(Serialize, Deserialize)]
    #[serde(remote = "Wait")]
    enum StoredWait {
        Nothing,
        Poll,
        Barrier,
        Warp(#[serde(with = "StoredWarpOp")] WarpOp),
    }

    #[derive(Serialize, Deserialize)]
    #[serde(remote = "WarpOp")]
    enum StoredWarpOp {
        Barrier,
        Shuffle,
        Ballot,
    }

    pub(crate) fn serialize<S: Serializer>(waits: &PrimaryMap<Point, Wait>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(waits.values().copied().map(Stored))
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<PrimaryMap<Point, Wait>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().map(|Stored(wait)| wait).collect())
    }
}
