# The folders are levels of trust. docs/architecture.md has the map, and says which may include which.
add_subdirectory(base)
add_subdirectory(shared)

add_subdirectory(inside)
add_subdirectory(supervisor)
add_subdirectory(registry)
add_subdirectory(reclaim)
add_subdirectory(egress)
add_subdirectory(links)
add_subdirectory(worker)
add_subdirectory(library)
add_subdirectory(sandboxctl)
