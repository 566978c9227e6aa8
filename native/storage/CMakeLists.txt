add_library(recio_storage STATIC cpu.cpp crc32c.cpp record.cpp system_$<IF:$<PLATFORM_ID:Windows>,windows,posix>.cpp)
