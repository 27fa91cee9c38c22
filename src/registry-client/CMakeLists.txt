add_module(registry-client client.c connect.c journal.c query.c USES host protocol PkgConfig::systemd)
