add_module(registry
    cells.c chains.c courier.c dossiers.c history.c leases.c logbook.c operations.c peers.c public-interface.c
    recent.c reclaim-interface.c routes.c server.c signing/signer.c spool.c supervisor-interface.c system-bus.c
    USES registry-client evidence journal netlink Threads::Threads)
add_program(humanwork-sandbox-registry main.c USES registry)
