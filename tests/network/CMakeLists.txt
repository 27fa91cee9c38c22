add_library(unowned-table-shim MODULE unowned-table.c)
set_target_properties(unowned-table-shim PROPERTIES PREFIX "")
