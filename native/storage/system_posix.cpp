#include "storage/system.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace recio {

int process_id() { return getpid(); }

int64_t read_once(int32_t fd, int64_t offset, uint8_t* out, size_t size) { return pread(fd, out, size, offset); }

int64_t size_of_file(int32_t fd) {
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_size : -1;
}

Mapping::Mapping(int32_t fd, size_t size) : address_(mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0)), size_(size) {
    if (address_ == MAP_FAILED) throw std::system_error(errno, std::generic_category());
}

Mapping::~Mapping() { munmap(address_, size_); }

#ifdef __APPLE__

// macOS does not count a thread's reads, but it tells which pages of a mapping are in memory.
static bool lacks_pages(int32_t fd, int64_t offset, int64_t size) {
    const int64_t page = sysconf(_SC_PAGESIZE), start = offset / page * page, length = offset + size - start;
    void* address = mmap(nullptr, size_t(length), PROT_READ, MAP_SHARED, fd, start);
    if (address == MAP_FAILED) return false;
    char pages[FileRanges::kPiece / 4096 + 1];
    const bool known = mincore(address, size_t(length), pages) == 0;
    munmap(address, size_t(length));
    return known && !std::all_of(pages, pages + (length + page - 1) / page, [](char state) { return state & 1; });
}

bool read_soon(const FileRanges& ranges, const volatile uint8_t* stop) {
    bool was_cold = false;
    ranges.in_pieces(stop, [&](int32_t fd, int64_t offset, int64_t size) {
        was_cold = was_cold || lacks_pages(fd, offset, size);
        radvisory advice{offset, int(size)};
        fcntl(fd, F_RDADVISE, &advice);
    });
    return was_cold;
}

#else

static long blocks_read() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_inblock;
}

bool read_soon(const FileRanges& ranges, const volatile uint8_t* stop) {
    const long before = blocks_read();
    ranges.in_pieces(
        stop, [](int32_t fd, int64_t offset, int64_t size) { posix_fadvise(fd, offset, size, POSIX_FADV_WILLNEED); });
    return blocks_read() != before;
}

#endif

}  // namespace recio
