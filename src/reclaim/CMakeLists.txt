add_program(humanwork-sandbox-reclaim main.c slots.c USES registry-client store)
