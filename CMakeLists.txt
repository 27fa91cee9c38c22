cmake_minimum_required(VERSION 3.22)
project(humanwork-sandbox VERSION 0.2.0 LANGUAGES C)

option(WERROR "Treat compiler warnings as errors" OFF)
option(SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BUILD_TESTING "Build the tests and their helper programs" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g") # Assertions stay on.
set(CMAKE_C_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT)
    set(CMAKE_INSTALL_PREFIX /usr CACHE PATH "" FORCE)
endif()

include(src/Flags.cmake)

# The build tree has the installed shape, bin/ beside policy/, which is how the programs find both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/policy ${PROJECT_BINARY_DIR}/policy SYMBOLIC)

add_subdirectory(src)
add_subdirectory(hostsmoke/battery/probe)
include(packaging/Install.cmake)

if(BUILD_TESTING)
    add_subdirectory(tests)
endif()
