# Copies the licence notices of nanobind and robin_map from the installed nanobind into the wheel's metadata.
set(notices ${CMAKE_CURRENT_BINARY_DIR}/notices)

# Beside its folder if pip installed it, and inside if it is a checkout.
file(GLOB licence ${NB_DIR}-*.dist-info/licenses/LICENSE ${NB_DIR}-*.dist-info/LICENSE ${NB_DIR}/LICENSE)
# The hash map comes without a licence file: its header opens with the notice.
set(header ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h)
if(NOT licence OR NOT EXISTS ${header})
    message(WARNING "Found no licence notices in ${NB_DIR}. Add nanobind's and robin_map's if you pass this wheel on.")
    return()
endif()

list(GET licence 0 licence)
configure_file(${licence} ${notices}/nanobind.txt COPYONLY)
file(READ ${header} text)
string(FIND "${text}" "*/" end)
string(SUBSTRING "${text}" 0 ${end} text)
string(REGEX REPLACE "\n[ /]\\*+ ?" "\n" text "\n${text}")
string(STRIP "${text}" text)
file(WRITE ${notices}/robin_map.txt "${text}\n")
install(DIRECTORY ${notices}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
