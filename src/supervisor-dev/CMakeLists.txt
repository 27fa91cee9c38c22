add_library(backend-dev OBJECT identity.c limits.c tmpfs.c watchdog.c)
target_link_libraries(backend-dev PUBLIC supervisor PkgConfig::cap)
add_program(humanwork-sandbox-supervisor-dev USES backend-dev)
