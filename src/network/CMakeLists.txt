find_package(Threads REQUIRED)
pkg_check_modules(nftnl REQUIRED libnftnl)
add_module(network firewall.c libnftnl.c link.c namespace.c network.c probe.c proxy-process.c report.c
    USES egress-rules netlink PkgConfig::cap Threads::Threads)
target_include_directories(network SYSTEM PRIVATE ${nftnl_INCLUDE_DIRS})
