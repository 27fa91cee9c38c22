add_module(setup config.c image.c quota.c storage.c tool.c USES host)
