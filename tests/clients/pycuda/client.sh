# shellcheck shell=bash disable=SC2154

version=2025.1.2

# PyPI has only the source, which takes minutes to compile with its copy of Boost.
install_pycuda() {
    install pycuda from_conda_forge "pycuda=$version" python=3.14.8 numpy=2.5.5 pytools=2026.1.1 pytest=9.1.1 \
        cuda-version=12.9 cuda-nvcc-impl=12.9.86 cuda-cudart-dev cuda-cccl libcurand-dev
    python=$toolkits/pycuda/bin/python
}

with_nvcc() {
    PATH=$toolkits/pycuda/bin:$PATH CUDA_ROOT=$work "$@"
}

check() {
    install_pycuda
    with_nvcc launch "$python" "$here/check.py"
}

tests_from_source_archive() {
    local folder=$1
    python3 -m pip download --quiet --disable-pip-version-check --no-deps --no-binary pycuda --dest "$folder" "$2"
    tar --extract --file "$folder"/pycuda-*.tar.gz --directory "$folder" --strip-components 1 \
        --wildcards --no-wildcards-match-slash '*/test/test_*.py'
}

suite() {
    install_pycuda
    install pycuda-tests tests_from_source_archive "pycuda==$version"
    # PyCUDA looks for the device runtime where NVIDIA's own installer puts it.
    ln --symbolic --force --no-dereference "$toolkits/pycuda/targets/x86_64-linux/lib" lib64
    # Some tests fill the device and copy it to the host, and both are this machine's memory.
    ulimit -d $((6 << 20))
    cd "$toolkits/pycuda-tests" || return
    with_nvcc run_pytest test "$@"
}
