add_module(policy
    admit.c draft.c excerpt.c forbidden.c layout.c libraries.c manifest.c policy.c runtime.c template.c
    USES host protocol egress-rules)
target_compile_definitions(policy PRIVATE MULTIARCH="${CMAKE_LIBRARY_ARCHITECTURE}")
