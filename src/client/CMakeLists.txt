add_module(client client.c USES protocol)
