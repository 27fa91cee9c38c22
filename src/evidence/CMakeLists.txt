add_module(evidence key.c ledger.c receipt.c record.c USES protocol)

add_module(verify check-form.c check-limits.c check-receipt.c checks.c findings.c verify.c USES evidence policy)
add_module(verify-development verify-development.c USES verify)
