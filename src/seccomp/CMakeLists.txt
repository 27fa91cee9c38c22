add_module(filter filter.c rules.c USES base PkgConfig::seccomp)
