nanobind_add_module(records_native NOMINSIZE NB_STATIC module.cpp idx.cpp locator.cpp survey.cpp)
set_target_properties(records_native PROPERTIES OUTPUT_NAME _native)
target_link_libraries(records_native PRIVATE recio_io)
install(TARGETS records_native LIBRARY DESTINATION recio/records)
