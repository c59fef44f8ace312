# shellcheck shell=bash disable=SC2154

check() {
    "$repository/tests/setup-toolkits.sh" cuda-13.2
    python_for_check
    PATH=$toolkits/$name/bin:$toolkits/cuda-13.2/bin:$PATH
    rm -rf build
    launch cmake -S "$here" -B build -G Ninja -DCMAKE_CUDA_ARCHITECTURES=native --log-level=warning
    launch cmake --build build
    launch ctest --test-dir build --output-on-failure --no-tests=error
}
