#!/usr/bin/env bash
# Builds Cutover for AArch64 Linux, and runs a sample of its tests under QEMU.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/toolkits.sh
source tests/toolkits.sh

usage() {
    cat <<END
Usage: $0 [SUITE [ARGUMENT]...]

With no suite, it runs the sample. A SUITE is lib, compile, api, ptx, messages or random, and takes the arguments of
any test program. QEMU_CPU names the processor, which is otherwise neoverse-v1.
END
}
[[ ${1-} != -* ]] || { usage && exit; }

tests/setup-toolkits.sh rust-src aarch64-gcc aarch64-llvm qemu-user-7 qemu-user-10
target=aarch64-unknown-linux-gnu
CARGO_TARGET_DIR=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}/aarch64")
export CARGO_TARGET_DIR CARGO_PROFILE_DEV_DEBUG=0 CUTOVER_TEST_BACKENDS=${CUTOVER_TEST_BACKENDS:-cpu}
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$toolkits/aarch64-gcc/cc
export QEMU_LD_PREFIX=$toolkits/aarch64-llvm QEMU_CPU=${QEMU_CPU:-neoverse-v1}
export CUTOVER_TEST_EMULATOR=$toolkits/qemu-user-10/qemu-aarch64

# Builds std from source, so the toolchain needs no extra target. With `test` left to cargo, a suite that has its own
# harness would get another build of every package.
cargo_with_std() {
    RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$toolkits/rust-src/lib/rustlib/src/rust/library \
        cargo "$1" -Zbuild-std=std,test --locked --target "$target" "${@:2}"
}

# The build script of cutover-hip calls rustc itself, which must then be told where that std is, and that it unwinds.
lend_std() {
    cargo_with_std build --package level-zero-sys
    export RUSTC=$CARGO_TARGET_DIR/rustc
    cat >"$RUSTC" <<END
#!/usr/bin/env bash
[[ \$1 != src/comgr/* ]] || set -- "\$@" -Cpanic=unwind -L $(printf %q "$CARGO_TARGET_DIR/$target/debug/deps")
exec rustc "\$@"
END
    chmod +x "$RUSTC"
}

# Every call names the same packages, to get the same features and so build nothing twice.
cross() {
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$CUTOVER_TEST_EMULATOR cargo_with_std "$1" \
        --package=cutover{,-llvm,-cpu,-cuda,-tests} \
        --config=profile.dev.package.{cutover,clap_builder}.opt-level=0 "${@:2}"
}

# suite NAME ARGUMENT...
suite() {
    local choice=(--test "$1")
    [[ $1 != lib ]] || choice=(--lib)
    echo "== $1 on $QEMU_CPU"
    cross test --quiet --no-fail-fast "${choice[@]}" -- "${@:2}" || failed+=("$1 on $QEMU_CPU")
}

# matching SUITE PATTERN: the suites with a harness of their own take only one filter, but any number of names to skip.
matching() {
    local names skips
    names=$(cross test --quiet --test "$1" -- --list | sed -n 's/: test$//p')
    grep --quiet --extended-regexp "$2" <<<"$names" || fail "no test of $1 matches $2"
    mapfile -t skips < <(grep --invert-match --extended-regexp "$2" <<<"$names")
    suite "$1" --exact "${skips[@]/#/--skip=}"
}

sample() {
    cross build --bin cutover --test={compile,api,ptx,random}
    [[ $("$CUTOVER_TEST_EMULATOR" "$CARGO_TARGET_DIR/$target/debug/cutover" devices) == *'Cutover CPU'* ]] ||
        failed+=('cutover devices')
    suite lib
    suite compile
    matching api 'fault_lines::|transfers::megabytes'
    matching ptx 'instructions::(half|memory|warp)|kernels::(calls|control|rare_addresses|stack|wide_store)'
    CUTOVER_RANDOM_SEEDS=0..4 CUTOVER_TEST_BACKENDS=interp,cpu matching random 'seed_|halves_0|products_[17]_Procedure'
    # Armv8.0 with pages of 64 KiB, which only the older QEMU can give.
    export CUTOVER_TEST_EMULATOR=$toolkits/qemu-user-7/qemu-aarch64 QEMU_CPU=cortex-a53 QEMU_PAGESIZE=65536
    suite lib faults:: memory::
    matching ptx 'kernels::cooperation'
}

failed=()
lend_std
if (($#)); then suite "$@"; else sample; fi
((${#failed[@]} == 0)) || fail "these failed:$(printf '\n  %s' "${failed[@]}")"
