add_module(egress-rules address.c destination.c rules.c wire.c USES base)
