add_library(recio_sources STATIC idx.cpp locator.cpp survey.cpp)
target_link_libraries(recio_sources PUBLIC recio_storage)
