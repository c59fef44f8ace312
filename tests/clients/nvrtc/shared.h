// What the program and the library that it opens share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "expected %s at %s:%d\n", #condition, __FILE__, __LINE__), exit(1)))

// Success is zero in the driver, NVRTC and nvJitLink.
#define CHECK(call) EXPECT((call) == 0)

using Options = std::vector<const char *>;

// A result that its owner hands over in two calls.
template <class Owner, class Size, class Copy> std::string fetch(Owner owner, Size get_size, Copy copy) {
    size_t size = 0;
    CHECK(get_size(owner, &size));
    std::string bytes(size, '\0');
    CHECK(copy(owner, bytes.data()));
    return bytes;
}

extern "C" void link_cubin(const std::vector<std::string> &inputs, Options options, std::string &cubin);
