add_library(recio_io STATIC cpu.cpp crc32c.cpp record.cpp system_$<IF:$<PLATFORM_ID:Windows>,windows,posix>.cpp)
