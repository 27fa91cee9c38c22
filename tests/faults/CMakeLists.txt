add_library(fault-shim MODULE shim.c)
set_target_properties(fault-shim PROPERTIES PREFIX "")

add_executable(fault-workload workload.c)
target_link_options(fault-workload PRIVATE -static -s)
set_target_properties(fault-workload PROPERTIES POSITION_INDEPENDENT_CODE OFF)
