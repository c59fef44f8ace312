#!/usr/bin/env bash
# Installs the outside tools that the ignored tests, the benchmark and CI use.
set -euo pipefail
# shellcheck source=tests/toolkits.sh
source "$(dirname "$0")/toolkits.sh"

default_parts=(cuda-12.9 cuda-13.2 cudart-11.8 cudart-13.5 clang-22)
nvcc_packages=(cuda-cudart-dev cuda-cudart-static cuda-driver-dev cuda-cccl)

usage() {
    cat <<END
Usage: $0 [PART]...

Parts (the first five are the default):
  cuda-12.9, cuda-13.2      nvcc and the CUDA runtime, from conda-forge
  cudart-11.8, cudart-13.5  the shared CUDA runtime alone, from PyPI
  clang-22                  clang, from conda-forge, set up to use cuda-12.9
  rocm-6.3                  AMD's HIP runtime and comgr, and LLVM's tools, from conda-forge
  rocm-7                    the same runtime and comgr with a glibc of their own, from Debian's experimental suite
  intel-opencl, pocl        the benchmark's OpenCL runtimes, from conda-forge
  level-zero                the Level Zero loader with its validation layer, and spirv-tools, from conda-forge
  rust-src                  the standard library's source for this rustc, from conda-forge
  python-lint               ruff and mypy, from PyPI

They are installed in $toolkits.
END
}

# Clang wants the layout of NVIDIA's own installer, and a header of cuRAND's whose content it does not need.
clang_with_cuda() {
    from_conda_forge "$@"
    local cuda=$1/cuda toolkit=../../cuda-12.9
    mkdir "$cuda"
    ln -s "$toolkit"/{bin,nvvm,targets/x86_64-linux/include} "$cuda"
    ln -s "$toolkit/targets/x86_64-linux/lib" "$cuda/lib64"
    touch "$cuda/curand_mtgp32_kernel.h"
}

# Unpacks packages and all that they need, from the mirror that this Debian system uses. Nothing of the system changes.
from_debian_experimental() {
    local folder=$1 apt=$1/apt mirror suite package
    shift
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    [[ $mirror ]] || fail "${folder##*/} comes from Debian, and apt knows no mirror of it. Run apt-get update on Debian."
    mkdir -p "$apt"/{lists,cache/archives}/partial "$apt/none"
    touch "$apt/status"
    for suite in sid experimental; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done >"$apt/sources.list"
    local apt_get=(apt-get -qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/none"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::State::Status=$apt/status" -o "Dir::Cache=$apt/cache")
    "${apt_get[@]}" update
    "${apt_get[@]}" install --download-only --no-install-recommends --target-release experimental "$@"
    for package in "$apt"/cache/archives/*.deb; do
        dpkg --extract "$package" "$folder"
    done
    rm -r "$apt"
    ln -s usr/lib/x86_64-linux-gnu "$folder/lib"
}

install_part() {
    case $1 in
        cuda-12.9) install "$1" from_conda_forge cuda-version=12.9 cuda-nvcc-impl=12.9.86 "${nvcc_packages[@]}" ;;
        cuda-13.2) install "$1" from_conda_forge cuda-version=13.2 cuda-nvcc-impl=13.2.51 "${nvcc_packages[@]}" ;;
        cudart-11.8) install "$1" from_pypi nvidia-cuda-runtime-cu11==11.8.89 ;;
        cudart-13.5) install "$1" from_pypi nvidia-cuda-runtime==13.5.76 ;;
        clang-22) install "$1" clang_with_cuda clang-22=22.1.0 ;;
        rocm-6.3) install "$1" from_conda_forge hip-runtime-amd=6.3.3 rocm-comgr=6.3.3 llvm-tools=19 ;;
        rocm-7) install "$1" from_debian_experimental libamdhip64-7 libamd-comgr3 ;;
        intel-opencl) install "$1" from_conda_forge intel-opencl-rt=2026.2.0 ;;
        level-zero) install "$1" from_conda_forge level-zero=1.33.1 spirv-tools=2026.4 ;;
        pocl) install "$1" from_conda_forge pocl-cpu=7.1 ;;
        rust-src) install "$1" from_conda_forge "rust-src=$(rustc --version | cut -d' ' -f2)" ;;
        python-lint) install_python "$1" "$(dirname "$0")/lint-requirements.txt" ;;
        -h | --help) usage ;;
        *)
            usage >&2
            fail "no part is named '$1'"
            ;;
    esac
}

(($#)) || set -- "${default_parts[@]}"
for part; do
    install_part "$part"
done
