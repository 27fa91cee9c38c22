add_inside_program(capability-shell handlers.c shell.c)
