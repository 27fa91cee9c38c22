add_executable(scripted-supervisor scripted-supervisor.c)
target_link_libraries(scripted-supervisor PRIVATE registry-client evidence journal)
