//! Compares our table with `hip-sys` at compile time. No code comes of it, so nothing links to ROCm.
//!
//! We cannot use that crate's types: they are those of HIP 5.4, and its enumerations are Rust's, for which a newer
//! value is undefined behaviour.

use std::ffi::c_void;
use std::mem::offset_of;

use hip_sys::hiprt;

use super::types::*;

/// A type that is passed as one of `hip-sys` is.
pub(super) trait Mirror {
    type Theirs;
}

pub(super) type Theirs<T> = <T as Mirror>::Theirs;

impl<T: Mirror> Mirror for *mut T {
    type Theirs = *mut T::Theirs;
}

impl<T: Mirror> Mirror for *const T {
    type Theirs = *const T::Theirs;
}

macro_rules! mirrors {
    ($($ours:ty => $theirs:ty $({ $($field:ident = $their_field:ident),* })?),* $(,)?) => {$(
        impl $crate::api::mirror::Mirror for $ours {
            type Theirs = $theirs;
        }

        const _: () = {
            assert!(size_of::<$ours>() == size_of::<$theirs>() && align_of::<$ours>() == align_of::<$theirs>());
            $($(assert!(offset_of!($ours, $field) == offset_of!($theirs, $their_field));)*)?
        };
    )*};
}

macro_rules! same_signature {
    ($name:ident($($parameter:ty),*) -> $result:ty) => {
        const _: unsafe extern "C" fn($(mirror::Theirs<$parameter>),*) -> mirror::Theirs<$result> =
            hip_sys::hiprt::$name;
    };
}

pub(super) use {mirrors, same_signature};

mirrors! {
    c_void => c_void, i8 => i8, u8 => u8, u16 => u16, i32 => i32, u32 => u32, u64 => u64, usize => usize, f32 => f32,
    Stream => hiprt::hipStream_t,
    Event => hiprt::hipEvent_t,
    Module => hiprt::hipModule_t,
    Function => hiprt::hipFunction_t,
    Physical => hiprt::hipMemGenericAllocationHandle_t,
    Location => hiprt::hipMemLocation { kind = type_, id = id },
    AccessDescription => hiprt::hipMemAccessDesc { location = location, flags = flags },
    AllocationProperties => hiprt::hipMemAllocationProp {
        kind = type_, handle_type = requestedHandleType, location = location, flags = allocFlags
    },
}
