add_module(protocol control.c dispatch.c frame.c names.c result.c status.c USES base browser-steps)
