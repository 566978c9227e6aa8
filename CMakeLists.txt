cmake_minimum_required(VERSION 3.18)

string(CONCAT NEEDS_CLANG
    "On Windows, recio needs 64-bit Python and Clang. In the Visual Studio Installer, add 'Desktop development with C++' "
    "with its 'C++ Clang tools for Windows'. docs/install.md has other ways.")
if(CMAKE_HOST_WIN32)
    message(STATUS "${NEEDS_CLANG}")  # first, since project() stops the build if the tools are missing
endif()
project(recio LANGUAGES CXX)

# MSVC lacks the vector extensions of the pixel loops, and GCC for Windows misaligns AVX values on the stack.
if(WIN32 AND NOT (CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_SIZEOF_VOID_P EQUAL 8))
    message(FATAL_ERROR "${NEEDS_CLANG} This build found ${CMAKE_CXX_COMPILER}.")
endif()

list(LENGTH CMAKE_OSX_ARCHITECTURES architectures)
if(architectures GREATER 1)
    message(FATAL_ERROR "recio builds for one architecture at a time: set ARCHFLAGS to '-arch arm64' or '-arch x86_64'.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

if(MSVC)
    set(GNU_OPTION /clang:)  # what clang-cl wants before an option of GCC's that it does not share
    add_compile_options(/W4 $<$<CONFIG:Release>:/clang:-O3>)
    # Without the second, a mutex crashes if the process has already loaded an older msvcp140.dll.
    add_compile_definitions(_CRT_SECURE_NO_WARNINGS _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
else()
    add_compile_options(-Wall -Wextra)
endif()
if(WIN32)
    add_compile_definitions(_USE_MATH_DEFINES NOMINMAX)
endif()
if(MINGW)
    add_compile_definitions(MS_WIN64=)  # the headers of older Pythons define it only for MSVC
    add_link_options(-static)  # Python does not look along PATH for the C++ library
endif()
# Fused multiply-add would make float results depend on the instruction set.
add_compile_options(${GNU_OPTION}-ffp-contract=off)
include_directories(native)

add_subdirectory(native/storage)
add_subdirectory(native/sources)
add_subdirectory(native/decode)
add_subdirectory(native/bindings)

# The extension holds nanobind and its hash map, whose licences ask for their notices to go along.
if(SKBUILD)
    include(native/notices.cmake)
endif()
