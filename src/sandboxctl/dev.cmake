target_link_libraries(sandboxctl PRIVATE worker-listen PkgConfig::systemd)
