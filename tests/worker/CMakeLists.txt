add_library(spawn-shim MODULE spawn-shim.c)
set_target_properties(spawn-shim PROPERTIES PREFIX "")
