add_module(registry
    cells.c history.c leases.c operations.c peers.c pool.c public-interface.c recent.c reclaim-interface.c
    routes.c server.c sessions.c supervisor-interface.c system-bus.c
    USES registry-client evidence netlink)
add_program(humanwork-sandbox-registry main.c USES registry)
