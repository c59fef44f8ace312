#!/usr/bin/env bash
# Boots the image on x86-64 and AArch64, runs the C example on the library without std, and builds core for three more
# targets. With --release the images are optimised for size, and their sizes are printed.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/toolkits.sh
source tests/toolkits.sh

tests/setup-toolkits.sh rust-src qemu
profile=bare-metal
if [[ ${1-} == --release ]]; then
    profile=bare-metal-release
fi
built=${CARGO_TARGET_DIR:-target}

# Builds `core` and `alloc` from source, so the toolchain needs no extra target and is left as it is.
build() {
    RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$toolkits/rust-src/lib/rustlib/src/rust/library \
        cargo build -Zbuild-std=core,alloc --locked --profile "$profile" "$@"
}

# boot ARCHITECTURE QEMU_OPTION...
boot() {
    local image=$built/$1-unknown-none/$profile/cutover-bare-metal status=0 printed line
    printed=$(QEMU_MODULE_DIR=$toolkits/qemu/usr/lib/x86_64-linux-gnu/qemu \
        timeout 120 "$toolkits/qemu/qemu-system-$1" -accel tcg -display none -nic none -no-reboot \
        -serial stdio -kernel "$image" "${@:2}" </dev/null) || status=$?
    echo "$printed"
    ((status == 43)) || fail "the $1 image ended with the status $status"
    for line in 'an export table gave' 'overwrite: illegal address' 'spin: the launch has taken all' \
        'the kernel reversed' 'Cutover interpreter' '/launches: 1'; do
        [[ $printed == *"$line"* ]] || fail "the $1 image did not print '$line'"
    done
    echo "The $1 image passed. It has $(stat --format %s "$image") bytes."
}

run_c_example() {
    local prefix=$built/without-std
    ffi/embed/install.sh --no-std "$built/x86_64-unknown-none/$profile/libcutover.a" "$prefix"
    # shellcheck disable=SC2046 # They are several words.
    cc -Wall -Wextra -Werror -DWITHOUT_STD -Wl,--gc-sections ffi/embed/example.c -o "$prefix/example" \
        $(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs cutover)
    [[ $("$prefix/example") == '3 23 33 43'*'the launch was cancelled' ]] || fail "the C example failed without std"
    echo "The C example passed without std."
}

build --target={x86_64,aarch64}-unknown-none -p cutover-bare-metal -p cutover-embed-c -p cutover-remote \
    --no-default-features --features cutover-bare-metal/image
boot x86_64 -device isa-debug-exit,iobase=0xf4,iosize=4
boot aarch64 -M virt -cpu cortex-a72 -semihosting
run_c_example
if [[ $profile == bare-metal ]]; then
    build --target={thumbv7em-none-eabihf,riscv64gc-unknown-none-elf,wasm32v1-none} -p cutover-core
fi
