// What the programs with planted bugs share. Each runs the one case that its argument names.
#pragma once

#include <map>
#include <string>

#include "../check.cuh"

inline std::map<std::string, void (*)()> &cases() {
    static std::map<std::string, void (*)()> all;
    return all;
}

// Defines a case. The runner reads the other arguments: the kind of finding, and words that its report must have.
#define BUG(name, ...)                                           \
    void case_##name();                                          \
    static bool has_##name = (cases()[#name] = case_##name);     \
    void case_##name()

// Defines a case that looks suspicious, and must give no finding.
#define CORRECT(name) BUG(name)

// Device memory that nothing has written.
template <class T> struct Fresh {
    explicit Fresh(int size) { CHECK(cudaMalloc(&data, size * sizeof(T))); }
    ~Fresh() { cudaFree(data); }
    operator T *() const { return data; }
    T *data;
};

using Ints = DeviceArray<int>;

int main(int, char **arguments) {
    cases().at(arguments[1])();
    cudaDeviceSynchronize();
}
