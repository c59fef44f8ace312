//! HIP's error codes, and the `CUresult` for each.

use super::types::enumeration;

enumeration!(Status = hipError_t {
    SUCCESS = 0 as hipSuccess,
    INVALID_VALUE = 1 as hipErrorInvalidValue,
    OUT_OF_MEMORY = 2 as hipErrorOutOfMemory,
    INVALID_CONFIGURATION = 9 as hipErrorInvalidConfiguration,
    INVALID_PITCH = 12 as hipErrorInvalidPitchValue,
    INVALID_SYMBOL = 13 as hipErrorInvalidSymbol,
    INVALID_DEVICE_POINTER = 17 as hipErrorInvalidDevicePointer,
    INVALID_COPY_DIRECTION = 21 as hipErrorInvalidMemcpyDirection,
    INSUFFICIENT_DRIVER = 35 as hipErrorInsufficientDriver,
    MISSING_CONFIGURATION = 52 as hipErrorMissingConfiguration,
    PRIOR_LAUNCH_FAILURE = 53 as hipErrorPriorLaunchFailure,
    INVALID_DEVICE_FUNCTION = 98 as hipErrorInvalidDeviceFunction,
    NO_DEVICE = 100 as hipErrorNoDevice,
    INVALID_IMAGE = 200 as hipErrorInvalidImage,
    INVALID_HANDLE = 400 as hipErrorInvalidHandle,
    NOT_FOUND = 500 as hipErrorNotFound,
    NOT_READY = 600 as hipErrorNotReady,
    ILLEGAL_ADDRESS = 700 as hipErrorIllegalAddress,
    LAUNCH_FAILURE = 719 as hipErrorLaunchFailure,
    UNKNOWN = 999 as hipErrorUnknown,
});

/// `CUDA_ERROR_SYSTEM_DRIVER_MISMATCH`, which HIP lacks.
const DRIVER_MISMATCH: u32 = 803;

impl Status {
    /// The `CUresult` that is nearest in meaning. Most numbers mean the same in both, but one that a later HIP adds
    /// might not.
    pub fn cuda_code(self) -> u32 {
        match self {
            Self(0..=8 | 100 | 101 | 200..=202 | 205..=219 | 300..=304 | 400 | 401 | 500 | 600)
            | Self(700..=702 | 704 | 705 | 708..=710 | 712 | 713 | 719 | 720 | 801 | 900..=908 | 910) => self.0,
            Self::INVALID_CONFIGURATION
            | Self::INVALID_PITCH
            | Self::INVALID_DEVICE_POINTER
            | Self::INVALID_COPY_DIRECTION
            | Self::MISSING_CONFIGURATION
            // HIP 7's invalid channel descriptor and texture. CUDA gives these numbers to other errors.
            | Self(911 | 912) => Self::INVALID_VALUE.0,
            Self::INVALID_SYMBOL => Self::NOT_FOUND.0,
            Self::INSUFFICIENT_DRIVER => DRIVER_MISMATCH,
            Self::PRIOR_LAUNCH_FAILURE => Self::LAUNCH_FAILURE.0,
            Self::INVALID_DEVICE_FUNCTION => Self::INVALID_HANDLE.0,
            _ => Self::UNKNOWN.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_kept_only_where_its_meaning_is() {
        for kept in [0, 1, 2, 100, 200, 209, 400, 500, 600, 700, 701, 719, 720, 801, 910, 999] {
            assert_eq!(Status(kept).cuda_code(), kept);
        }
        let changed = [(9, 1), (12, 1), (13, 500), (17, 1), (21, 1), (35, 803), (52, 1), (53, 719), (98, 400)];
        for (hip, cuda) in changed.into_iter().chain([(911, 1), (912, 1), (1052, 999), (1053, 999), (1054, 999)]) {
            assert_eq!(Status(hip).cuda_code(), cuda, "{hip}");
        }
    }

    #[test]
    fn a_number_that_only_cuda_has_is_unknown() {
        for new in [34, 220, 703, 714, 716, 800, 909, u32::MAX] {
            assert_eq!(Status(new).cuda_code(), 999, "{new}");
        }
    }
}
