//! The API's enumerations, as Rust's.

/// Declares an enumeration whose values are the API's, and that a caller's number can be tried as.
macro_rules! codes {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name {
            $($(#[$doc])* $variant = $code,)*
        }

        impl TryFrom<u32> for $name {
            type Error = $crate::driver::Error;

            fn try_from(code: u32) -> $crate::driver::Result<Self> {
                match code {
                    $($code => Ok(Self::$variant),)*
                    _ => Err($crate::driver::Error::InvalidValue),
                }
            }
        }
    };
}

pub(super) use codes;
