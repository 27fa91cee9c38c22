add_module(registry
    cells.c dossiers.c history.c leases.c operations.c peers.c public-interface.c recent.c
    reclaim-interface.c routes.c server.c signing/signer.c supervisor-interface.c system-bus.c
    USES registry-client evidence journal netlink)
add_program(humanwork-sandbox-registry main.c USES registry)
