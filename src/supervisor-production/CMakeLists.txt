add_library(backend-production OBJECT identity.c limits.c slots.c)
target_link_libraries(backend-production PUBLIC supervisor)
add_program(humanwork-sandbox-supervisor USES backend-production)
