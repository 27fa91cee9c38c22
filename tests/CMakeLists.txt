# Test programs stay out of bin/, which holds only what is installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt ../hostsmoke/*/CMakeLists.txt)
foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    add_subdirectory(${folder} ${name}.dir)
endforeach()
