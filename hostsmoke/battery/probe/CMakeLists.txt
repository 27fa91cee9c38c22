# Dynamically linked, so that its sandbox holds a loader, and never sanitized: it is the workload.
add_executable(deny-probe main.c calls.c files.c limits.c neighbours.c network.c)
target_link_libraries(deny-probe PRIVATE resolv)
set_target_properties(deny-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
