#include "storage/system.hpp"

#define WIN32_LEAN_AND_MEAN
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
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
        request_.Offset = DWORD(offset), request_.OffsetHigh = DWORD(offset >> 32), request_.hEvent = event_;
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

int64_t size_of_file(int32_t fd) {
    LARGE_INTEGER size;
    return GetFileSizeEx(handle_of(fd), &size) ? size.QuadPart : -1;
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

// Windows takes no advice about a file, so this keeps several real reads in flight and drops what they bring.
bool read_soon(const FileRanges& ranges, const volatile uint8_t* stop) {
    constexpr size_t kInFlight = 16;
    const std::unique_ptr<uint8_t[]> dropped(new uint8_t[kInFlight * FileRanges::kPiece]);
    Read reads[kInFlight];
    size_t started = 0;
    bool was_cold = false;
    ranges.in_pieces(stop, [&](int32_t fd, int64_t offset, int64_t size) {
        const size_t slot = started++ % kInFlight;
        reads[slot].finish();
        reads[slot].start(fd, offset, &dropped[slot * FileRanges::kPiece], size_t(size));
        was_cold = was_cold || reads[slot].is_waiting();
    });
    for (Read& read : reads) read.finish();
    return was_cold;
}

}  // namespace recio
