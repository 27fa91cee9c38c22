# What `cmake --install` puts where. With the prefix /usr (the default) or /usr/local it is a host's
# installation: programs and policy in /opt/humanwork/sandbox-supervisor, and the units. Any other prefix gets
# a self-contained one with no units, which serves as a client and for the development backend.

set(units ${PROJECT_SOURCE_DIR}/units)

install(CODE [[
    set(prefix ${CMAKE_INSTALL_PREFIX})
    if(prefix MATCHES "^/usr(/local)?$")
        set(for_host TRUE)
        set(private /opt/humanwork/sandbox-supervisor)
        set(link_base ${private})
    else()
        set(private ${prefix}/lib/humanwork-sandbox)
        set(link_base ../lib/humanwork-sandbox)
    endif()
    file(MAKE_DIRECTORY $ENV{DESTDIR}${prefix}/bin)
    foreach(command bin/sandboxctl hostsmoke/humanwork-sandbox-smoke hostsmoke/humanwork-sandbox-battery)
        get_filename_component(name ${command} NAME)
        file(CREATE_LINK ${link_base}/${command} $ENV{DESTDIR}${prefix}/bin/${name} SYMBOLIC)
        list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${prefix}/bin/${name})
    endforeach()
]])

# install_on_host(DESTINATION PATTERN...): files from units/. A relative destination is below the prefix.
function(install_on_host destination)
    list(TRANSFORM ARGN PREPEND ${units}/)
    file(GLOB files CONFIGURE_DEPENDS ${ARGN})
    cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "\${CMAKE_INSTALL_PREFIX}")
    install(CODE "if(for_host)
        set(files [[${files}]])
        file(INSTALL \${files} DESTINATION \"${destination}\" TYPE FILE)
    endif()")
endfunction()

install_on_host(lib/systemd/system *.service *.socket *.timer *.slice)
install_on_host(lib/systemd/catalog *.catalog)
install_on_host(lib/systemd/network *.network)
install_on_host(lib/udev/rules.d *.rules)
install_on_host(lib/sysusers.d sysusers.d/*.conf)
install_on_host(lib/tmpfiles.d tmpfiles.d/*.conf)
install_on_host(/usr/share/dbus-1/system.d org.humanwork.*.conf) # The broker looks nowhere in /usr/local.

set(packaging ${PROJECT_SOURCE_DIR}/packaging)
if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(OUTPUT sandboxctl.1 COMMAND ${packaging}/man/generate $<TARGET_FILE:sandboxctl> sandboxctl.1
        DEPENDS sandboxctl ${packaging}/man/generate ${packaging}/man/sandboxctl.1.in VERBATIM)
    add_custom_target(manual ALL DEPENDS sandboxctl.1)
endif()
install(FILES ${PROJECT_BINARY_DIR}/sandboxctl.1 DESTINATION share/man/man1 OPTIONAL)
install(FILES ${packaging}/man/humanwork-sandbox.7 DESTINATION share/man/man7)
install(FILES ${packaging}/man/humanwork-sandbox-smoke.8 ${packaging}/man/humanwork-sandbox-battery.8
    DESTINATION share/man/man8)
install(FILES ${packaging}/completion/sandboxctl DESTINATION share/bash-completion/completions)
install(FILES ${packaging}/completion/_sandboxctl DESTINATION share/zsh/vendor-completions)

install(CODE [[set(CMAKE_INSTALL_PREFIX ${private})]])
get_property(programs GLOBAL PROPERTY INSTALLED_PROGRAMS)
install(TARGETS ${programs} DESTINATION bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/policy/ DESTINATION policy OPTIONAL)
install_on_host(drop-ins proxy-only.conf)
install_on_host(apparmor humanwork-sandbox.apparmor) # Not in /etc/apparmor.d, since AppArmor 3 cannot read it.

# The smoke and the deny battery. The battery's controls are test programs, and stay behind.
set(hostsmoke ${PROJECT_SOURCE_DIR}/hostsmoke)
install(PROGRAMS ${hostsmoke}/run DESTINATION hostsmoke RENAME humanwork-sandbox-smoke)
install(PROGRAMS ${hostsmoke}/deny-battery DESTINATION hostsmoke RENAME humanwork-sandbox-battery)
install(DIRECTORY ${hostsmoke}/smoke ${hostsmoke}/battery DESTINATION hostsmoke FILES_MATCHING PATTERN *.py
    REGEX "/(control|probe|__pycache__|paths.py)$" EXCLUDE)
install(FILES ${packaging}/installed-paths.py DESTINATION hostsmoke/battery RENAME paths.py)
install(TARGETS deny-probe DESTINATION hostsmoke)
install(CODE [[set(CMAKE_INSTALL_PREFIX ${prefix})]])
