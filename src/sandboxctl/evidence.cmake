target_link_libraries(sandboxctl PRIVATE verify cutover)
