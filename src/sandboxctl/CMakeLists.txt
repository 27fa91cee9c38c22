pkg_check_modules(elf REQUIRED IMPORTED_TARGET GLOBAL libelf)

add_module(setup IN setup config.c image.c quota.c storage.c tool.c USES host)
add_module(runtime-draft IN runtimes draft.c libraries.c USES plan PkgConfig::elf)

# Each command registers itself (command.h), so its file must be listed here and not in a module.
add_program(sandboxctl
    advice.c attest.c browse.c command.c compose.c dev.c development.c dispatch.c display.c doctor.c
    document.c fetch.c github.c interrupt.c libcurl.c log.c main.c operations.c outputs.c progress.c records.c
    remote.c run.c runtimes/command.c setup/command.c target.c transfer.c verify.c
    USES setup runtime-draft supervisor-client registry-client worker-api verify attestation journal ${CMAKE_DL_LIBS})

# Only libcurl's headers are used here. libcurl.c loads the library when it is first needed.
pkg_check_modules(curl REQUIRED libcurl>=7.68)
target_include_directories(sandboxctl SYSTEM PRIVATE ${curl_INCLUDE_DIRS})
