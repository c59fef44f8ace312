//! `nvmlReturn_t`.

use std::ffi::CStr;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

pub type Result<T> = std::result::Result<T, Status>;

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)+) => {
        impl Status {
            $(pub const $name: Self = Self($code);)+

            pub fn text(self) -> &'static CStr {
                match self {
                    $(Self::$name => $text,)+
                    _ => c"Unknown Error",
                }
            }
        }
    };
}

statuses! {
    SUCCESS = 0, c"Success";
    UNINITIALIZED = 1, c"Uninitialized";
    INVALID_ARGUMENT = 2, c"Invalid Argument";
    NOT_SUPPORTED = 3, c"Not Supported";
    NOT_FOUND = 6, c"Not Found";
    INSUFFICIENT_SIZE = 7, c"Insufficient Size";
    DRIVER_NOT_LOADED = 9, c"Driver Not Loaded";
    ARGUMENT_VERSION_MISMATCH = 25, c"Argument Version Mismatch";
}
