#include "storage/system.hpp"

#define WIN32_LEAN_AND_MEAN
#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <new>
#include <system_error>

// Each C runtime has its own descriptors, and Python's are those of ucrtbase.dll.
#if !defined(_UCRT) || (defined(_MSC_VER) && (!defined(_DLL) || defined(_DEBUG)))
#error "recio must share Python's C runtime: compile with /MD, or with a MinGW that targets UCRT"
#endif

#ifdef __MINGW32__  // whose headers may leave it out
extern "C" _CRTIMP _invalid_parameter_handler _set_thread_local_invalid_parameter_handler(_invalid_parameter_handler);
#endif

namespace recio {
namespace {

// INVALID_HANDLE_VALUE for a closed descriptor, for which the C runtime would otherwise end the process.
HANDLE handle_of(int32_t fd) {
    const auto usual = _set_thread_local_invalid_parameter_handler(
        [](const wchar_t*, const wchar_t*, const wchar_t*, unsigned, uintptr_t) {});
    const intptr_t handle = _get_osfhandle(fd);
    _set_thread_local_invalid_parameter_handler(usual);
    return reinterpret_cast<HANDLE>(handle);
}

int errno_of(DWORD error) {
    switch (error) {
        case ERROR_FILE_NOT_FOUND:
        case ERROR_PATH_NOT_FOUND:
            return ENOENT;
        case ERROR_INVALID_HANDLE:
            return EBADF;
        case ERROR_ACCESS_DENIED:
        case ERROR_LOCK_VIOLATION:
            return EACCES;
        case ERROR_INVALID_PARAMETER:
            return EINVAL;
        case ERROR_NOT_ENOUGH_MEMORY:
        case ERROR_NO_SYSTEM_RESOURCES:
            return ENOMEM;
        default:
            return EIO;
    }
}

// One read at a time. It has its own event, since the file's would also be set by the reads of other threads.
class Read {
public:
    Read() = default;
    Read(const Read&) = delete;
    ~Read() {
        if (event_) CloseHandle(event_);
    }

    void start(int32_t fd, int64_t offset, uint8_t* out, size_t size) {
        file_ = handle_of(fd);
        request_ = {};
        request_.Offset = DWORD(offset);
        request_.OffsetHigh = DWORD(offset >> 32);
        request_.hEvent = event_;
        if (file_ == INVALID_HANDLE_VALUE) {
            error_ = ERROR_INVALID_HANDLE;
        } else if (offset < 0) {  // Windows gives -1 and -2 meanings of their own
            error_ = ERROR_INVALID_PARAMETER;
        } else if (!event_) {
            error_ = ERROR_NO_SYSTEM_RESOURCES;
        } else {
            const bool is_done = ReadFile(file_, out, DWORD(std::min<size_t>(size, 1 << 30)), nullptr, &request_);
            error_ = is_done ? ERROR_IO_PENDING : GetLastError();
        }
    }

    bool is_waiting() const { return error_ == ERROR_IO_PENDING && !HasOverlappedIoCompleted(&request_); }

