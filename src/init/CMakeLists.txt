add_inside_program(sandbox-init init.c landlock.c refusals.c)
