add_inside_program(true true.c)
