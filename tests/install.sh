#!/usr/bin/env bash
# Shows that an installed `cutover` stands alone: it installs the last commit with
# `cargo install --git`, deletes the checkout and the build folder, and then runs CUDA programs.
#
# It makes a full release build, and needs cuda-13.2 from setup-toolkits.sh.
set -euo pipefail

repository=$(cd "$(dirname "$0")/.." && pwd)
nvcc=${CUTOVER_TOOLKITS:-$HOME/.cache/cutover-toolkits}/cuda-13.2/bin/nvcc
if [[ ! -x $nvcc ]]; then
    echo "$0: $nvcc is missing; run tests/setup-toolkits.sh cuda-13.2" >&2
    exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir build

# Cargo checks a URL out under its home. A home of our own lets us delete that copy too, and the
# links keep the user's settings and downloaded crates.
mkdir build/cargo-home
for shared in config.toml config registry; do
    if [[ -e ${CARGO_HOME:-$HOME/.cargo}/$shared ]]; then
        ln -s "${CARGO_HOME:-$HOME/.cargo}/$shared" build/cargo-home/
    fi
done

git init --quiet build/checkout
git -C build/checkout fetch --quiet --update-shallow "$repository" HEAD
git -C build/checkout checkout --quiet --detach FETCH_HEAD
"$nvcc" -std=c++17 build/checkout/tests/programs/odd_blocks.cu -o program
CARGO_HOME=$scratch/build/cargo-home cargo install --locked --git "file://$scratch/build/checkout" \
    --target-dir build/target --root installed cutover
rm -rf build

export XDG_CACHE_HOME=$scratch/cache
unset LD_LIBRARY_PATH LD_PRELOAD
for backend in cpu interp; do
    installed/bin/cutover run --backend "$backend" -- ./program | grep '^passed'
done
installed/bin/cutover run -- nvidia-smi -L | grep '^GPU 0: Cutover'
installed/bin/cutover demo
test -s cutover-demo.png
echo "The installed command works without its checkout."
