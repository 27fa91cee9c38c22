add_module(host cache.c quota.c settings.c stamps.c USES base)
