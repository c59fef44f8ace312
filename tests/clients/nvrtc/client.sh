# shellcheck shell=bash disable=SC2154

# check_version MAJOR NVRTC NVJITLINK: the last two are the folders of their wheels.
check_version() {
    local major=$1 nvrtc=$2 nvjitlink=$3 toolkit=$toolkits/cuda-13.2/targets/x86_64-linux
    g++ -std=c++17 -shared -fPIC "$here/importer.cpp" -o "importer-$major.so" \
        -I "$nvjitlink/include" "$nvjitlink/lib/libnvJitLink.so.$major" -Wl,-rpath,"$nvjitlink/lib"
    g++ -std=c++17 "$here/check.cpp" -o "check-$major" -I "$nvrtc/include" -I "$toolkit/include" \
        "$nvrtc/lib/libnvrtc.so.$major" -Wl,-rpath,"$nvrtc/lib" -L "$toolkit/lib/stubs" -lcuda -ldl
    launch "./check-$major" "$major" "./importer-$major.so"
}

check() {
    "$repository/tests/setup-toolkits.sh" cuda-13.2
    python_for_check
    local wheels
    wheels=$(echo "$toolkits/$name"/lib/python3*/site-packages/nvidia)
    check_version 12 "$wheels/cuda_nvrtc" "$wheels/nvjitlink"
    check_version 13 "$wheels/cu13" "$wheels/cu13"
}
