add_module(browser
    actions.c capture.c chromium.c devtools.c input.c page.c report.c script.c tabs.c
    USES browser-steps base Threads::Threads)
add_program(browser-action-adapter main.c USES browser)

# The scripts that run in the page are compiled in, as lists of bytes.
foreach(script probe.js serialize.js)
    file(READ ${script} hex HEX)
    string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes ${hex})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/inside/browser/${script}.inc CONTENT "${bytes} 0\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
endforeach()
target_include_directories(browser PRIVATE ${PROJECT_BINARY_DIR}/generated)
