add_module(cutover attestation.c gate.c statement.c USES evidence host)
