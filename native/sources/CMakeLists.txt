add_library(recio_sources STATIC idx.cpp image_size.cpp locator.cpp record.cpp sample_reader.cpp survey.cpp tar.cpp)
target_link_libraries(recio_sources PUBLIC recio_storage)
