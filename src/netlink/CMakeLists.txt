pkg_check_modules(mnl REQUIRED IMPORTED_TARGET GLOBAL libmnl)
add_module(netlink netlink.c route.c USES base PkgConfig::mnl)
