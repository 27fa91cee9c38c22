target_link_libraries(sandboxctl PRIVATE registry-client)
