pkg_check_modules(cares REQUIRED IMPORTED_TARGET libcares>=1.18)

# Debian 12 ships llhttp as source; later releases have a library.
pkg_check_modules(llhttp QUIET IMPORTED_TARGET libllhttp)
if(llhttp_FOUND)
    add_library(llhttp-parser INTERFACE)
    target_link_libraries(llhttp-parser INTERFACE PkgConfig::llhttp)
else()
    find_path(LLHTTP_SOURCES llhttp.c PATHS /usr/share/llhttp)
    if(NOT LLHTTP_SOURCES)
        message(FATAL_ERROR "llhttp is missing. Install libllhttp-dev, or on Debian 12 node-llhttp.")
    endif()
    find_path(LLHTTP_HEADERS llhttp.h PATHS /usr/share/include/llhttp REQUIRED)
    add_module(llhttp-parser ${LLHTTP_SOURCES}/api.c ${LLHTTP_SOURCES}/http.c ${LLHTTP_SOURCES}/llhttp.c)
    target_include_directories(llhttp-parser SYSTEM PUBLIC ${LLHTTP_HEADERS})
    target_compile_options(llhttp-parser PRIVATE -w)
endif()

add_module(egress confine.c connection.c dial.c http.c ledger.c relay.c resolver.c
    USES egress-rules netlink llhttp-parser PkgConfig::cares PkgConfig::systemd PkgConfig::seccomp PkgConfig::cap)
add_program(humanwork-sandbox-egress main.c USES egress)
