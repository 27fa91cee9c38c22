add_module(browser-steps keys.c steps.c USES base)
