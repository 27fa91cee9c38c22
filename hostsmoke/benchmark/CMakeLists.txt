add_executable(bench-floor floor.c)
target_link_libraries(bench-floor PRIVATE base)
