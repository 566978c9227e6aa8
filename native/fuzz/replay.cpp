// Runs a fuzz target on the given files, for compilers without libFuzzer.
#include <fstream>

#include "fuzz/fuzz.hpp"

int main(int count, char** paths) {
    REQUIRE(count > 1);
    for (int index = 1; index < count; ++index) {
        std::ifstream file(paths[index], std::ios::binary | std::ios::ate);
        REQUIRE(file);
        recio::Buffer input(size_t(file.tellg()));
        file.seekg(0);
        file.read(reinterpret_cast<char*>(input.data()), std::streamsize(input.size()));
        std::fprintf(stderr, "Running: %s\n", paths[index]);
        LLVMFuzzerTestOneInput(input.data(), input.size());
    }
}
