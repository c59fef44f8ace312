// A library that imports nvJitLink's versioned symbols, as cuSPARSE does.
#include <nvJitLink.h>

#include "shared.h"

void link_cubin(const std::vector<std::string> &inputs, Options options, std::string &cubin) {
    nvJitLinkHandle link;
    CHECK(nvJitLinkCreate(&link, options.size(), options.data()));
    for (auto &input : inputs) CHECK(nvJitLinkAddData(link, NVJITLINK_INPUT_ANY, input.data(), input.size(), "input"));
    CHECK(nvJitLinkComplete(link));
    cubin = fetch(link, nvJitLinkGetLinkedCubinSize, nvJitLinkGetLinkedCubin);
    CHECK(nvJitLinkDestroy(&link));
}
