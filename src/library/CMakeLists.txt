include(GNUInstallDirs)

add_library(humanwork-sandbox SHARED client.c result.c session.c verify.c)
target_link_libraries(humanwork-sandbox PRIVATE supervisor-client verify)
target_link_options(humanwork-sandbox PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/symbols.map)
set_target_properties(humanwork-sandbox PROPERTIES SOVERSION 1 VERSION 1.1.0 PUBLIC_HEADER humanwork-sandbox.h
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/symbols.map)

# Paths in the pkg-config file are relative to it, so they hold for any prefix given at install time.
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(humanwork-sandbox.pc.in humanwork-sandbox.pc @ONLY)

install(TARGETS humanwork-sandbox LIBRARY COMPONENT library PUBLIC_HEADER COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/humanwork-sandbox.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
    COMPONENT library)
