# Each command registers itself (command.h), so every source here is part of the program.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_program(sandboxctl ${sources} USES host client plan)

# What a group of commands links.
file(GLOB extras CONFIGURE_DEPENDS *.cmake)
foreach(extra IN LISTS extras)
    include(${extra})
endforeach()
