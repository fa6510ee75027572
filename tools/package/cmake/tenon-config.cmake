# Defines the target tenon::tenon:
#
#   find_package(tenon REQUIRED)
#   target_link_libraries(app PRIVATE tenon::tenon)

if(NOT TARGET tenon::tenon)
  get_filename_component(_tenon_here "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_tenon_prefix "${_tenon_here}/../../.." ABSOLUTE)
  add_library(tenon::tenon SHARED IMPORTED)
  set_target_properties(tenon::tenon PROPERTIES
    IMPORTED_LOCATION "${_tenon_prefix}/lib/libtensorflow.so.2"
    IMPORTED_SONAME libtensorflow.so.2
    INTERFACE_INCLUDE_DIRECTORIES "${_tenon_prefix}/include")
  unset(_tenon_here)
  unset(_tenon_prefix)
endif()
