add_executable(read-requests read-requests.c)
target_link_libraries(read-requests PRIVATE protocol)
