add_module(store batch.c entries.c publish.c select.c store.c USES policy)
