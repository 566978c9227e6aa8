#include "storage/system.hpp"

#include <fcntl.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <mutex>
#include <new>
#include <system_error>

namespace recio {

int process_id() { return getpid(); }

int64_t read_once(int32_t fd, int64_t offset, uint8_t* out, size_t size) { return pread(fd, out, size, offset); }

int32_t open_to_read(const std::string& path) {
    int32_t fd;
    do {
        fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // Opening a pipe would otherwise block.
    } while (fd < 0 && errno == EINTR);
    return fd;
}

void close_file(int32_t fd) { close(fd); }

FileStatus status_of(int32_t fd) {
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return {};
#ifdef __APPLE__
    const timespec modified = status.st_mtimespec;
#else
    const timespec modified = status.st_mtim;
#endif
    return {status.st_size, int64_t(uint64_t(modified.tv_sec) * 1'000'000'000 + uint64_t(modified.tv_nsec))};
}

Mapping::Mapping(int32_t fd, size_t size) : address_(mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0)), size_(size) {
    if (address_ == MAP_FAILED) throw std::system_error(errno, std::generic_category());
}

Mapping::~Mapping() { munmap(address_, size_); }

void Mapping::expect_random_reads() const { madvise(address_, size_, MADV_RANDOM); }

void* take_pages(size_t size) {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    return pages;
}

void free_pages(void* pages, size_t size) { munmap(pages, size); }

namespace {

// While a thread is in `copy_from_mapping`, this is its way out.
thread_local sigjmp_buf* volatile way_out = nullptr;
struct sigaction earlier_action;

void on_bus_error(int signal, siginfo_t* details, void* context) {
    if (sigjmp_buf* jump = way_out) siglongjmp(*jump, 1);
    if (earlier_action.sa_flags & SA_SIGINFO) {
        earlier_action.sa_sigaction(signal, details, context);
    } else if (earlier_action.sa_handler != SIG_DFL && earlier_action.sa_handler != SIG_IGN) {
        earlier_action.sa_handler(signal);
    } else {
        std::signal(signal, SIG_DFL);
        raise(signal);
    }
}

}  // namespace

bool copy_from_mapping(void* out, const void* in, size_t size) {
    sigjmp_buf jump;
    // Saving the signal mask would take a system call. The handler leaves the mask alone instead.
    if (sigsetjmp(jump, 0)) {
        way_out = nullptr;
        return false;
    }
    way_out = &jump;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    std::memcpy(out, in, size);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    way_out = nullptr;
    return true;
}

void guard_mappings() {
    static std::mutex mutex;
    static bool has_been_installed = false;
    const std::lock_guard lock(mutex);
    struct sigaction current;
    sigaction(SIGBUS, nullptr, &current);
    // A later handler, such as Python's faulthandler, passes the signal on to this one. Going before it again
    // would make a loop.
    if (has_been_installed && current.sa_handler != SIG_DFL) return;
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_NODEFER;
    sigaction(SIGBUS, &action, &earlier_action);
    has_been_installed = true;
}

#ifdef __APPLE__

// macOS does not count a thread's reads, but it tells which pages of a mapping are in memory.
static bool lacks_pages(int32_t fd, int64_t offset, int64_t size) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t start = offset / page * page;
    const int64_t length = offset + size - start;
    void* address = mmap(nullptr, size_t(length), PROT_READ, MAP_SHARED, fd, start);
    if (address == MAP_FAILED) return false;
    char pages[ReadAdvice::kMostBytes / 4096 + 1];
    const bool known = mincore(address, size_t(length), pages) == 0;
    munmap(address, size_t(length));
    return known && !std::all_of(pages, pages + (length + page - 1) / page, [](char state) { return state & 1; });
}

struct ReadAdvice::State {
    bool was_cold = false;
};

void ReadAdvice::give(int32_t fd, int64_t offset, int64_t size) {
    state_->was_cold = state_->was_cold || lacks_pages(fd, offset, size);
    radvisory advice{offset, int(size)};
    fcntl(fd, F_RDADVISE, &advice);
}

bool ReadAdvice::finish() { return state_->was_cold; }

#else

static long blocks_read() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_inblock;
}

struct ReadAdvice::State {
    const long blocks_before = blocks_read();
};

void ReadAdvice::give(int32_t fd, int64_t offset, int64_t size) {
    posix_fadvise(fd, offset, size, POSIX_FADV_WILLNEED);
}

bool ReadAdvice::finish() { return blocks_read() != state_->blocks_before; }

#endif

ReadAdvice::ReadAdvice() : state_(std::make_unique<State>()) {}
ReadAdvice::~ReadAdvice() = default;

}  // namespace recio
