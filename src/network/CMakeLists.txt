find_package(Threads REQUIRED)
pkg_check_modules(nftnl REQUIRED IMPORTED_TARGET libnftnl)
add_module(network firewall.c link.c namespace.c network.c probe.c proxy-process.c report.c
    USES egress-rules netlink PkgConfig::nftnl PkgConfig::cap Threads::Threads)
