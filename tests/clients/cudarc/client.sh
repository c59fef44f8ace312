# shellcheck shell=bash disable=SC2154

# cudarc opens NVRTC by name.
use_nvrtc() {
    install cudarc from_pypi nvidia-cuda-nvrtc-cu12==12.9.86
    export LD_LIBRARY_PATH=$toolkits/cudarc/nvidia/cuda_nvrtc/lib
}

check() {
    cargo build --quiet --locked --manifest-path "$here/Cargo.toml" --target-dir .
    use_nvrtc
    launch debug/cudarc-check
}

# The crate as it was published, with its tests and its own lock file.
published_crate() {
    cargo vendor --quiet --locked --manifest-path "$here/Cargo.toml" "$1" >/dev/null
}

suite() {
    local source=$toolkits/cudarc-tests/cudarc program test
    install cudarc-tests published_crate "$(grep '^cudarc' "$here/Cargo.toml")"
    program=$(cargo test --lib --no-run --locked --manifest-path "$source/Cargo.toml" --target-dir . \
        --no-default-features --features std,driver,nvrtc,dynamic-loading,cuda-12090 2>&1 |
        tee --append "$log" | sed -n 's/.*Executable.*(\(.*\))$/\1/p')
    use_nvrtc
    # The ignored tests are those that need a process of their own, or two devices.
    for test in $("$program" --list --format terse "${@:-driver::}" | sed 's/: test$//'); do
        CUTOVER_DEVICES=2 run_test "$test" "$program" --include-ignored --exact "$test"
    done
}
