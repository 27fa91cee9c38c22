add_library(fault-shim MODULE shim.c)
set_target_properties(fault-shim PROPERTIES PREFIX "")
