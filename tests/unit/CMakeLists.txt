pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)

# Each folder here tests the module of the same name, and becomes the program tests/unit-NAME.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.c)
foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH module)
    if(NOT TARGET unit-${module})
        add_executable(unit-${module} support.c)
        target_include_directories(unit-${module} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
        target_compile_definitions(unit-${module} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}"
            BINARY_DIR="${PROJECT_BINARY_DIR}")
        target_link_libraries(unit-${module} PRIVATE ${module} base PkgConfig::criterion)
        target_link_options(unit-${module} PRIVATE LINKER:--no-gc-sections) # Criterion finds tests by section.
    endif()
    target_sources(unit-${module} PRIVATE ${source})
endforeach()
target_sources(unit-plan PRIVATE policy/runtime-fixture.c)
