add_module(links checks.c fd-store.c pair.c server.c USES host link PkgConfig::systemd)
add_program(humanwork-sandbox-links main.c USES links)
