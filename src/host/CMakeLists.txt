add_module(host settings.c USES base)
