add_module(evidence key.c ledger.c receipt.c record.c USES protocol)
