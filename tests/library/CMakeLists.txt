add_executable(use-library use-library.c)
target_link_libraries(use-library PRIVATE hosted humanwork-sandbox)
set_target_properties(use-library PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
