add_module(filter filter.c libseccomp.c rules.c USES base)
target_include_directories(filter SYSTEM PUBLIC ${seccomp_INCLUDE_DIRS})
