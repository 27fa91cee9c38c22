add_library(backend-production OBJECT identity.c limits.c slots.c)
target_link_libraries(backend-production PUBLIC supervisor)
# Every operation pays for loading it. The loader searches libraries in order, and most symbols are libc's.
add_program(humanwork-sandbox-supervisor USES c backend-production)
