add_module(egress-rules address.c destination.c rules.c USES base)
