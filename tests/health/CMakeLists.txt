add_executable(under-filter under-filter.c)
target_link_libraries(under-filter PRIVATE PkgConfig::seccomp)
