# The core and its fuzz targets under sanitizers. tools/fuzz/build.py configures this.
cmake_minimum_required(VERSION 3.18)
project(recio_fuzz LANGUAGES CXX)

set(SANITIZERS "address,undefined" CACHE STRING "What -fsanitize gets")
option(LIBFUZZER "Link Clang's libFuzzer, instead of a main function that replays files" OFF)

set(CMAKE_CXX_STANDARD 17)
add_compile_options(-O1 -g1 -fsanitize=${SANITIZERS} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=${SANITIZERS})
if(SANITIZERS MATCHES address)
    add_compile_definitions(RECIO_ASAN)
endif()
if(LIBFUZZER)
    # Tracing every comparison of the inner loops would cost far more runs than it gains.
    add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth)
endif()
add_subdirectory(../.. recio)

function(add_fuzz_target name)
    add_executable(fuzz_${name} ${name}.cpp ${ARGN})
    target_include_directories(fuzz_${name} PRIVATE ..)
    target_link_libraries(fuzz_${name} PRIVATE recio_decode recio_sources)
    if(LIBFUZZER)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        target_sources(fuzz_${name} PRIVATE replay.cpp)
    endif()
endfunction()

add_fuzz_target(jpeg pillow.cpp)
add_fuzz_target(kernels)
add_fuzz_target(records)
