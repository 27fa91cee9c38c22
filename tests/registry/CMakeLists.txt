add_executable(registry-session session.c)
target_link_libraries(registry-session PRIVATE registry-client evidence journal)