    // Returns as `read_once` does. Before any `start`, 0.
    int64_t finish() {
        DWORD count = 0;
        if (error_ == ERROR_IO_PENDING)
            error_ = GetOverlappedResult(file_, &request_, &count, TRUE) ? 0 : GetLastError();
        if (!error_ || error_ == ERROR_HANDLE_EOF) return count;
        errno = errno_of(error_);
        return -1;
    }

private:
    const HANDLE event_ = CreateEventW(nullptr, TRUE, FALSE, nullptr);
    HANDLE file_ = INVALID_HANDLE_VALUE;
    OVERLAPPED request_{};
    DWORD error_ = 0;  // ERROR_IO_PENDING while there is a result to collect
};

}  // namespace

int process_id() { return int(GetCurrentProcessId()); }

int64_t read_once(int32_t fd, int64_t offset, uint8_t* out, size_t size) {
    thread_local Read read;
    read.start(fd, offset, out, size);
    return read.finish();
}

int32_t open_to_read(const std::string& path) {
    std::wstring wide(path.size() + 1, L'\0');
    MultiByteToWideChar(CP_UTF8, 0, path.c_str(), -1, wide.data(), int(wide.size()));
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    const HANDLE file =
        CreateFileW(wide.c_str(), GENERIC_READ, sharing, nullptr, OPEN_EXISTING, FILE_FLAG_OVERLAPPED, nullptr);
    if (file == INVALID_HANDLE_VALUE) {
        errno = errno_of(GetLastError());
        return -1;
    }
    const int32_t fd = _open_osfhandle(reinterpret_cast<intptr_t>(file), _O_NOINHERIT);
    if (fd < 0) CloseHandle(file);
    return fd;
}

void close_file(int32_t fd) { _close(fd); }

FileStatus status_of(int32_t fd) {
    constexpr uint64_t kTicksBefore1970 = 116'444'736'000'000'000;  // A tick is 100 ns.
    BY_HANDLE_FILE_INFORMATION about;
    if (!GetFileInformationByHandle(handle_of(fd), &about)) return {};
    const uint64_t ticks = uint64_t(about.ftLastWriteTime.dwHighDateTime) << 32 | about.ftLastWriteTime.dwLowDateTime;
    return {int64_t(about.nFileSizeHigh) << 32 | about.nFileSizeLow, int64_t((ticks - kTicksBefore1970) * 100)};
}

Mapping::Mapping(int32_t fd, size_t size) : size_(size) {
    const HANDLE file = handle_of(fd);
    if (file == INVALID_HANDLE_VALUE) throw std::system_error(EBADF, std::generic_category());  // it would mean no file
    const HANDLE section = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
    address_ = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, size) : nullptr;
    const DWORD error = GetLastError();
    if (section) CloseHandle(section);  // the view keeps it
    if (!address_) throw std::system_error(errno_of(error), std::generic_category());
}

Mapping::~Mapping() { UnmapViewOfFile(address_); }

void Mapping::expect_random_reads() const {}

void* take_pages(size_t size) {
    void* pages = VirtualAlloc(nullptr, size, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
    if (!pages) throw std::bad_alloc();
    return pages;
}

void free_pages(void* pages, size_t) { VirtualFree(pages, 0, MEM_RELEASE); }

// Windows refuses to shorten a file that is mapped.
bool copy_from_mapping(void* out, const void* in, size_t size) {
    std::copy_n(static_cast<const uint8_t*>(in), size, static_cast<uint8_t*>(out));
    return true;
}

void guard_mappings() {}

// Windows takes no advice about a file, so this keeps several real reads in flight and drops what they bring.
struct ReadAdvice::State {
    static constexpr size_t kInFlight = 16;

    struct Slot {
        Read read;
        int32_t fd = -1;  // This is a duplicate, since closing the caller's descriptor would cancel the read.
        uint8_t dropped[kMostBytes];

        void finish() {
            if (fd < 0) return;
            read.finish();
            _close(fd);
            fd = -1;
        }
    };

    Slot slots[kInFlight];
    size_t started = 0;
    bool was_cold = false;
};

ReadAdvice::ReadAdvice() : state_(new State) {}
ReadAdvice::~ReadAdvice() { finish(); }

void ReadAdvice::give(int32_t fd, int64_t offset, int64_t size) {
    State::Slot& slot = state_->slots[state_->started++ % State::kInFlight];
    slot.finish();
    if (handle_of(fd) == INVALID_HANDLE_VALUE) return;
    slot.fd = _dup(fd);
    if (slot.fd < 0) return;
    slot.read.start(slot.fd, offset, slot.dropped, size_t(size));
    state_->was_cold = state_->was_cold || slot.read.is_waiting();
}

bool ReadAdvice::finish() {
    for (State::Slot& slot : state_->slots) slot.finish();
    return state_->was_cold;
}

}  // namespace recio
