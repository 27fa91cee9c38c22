add_module(cutover attestation.c gate.c USES evidence host)
